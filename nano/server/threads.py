"""Passes work and results between the event loop, which must never block, and other threads."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TypeVar

from nano.backends.response import StreamingResponse

T = TypeVar("T")


def soon(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    """Has the loop call a function, from any thread. It does nothing if the loop has closed."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(function, *arguments)


class Workers:
    """Runs blocking functions on threads, at most `count` at a time.

    Unlike an executor's threads, these do not keep the process alive, so SIGTERM never waits for a download.
    """

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)

    async def run(self, function: Callable[[], T], abandon: Callable[[T], object] | None = None) -> T:
        """Returns what `function` returns.

        If the caller is cancelled once the function has started, it runs on, and `abandon` is called with its result.
        """
        await self._free.acquire()
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def work() -> None:
            try:
                soon(loop, outcome.set_result, function())
            except Exception as error:
                soon(loop, outcome.set_exception, error)
            except BaseException as error:  # such as a panic in a Rust library, which must not end the loop
                soon(loop, outcome.set_exception, RuntimeError(repr(error)))
            finally:
                soon(loop, self._free.release)

        def hand_to_abandon(done: asyncio.Future[T]) -> None:
            # Asking for the exception also keeps asyncio from logging that it was never retrieved.
            if done.exception() is None and abandon is not None:
                abandon(done.result())

        try:
            threading.Thread(target=work, name="nano-worker", daemon=True).start()
        except RuntimeError:
            self._free.release()
            raise
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            outcome.add_done_callback(hand_to_abandon)
            raise


async def pieces(reply: StreamingResponse) -> AsyncGenerator[str, None]:
    """Yields the reply's text as it comes, in larger pieces for a slower reader.

    A piece is empty when only the reasoning has grown. A caller that stops reading early must stop the reply.
    """
    reasoning_length = 0
    loop = asyncio.get_running_loop()
    changed = asyncio.Event()
    reply.on_change = lambda: soon(loop, changed.set)
    while True:
        changed.clear()
        ended = reply.stopped
        text = "".join(reply.drain())
        if text or len(reply.reasoning) > reasoning_length:
            reasoning_length = len(reply.reasoning)
            yield text
        if ended:
            reply.wait()  # This raises the reply's error, if it has one.
            return
        await changed.wait()
