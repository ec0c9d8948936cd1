"""Tells a client when it has to wait for a speech model."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from nano.server.hub import Call

T = TypeVar("T")

_UNNOTICED_SECONDS = 0.5


async def load_with_notice(call: Call, loading: Awaitable[T]) -> T:
    """Returns what `loading` does, and sends `voice.loading` unless that comes at once."""
    notice = asyncio.get_running_loop().call_later(_UNNOTICED_SECONDS, call.send, "voice.loading")
    try:
        return await loading
    finally:
        notice.cancel()
