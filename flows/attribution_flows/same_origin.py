"""Keeps other sites' pages, open in the user's browser, away from the server."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class SameOrigin:
    def __init__(self, app: ASGIApp, bound_to: str) -> None:
        self._app, self._local_only = app, is_loopback(bound_to)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not self._allows(Headers(scope=scope)):
            refusal = PlainTextResponse("Requests from other sites are refused.", 403)
            app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site can point its own name at this machine, and would then pass for the same origin.
        if self._local_only and not is_loopback(urlsplit(f"//{host}").hostname):
            return False
        return origin is None or urlsplit(origin).netloc == host
