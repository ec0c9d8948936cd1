"""Between the event loop, which must never block, and the threads that do the work."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TypeVar

from nano.backends.response import StreamingResponse

T = TypeVar("T")


def soon(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    with suppress(RuntimeError):  # the server has stopped
        loop.call_soon_threadsafe(function, *arguments)


class Workers:
    """Unlike an executor's threads, these do not keep the process alive, so SIGTERM never waits for a download."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)

    async def run(self, function: Callable[[], T], abandon: Callable[[T], object] | None = None) -> T:
        """If the caller is cancelled once the work has begun, its result goes to `abandon`."""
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

        try:
            threading.Thread(target=work, name="nano-worker", daemon=True).start()
        except RuntimeError:
            self._free.release()
            raise
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            outcome.add_done_callback(lambda done: done.exception() or (abandon and abandon(done.result())))
            raise


async def pieces(reply: StreamingResponse) -> AsyncGenerator[str, None]:
    """Yields the reply's text as it comes, in larger pieces for a slower reader.

    A piece is empty when only the reasoning has grown. Whoever leaves early must stop the reply.
    """
    reasoning_length = 0
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    reply.on_change = lambda: soon(loop, changed.set)
    while True:
        changed.clear()
        ended = reply.stopped
        text = "".join(reply.drain())
        if text or len(reply.reasoning) > reasoning_length:
            reasoning_length = len(reply.reasoning)
            yield text
        if ended:
            reply.wait()  # which raises its error, if it has one
            return
        await changed.wait()
