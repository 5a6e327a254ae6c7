"""Templates into one file that needs no network, and in which users' text stays text."""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from attribution.core.files import replacing
from attribution.core.visible_text import make_visible

ASSETS = Path(__file__).parent / "assets"


def render_page(template: str, destination: Path, scripts: Sequence[str] = (), **values: Any) -> None:
    script = "\n".join((ASSETS / name).read_text("utf-8") for name in ["page.js", *scripts])
    # The browser runs only the script with this hash, so even a lapse in escaping could run nothing.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assets = {
        "script": Markup(script),
        "script_hash": digest,
        "style": Markup((ASSETS / "page.css").read_text("utf-8")),
    }
    html = _environment().get_template(template).render(**assets, **values)
    with replacing(destination) as path:
        path.write_text(html, "utf-8", newline="\n")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: make_visible(value) if type(value) is str else value,
    )
    environment.filters["percent"] = lambda share: "" if share is None else f"{share:.0%}"
    environment.filters["command"] = lambda words: shlex.join(map(str, words))
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment
