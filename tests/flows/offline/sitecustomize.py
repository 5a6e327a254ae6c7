"""Loaded by every Python process under test. It stops and logs whatever would leave this machine."""

import os
import sys

LOCAL = {None, "", "localhost", "127.0.0.1", "::1"}


def _log(name, line):
    with open(os.path.join(os.environ["AUDIT_FOLDER"], name), "a") as log:  # noqa: PTH118, PTH123
        print(line, file=log)


def _audit(event, arguments):
    host = None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    elif event == "open" and str(arguments[0]).endswith("generation_config.json"):
        _log("model-loads", os.getpid())
    if host not in LOCAL and host != os.uname().nodename:
        _log("calls-out", f"{host} from {sys.orig_argv}")
        raise OSError(f"{host} is not this machine")


sys.addaudithook(_audit)
