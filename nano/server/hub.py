"""The websocket, which answers requests and pushes messages to subscribers. docs/protocol.md is its manual.

Everything here runs on the event loop.
"""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any

import pydantic
from starlette.websockets import WebSocket, WebSocketDisconnect

from nano.errors import Busy, InputError, choose, unknown
from nano.server.http import as_http_error, parse_object
from nano.server.request_memory import RequestMemory, parsed_size

PROTOCOL = 1
MAX_CLIENTS = 32
MAX_REQUESTS = 8
"""The most requests under way on one connection."""
MAX_BACKLOG = 256
"""The most ordered messages that may wait for one client. One that falls further behind is disconnected."""
_TRY_AGAIN_LATER = 1013  # a websocket close code

Json = dict[str, Any]
Handler = Callable[..., Awaitable[Json | None]]
"""A handler takes a Call, and then the request's keys, which are checked against its type hints."""

_checked = pydantic.validate_call(config=pydantic.ConfigDict(arbitrary_types_allowed=True, strict=True))


def _encode(message: Json) -> str:
    return json.dumps(message, default=str)


class Client:
    """One connection's subscriptions and outbox. `put` never waits, so a slow reader holds up nobody.

    The outbox has two parts: a queue of messages that must all arrive in order, and slots that each hold only the
    latest message of one kind, such as a camera's frame.
    """

    def __init__(self) -> None:
        self.topics: set[str] = set()
        self.overflowed = asyncio.Event()
        self._ordered: deque[str] = deque()
        self._latest: dict[Hashable, str] = {}
        self._has_messages = asyncio.Event()
        self._sent_ordered = asyncio.Event()

    def put(self, text: str, slot: Hashable | None = None) -> None:
        """Adds a message to the outbox. One with a `slot` replaces any that is waiting in that slot."""
        if slot is not None:
            self._latest[slot] = text
        elif len(self._ordered) < MAX_BACKLOG:
            self._ordered.append(text)
        else:
            self.overflowed.set()
        self._has_messages.set()

    async def caught_up(self) -> None:
        """Waits until no ordered message is left in the outbox."""
        while self._ordered:
            self._sent_ordered.clear()
            await self._sent_ordered.wait()

    async def write_to(self, socket: WebSocket) -> None:
        """Sends the outbox until it is cancelled. It takes from the queue and the slots in turn, so neither starves."""
        while True:
            await self._has_messages.wait()
            if self._ordered:
                await socket.send_text(self._ordered.popleft())
                self._sent_ordered.set()
            if self._latest:
                oldest_slot = next(iter(self._latest))
                await socket.send_text(self._latest.pop(oldest_slot))
            if not self._ordered and not self._latest:
                self._has_messages.clear()


class Call:
    """One request of a client. What is sent through it carries the request's id."""

    def __init__(self, client: Client, id: int | str | None) -> None:
        self.client = client
        self.id = id

    def send(self, kind: str, **keys: Any) -> None:
        self.client.put(_encode({"type": kind, "id": self.id, **keys}))


class Hub:
    """All websocket connections, with the handlers and the topics that features have registered."""

    def __init__(self) -> None:
        self.clients: set[Client] = set()
        self._handlers: dict[str, Handler] = {}
        self._retained: dict[str | None, dict[Hashable, str]] = {None: {}}
        """The last message in each slot, by topic. None is the topic that every client gets."""
        self.handle("subscribe", self._subscribe)

    def handle(self, kind: str, handler: Handler) -> None:
        """Registers the handler for requests of this type."""
        self._handlers[kind] = _checked(handler)

    def add_topic(self, topic: str) -> None:
        self._retained[topic] = {}

    def is_watched(self, topic: str) -> bool:
        return any(topic in client.topics for client in self.clients)

    def push(self, topic: str | None, message: Json, slot: Hashable | None = None) -> None:
        """Sends a message to a topic's subscribers, or to all clients if the topic is None.

        The last message in each slot is retained for later subscribers, and is not sent again if it is unchanged.
        """
        text = _encode(message)
        if slot is not None:
            if self._retained[topic].get(slot) == text:
                return
            self._retained[topic][slot] = text
        for client in self.clients:
            if topic is None or topic in client.topics:
                client.put(text, slot)

    def forget(self, topic: str, is_stale: Callable[[Any], bool]) -> None:
        """Drops the retained message of each slot for which `is_stale` is true."""
        self._retained[topic] = {slot: text for slot, text in self._retained[topic].items() if not is_stale(slot)}

    def _send_retained(self, client: Client, topic: str | None) -> None:
        for slot, text in self._retained[topic].items():
            client.put(text, slot)

    async def _subscribe(self, call: Call, topics: list[str]) -> None:
        known = [topic for topic in self._retained if topic]
        call.client.topics = {choose("topic", topic, known) for topic in topics}
        for topic in call.client.topics:
            self._send_retained(call.client, topic)

    async def _answer(self, client: Client, data: str | bytes, memory: RequestMemory, too_many: bool) -> None:
        """Runs one request's handler, and sends its reply or its error."""
        call = Call(client, None)
        try:
            keys = parse_object(data)
            kind = str(keys.pop("type", None))[:100]
            request_id = keys.pop("id", None)
            if not isinstance(request_id, int | str | None) or len(str(request_id)) > 100:
                raise InputError("The id must be a number or short text.")
            call.id = request_id
            if kind not in self._handlers:
                raise unknown("message type", kind, self._handlers)
            if too_many:
                raise Busy(f"{MAX_REQUESTS} requests are already under way on this connection.")
            memory.grow(parsed_size(data))
            result = await self._handlers[kind](call, **keys)
            call.send("reply", **(result or {}))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            location = ".".join(map(str, first["loc"]))[:100]
            call.send("error", message=f"{location}: {first['msg']}.")
        except Exception as error:
            call.send("error", message=str(as_http_error(error)))
        finally:
            memory.release()

    async def _read_from(self, socket: WebSocket, client: Client) -> None:
        """Starts a task for each request until the client leaves, and then cancels those that still run."""
        running: set[asyncio.Task[None]] = set()
        try:
            while (message := await socket.receive())["type"] == "websocket.receive":
                data = message.get("text") or message.get("bytes") or ""
                memory = RequestMemory(socket.state.request_pool)
                task = asyncio.create_task(self._answer(client, data, memory, too_many=len(running) >= MAX_REQUESTS))
                del message, data  # An idle connection must not keep its last request.
                running.add(task)
                task.add_done_callback(running.discard)
                # The first turn of the loop starts the task, so that requests begin in order. The second lets a
                # task that has already finished leave `running` before the next request is counted.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
        finally:
            for task in running:
                task.cancel()

    async def serve(self, socket: WebSocket) -> None:
        """Serves one connection, until the client leaves or its outbox overflows."""
        await socket.accept()
        if len(self.clients) >= MAX_CLIENTS:
            await socket.close(_TRY_AGAIN_LATER, f"{MAX_CLIENTS} clients are already connected.")
            return
        client = Client()
        self.clients.add(client)
        self._send_retained(client, None)
        work = (self._read_from(socket, client), client.write_to(socket), client.overflowed.wait())
        tasks = [asyncio.ensure_future(each) for each in work]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.clients.remove(client)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if client.overflowed.is_set():
            with suppress(asyncio.TimeoutError, WebSocketDisconnect, RuntimeError):
                await asyncio.wait_for(socket.close(_TRY_AGAIN_LATER, "This client reads too slowly."), 1)
