"""`attribution serve`"""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Exit

from attribution.core.errors import InputError
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.terminal import notify, out, say
from attribution_flows.servers import OWN_PASSWORD, PASSWORD_FILE, dedicated_server, join_server


def serve(
    cron: Annotated[str, flag("When to rebuild; 'none' for only on request.")] = "0 2 * * *",
    timezone: Annotated[str | None, flag("Such as Europe/Paris. Defaults to this machine's.")] = None,
    host: Annotated[str, flag("The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, flag("The port to listen on; 0 for any that is free.", min=0, max=65535)] = 4200,
    name: Annotated[str, flag("The deployments' name, to tell homes on one server apart.")] = "attribution",
    jobs: Annotated[int, flag("How many jobs may run at once. Each loads the model.", min=1)] = 3,
    home: flags.HomeDir = None,
) -> None:
    """Rebuild on a schedule and trace on request, on a Prefect server: our own, or PREFECT_API_URL."""
    from attribution.store.home import Home
    from attribution.store.manifest import current_manifest

    place, zone = Home.at(home), timezone or _local_timezone()
    if not current_manifest(place):
        raise place.unbuilt()
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"--name {name!r} cannot name a deployment. Use letters, digits and dashes.")
    os.environ["ATTRIBUTION_HOME"] = str(place.path)
    os.environ.setdefault("PREFECT_LOGGING_MARKUP", "false")
    with ExitStack() as stack:
        server = None if join_server() else stack.enter_context(dedicated_server(place.server, host, port))
        from attribution_flows import served
        from attribution_flows.serving import rebuild_schedule, serve_flows

        def announce() -> None:
            url = os.environ["PREFECT_API_URL"]
            say(f"Serving {place.path}. Press Ctrl-C to stop.")
            say(f"  Rebuilds:     {f'{cron} ({zone})' if schedule else 'on request'}")
            say(f"  Deployments:  {', '.join(f'{flow.name}/{name}' for flow in served.FLOWS)}")
            if server:
                say(f"  UI:           {url.removesuffix('/api')}")
            if server and not os.environ.get(OWN_PASSWORD):
                kept = place.server / PASSWORD_FILE
                # Output that is no terminal goes to a log, which others may be able to read.
                say(f"  Password:     {kept.read_text().strip() if out.is_terminal else f'in {kept}'}")
                say(f'  export PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(kept))})"')
            say(f"  export PREFECT_API_URL={url}")

        schedule = None if cron == "none" else rebuild_schedule(cron, zone)
        if server:
            threading.Thread(target=_stop_with, args=[server], daemon=True).start()
        try:
            asyncio.run(serve_flows(name, schedule, jobs, announce))
        finally:
            if server and server.returncode:
                notify([f"The Prefect server has died. See {place.server / 'server.log'}."])
                raise Exit(1)


def _stop_with(server: "subprocess.Popen[bytes]") -> None:
    """Better to end, and be restarted, than to look alive while nothing is scheduled."""
    if server.wait():
        os.kill(os.getpid(), signal.SIGINT)


def _local_timezone() -> str:
    from zoneinfo import available_timezones

    named = os.environ.get("TZ", "").lstrip(":") or str(Path("/etc/localtime").resolve())
    zone = named.rpartition("zoneinfo/")[2]
    return zone if zone in available_timezones() else "UTC"
