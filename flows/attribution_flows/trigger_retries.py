"""Prefect answers 503 whenever two writes to SQLite meet. Its own client tries again; `curl` does not."""

import asyncio

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ATTEMPTS = 20
PAUSE_SECONDS = 0.05


class TriggerRetries:
    """A trigger is one transaction, so one that failed has left nothing and can be repeated."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].endswith("/create_flow_run"):
            await self._app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        for attempt in range(1, ATTEMPTS + 1):
            reply = await self._answer(scope, body, receive)
            if reply[0]["status"] != 503:
                break
            await asyncio.sleep(PAUSE_SECONDS * attempt)
        for message in reply:
            await send(message)

    async def _answer(self, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        reply: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def keep(message: Message) -> None:
            reply.append(message)

        try:
            await self._app(dict(scope), replay, keep)
        except Exception:  # Starlette raises an error again once it has answered it.
            if not reply:
                raise
        return reply
