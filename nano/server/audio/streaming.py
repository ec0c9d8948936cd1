"""`StreamedResponse`, which sends what an asynchronous generator yields, as bytes or as server-sent events."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nano.server.http import as_http_error, error_body
from nano.server.openai.delivery import STREAM_HEADERS

EVENTS = "text/event-stream"


def event(**fields: Any) -> bytes:
    """Returns a server-sent event that holds a JSON object."""
    return f"data: {json.dumps(fields)}\n\n".encode()


class StreamedResponse(Response):
    """A response whose status waits for its first piece, so that a bad file or text gets an ordinary error.

    A later error is the last of a stream of events. Any other stream is cut off, which HTTP clients report.
    """

    def __init__(self, pieces: AsyncGenerator[bytes, None], media_type: str) -> None:
        super().__init__()
        self._pieces = pieces
        self._has_events = media_type == EVENTS
        self._headers_to_send = STREAM_HEADERS if self._has_events else [(b"content-type", media_type.encode())]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_piece(piece: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": piece, "more_body": more})

        async with aclosing(self._pieces) as pieces:
            first = await anext(pieces, b"")
            await send({"type": "http.response.start", "status": 200, "headers": self._headers_to_send})
            await send_piece(first)
            try:
                async for piece in pieces:
                    await send_piece(piece)
            except Exception as error:
                if not self._has_events:
                    raise
                await send_piece(event(**error_body(as_http_error(error))))
            await send_piece(b"", more=False)
