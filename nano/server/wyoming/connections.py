"""Accepts Wyoming's TCP connections, and limits their number, their memory and their idle time."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from nano.device.shares import MemoryPool
from nano.errors import Busy
from nano.server.http import HttpError, as_http_error
from nano.server.request_memory import COPIES, RequestMemory
from nano.server.wyoming.framing import Event, EventParser

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
IDLE_SECONDS = 120
"""The longest wait for a whole event. Home Assistant is silent in mid-request while its own language model works."""
_PARTING_SECONDS = 1
_READ_BYTES = 65_536

Send = Callable[[Event], Awaitable[None]]


class Handler(Protocol):
    """Answers the events of one connection, in order. An error is sent to the client, and ends the connection."""

    async def handle(self, event: Event) -> None: ...

    def close(self) -> None: ...


async def _wait_for_event(receiving: "asyncio.Task[Event | None]", seconds: float) -> Event | None:
    await asyncio.wait([receiving], timeout=seconds)
    if not receiving.done():
        raise HttpError(408, f"No event has come for {seconds:g} s.", "timeout")
    return receiving.result()


class _Connection:
    """One client's socket. It reads an event ahead of the handler, so that it notices a client that leaves."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, pool: MemoryPool) -> None:
        self._reader = reader
        self._writer = writer
        self._parser = EventParser()
        self._memory = RequestMemory(pool)

    async def send(self, event: Event) -> None:
        self._writer.write(event.encode())
        try:
            await self._writer.drain()
        except OSError as cause:  # such as a timeout, or a host that cannot be reached any more
            raise ConnectionError from cause

    async def _receive(self) -> Event | None:
        """Returns the next event, or None once the client has closed its side."""
        while (event := self._parser.next_event()) is None:
            try:
                data = await self._reader.read(_READ_BYTES)
            except OSError:
                return None
            if not data:
                return None
            self._parser.feed(data)
            self._memory.grow(COPIES * self._parser.buffered)
        return event

    async def converse(self, handler: Handler, idle_seconds: float) -> None:
        """Hands each event to the handler until the client leaves, which cancels the handler's work."""
        receiving = asyncio.create_task(self._receive())
        handling: asyncio.Task[None] | None = None
        try:
            while event := await _wait_for_event(receiving, idle_seconds):
                handling = asyncio.create_task(handler.handle(event))
                receiving = asyncio.create_task(self._receive())
                await asyncio.wait([handling, receiving], return_when=asyncio.FIRST_COMPLETED)
                has_ended = receiving.done() and (receiving.exception() or receiving.result() is None)
                # A client such as netcat closes its side at once, and still waits for a quick answer.
                await asyncio.wait([handling], timeout=_PARTING_SECONDS if has_ended else None)
                if handling.done():
                    handling.result()
        finally:
            tasks = [receiving, handling] if handling else [receiving]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def refuse(self, error: Exception) -> None:
        """Sends an error. It reads on for a moment, since closing on unread bytes could lose the error on its way."""

        async def part() -> None:
            await self.send(Event("error", {"text": str(refusal), "code": refusal.code}))
            self._writer.write_eof()
            while await self._reader.read(_READ_BYTES):
                pass

        refusal = as_http_error(error)
        logger.debug("A Wyoming client was refused: %s", refusal)
        with suppress(OSError, asyncio.TimeoutError):
            await asyncio.wait_for(part(), _PARTING_SECONDS)

    def close(self) -> None:
        self._writer.close()
        self._memory.release()


class WyomingServer:
    """Serves a listening socket. `make_handler` is called for each connection, with the function that sends to it."""

    def __init__(
        self,
        listener: socket.socket,
        make_handler: Callable[[Send], Handler],
        pool: MemoryPool,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        self._listener = listener
        self._make_handler = make_handler
        self._pool = pool
        self._idle_seconds = idle_seconds
        self._tasks: set[asyncio.Task[None]] = set()

    async def _serve_client(self, connection: _Connection, is_admitted: bool) -> None:
        handler = self._make_handler(connection.send)
        try:
            if not is_admitted:
                raise Busy(f"{MAX_CONNECTIONS} connections are open already. Try again when some have closed.")
            await connection.converse(handler, self._idle_seconds)
        except ConnectionError:
            pass  # The client has gone.
        except Exception as error:
            await connection.refuse(error)
        finally:
            handler.close()
            connection.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= 2 * MAX_CONNECTIONS:  # Even a refusal holds a socket for a moment.
            writer.transport.abort()
            return
        connection = _Connection(reader, writer, self._pool)
        task = asyncio.create_task(self._serve_client(connection, len(self._tasks) < MAX_CONNECTIONS))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def serve(self) -> None:
        """Serves until it is cancelled. The listening socket stays open, so it can be called again."""
        server = await asyncio.start_server(self._accept, sock=self._listener.dup())
        try:
            await asyncio.Future()
        finally:
            server.close()
            for task in self._tasks:
                task.cancel()
