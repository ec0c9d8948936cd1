"""Handles the Chat view's requests. A chat lives in its file, and the cache finds its earlier turns by content."""

import asyncio
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nano.backends.response import StreamingResponse
from nano.chat.history import ChatHistory
from nano.chat.message import ChatMessage
from nano.decoding.options import THINKING_TOKENS
from nano.errors import Busy, InputError
from nano.media.pictures import Picture
from nano.model import NanoLLM
from nano.server.appliance import Appliance
from nano.server.chat_store import ChatStore
from nano.server.http import picture_from_url, picture_to_url
from nano.server.hub import Call, Client, Json
from nano.server.threads import pieces

MAX_PICTURES = 8
MAX_REPLY_TOKENS = 1024
_PREVIEW_SIDE = 1024
_RECORDS_ROLE = "tool_response"
"""The role under which an answer from the records is saved. Unlike a tool's result, it directly follows a question."""
_FROM_RECORDS = {"origin": "records"}
_NO_TOKENS = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "decode_rate": 0.0}


def _is_from_records(messages: list[ChatMessage], index: int) -> bool:
    return 0 < index < len(messages) and (messages[index - 1].role, messages[index].role) == ("user", _RECORDS_ROLE)


def _for_model(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Leaves out the turns that the records answered. A model would imitate them, and a remote one would learn them."""
    return [
        message
        for index, message in enumerate(messages)
        if not (_is_from_records(messages, index) or _is_from_records(messages, index + 1))
    ]


def _latest_record_questions(messages: list[ChatMessage]) -> list[str]:
    """Returns the questions that the records have answered since the model last did, oldest first."""
    start = len(messages)
    while _is_from_records(messages, start - 1):
        start -= 2
    return [message.content for message in messages[start::2] if message.type == "text"]


@dataclass
class _Turn:
    """One message from a user, and the reply to it.

    Its steps run on worker threads. After a disconnect, `end` may run before the others.
    """

    store: ChatStore
    chat: str
    client: Client
    dropped_count: int
    """How many of the chat's messages, after any system prompt, no longer fit the context."""
    stopped: bool = False
    reply: StreamingResponse | None = None
    _saved: list[ChatMessage] | None = None
    _messages: list[ChatMessage] = field(default_factory=list)
    _ended: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self) -> None:
        self.stopped = True
        if self.reply:
            self.reply.stop()

    def _load(self, is_new: bool) -> list[ChatMessage]:
        """Returns the chat's earlier messages. The file, which may hold many pictures, is read only once."""
        if self._saved is None:
            self._saved = [] if is_new else self.store.load(self.chat)
        return list(self._saved)

    def answer_from_records(
        self, answerers: list[Callable[[Sequence[str]], str | None]], is_new: bool, text: str
    ) -> str | None:
        """Returns the first answer that a feature has, and saves the chat with it. With none, it saves nothing."""
        messages = self._load(is_new)
        questions = [*_latest_record_questions(messages), text]
        answer = next(filter(None, (answerer(questions) for answerer in answerers)), None)
        with self._lock:
            if answer and not self._ended:
                self.store.check_room(self.chat)
                self.store.save(self.chat, [*messages, ChatMessage("user", text), ChatMessage(_RECORDS_ROLE, answer)])
        return answer

    def begin(self, model: NanoLLM, is_new: bool, text: str, images: list[str]) -> None:
        """Starts the reply, and saves the chat with the user's message."""
        with self._lock:
            if self._ended:
                return
            history = ChatHistory(model)
            messages = self._load(is_new)
            if not _for_model(messages):
                messages = [*history, *messages]  # The model's first turn brings its system prompt.
            self.store.check_room(self.chat)
            for url in images:
                picture = picture_from_url(url)
                picture.compact()
                messages.append(ChatMessage("user", image=picture))
            if text.strip():
                messages.append(ChatMessage("user", text))
            prompt = _for_model(messages)
            system_count = 1 if prompt[0].role == "system" else 0
            history.reset(system_prompt=False)
            for message in prompt[:system_count] + prompt[system_count + self.dropped_count :]:
                history.append(message)
            max_new_tokens = min(MAX_REPLY_TOKENS, model.config.max_length // 4)
            reply = history.generate(max_new_tokens=max_new_tokens, max_thinking_tokens=THINKING_TOKENS)
            try:
                self.store.save(self.chat, messages)
            except BaseException:
                reply.stop()
                raise
            kept = set(history)
            self.dropped_count = sum(1 for message in prompt if message not in kept)
            self.reply = reply
            self._messages = messages
            if self.stopped:
                reply.stop()

    def end(self) -> None:
        """Saves the chat with as much of the reply as has been written."""
        with self._lock:
            self._ended = True
            if self.reply:
                self.reply.join(0.5)
                if self.reply.text or self.reply.reasoning:
                    answer = ChatMessage("bot", self.reply.text, reasoning=self.reply.reasoning)
                    self.store.save(self.chat, [*self._messages, answer])


def _with_reasoning(fields: Json, reasoning: str) -> Json:
    return fields | {"reasoning": reasoning} if reasoning else fields


def _message_json(message: ChatMessage) -> Json:
    if isinstance(message.value, Picture):
        preview = message.value.apply(lambda image: picture_to_url(image, _PREVIEW_SIDE))
        return {"role": message.role, "image": preview}
    text = message.content if message.type == "text" else ""
    return _with_reasoning({"role": message.role, "text": text}, message.reasoning)


def _chat_json(messages: list[ChatMessage]) -> list[Json]:
    return [
        _message_json(message) | ({"role": "bot", **_FROM_RECORDS} if _is_from_records(messages, index) else {})
        for index, message in enumerate(messages)
    ]


class _Chats:
    """Handles the `chat.*` requests of all websocket clients. A chat has at most one turn under way."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._run = appliance.workers.run
        self._store = ChatStore(appliance.folder / "chats")
        self._turns: dict[str, _Turn] = {}
        self._dropped_counts: dict[str, int] = {}
        """Each chat's `_Turn.dropped_count`, so that its next prompt starts at the same place and hits the cache."""
        self._announcing = asyncio.Lock()

    async def _announce(self) -> None:
        """Sends the list of chats to every client."""
        async with self._announcing:
            chats = await self._run(self._store.listing)
            self._appliance.hub.push(None, {"type": "chats", "chats": chats}, "chats")

    def _check_idle(self, chat: str) -> None:
        if chat in self._turns:
            raise Busy("A reply is being written in this chat. Stop it, or wait for it.")

    async def listing(self, call: Call) -> Json:
        return {"chats": await self._run(self._store.listing)}

    async def open(self, call: Call, chat: str) -> Json:
        run = self._appliance.picture_workers.run  # A preview may wait for memory.
        return {"messages": await run(lambda: _chat_json(self._store.load(chat)))}

    async def delete(self, call: Call, chat: str) -> None:
        self._check_idle(chat)
        self._store.delete(chat)
        self._dropped_counts.pop(chat, None)
        await self._announce()

    async def stop(self, call: Call) -> None:
        for turn in self._turns.values():
            if turn.client is call.client:
                turn.stop()

    async def send(self, call: Call, text: str, images: list[str] | None = None, chat: str | None = None) -> Json:
        """Adds a message to a chat, or to a new one if `chat` is None, and streams the reply as `chat.delta`."""
        name = uuid.uuid4().hex[:16] if chat is None else chat
        if not (text.strip() or images) or len(images or ()) > MAX_PICTURES:
            raise InputError(f"A message needs some text, or from 1 to {MAX_PICTURES} pictures.")
        self._check_idle(name)
        turn = _Turn(self._store, name, call.client, self._dropped_counts.get(name, 0))
        self._turns[name] = turn
        try:
            answerers = [] if images else self._appliance.answerers
            if answerers and (
                answer := await self._run(lambda: turn.answer_from_records(answerers, chat is None, text))
            ):
                return await self._send_whole(call, name, answer)
            model = self._appliance.model
            run = self._appliance.picture_workers.run if images else self._run
            await run(lambda: turn.begin(model, chat is None, text, images or []))
            reply = turn.reply
            assert reply
            call.send("chat.delta", chat=name, text="")
            await self._announce()
            reasoning_sent = 0
            async for piece in pieces(reply):
                reasoning = reply.reasoning[reasoning_sent:]
                reasoning_sent += len(reasoning)
                call.send("chat.delta", **_with_reasoning({"chat": name, "text": piece}, reasoning))
                await call.client.caught_up()
        finally:
            turn.stop()
            await self._appliance.see_through(self._end(turn))
        result = {"chat": name, "text": reply.text, "finish_reason": reply.finish_reason, "stats": reply.stats}
        return _with_reasoning(result, reply.reasoning)

    async def _send_whole(self, call: Call, chat: str, answer: str) -> Json:
        """Sends an answer from the records in the same messages as a model's reply."""
        call.send("chat.delta", chat=chat, text="")
        call.send("chat.delta", chat=chat, text=answer, **_FROM_RECORDS)
        await self._announce()
        return {"chat": chat, "text": answer, "finish_reason": "stop", "stats": _NO_TOKENS, **_FROM_RECORDS}

    async def _end(self, turn: _Turn) -> None:
        try:
            await self._run(turn.end)
        finally:
            del self._turns[turn.chat]
        if turn.reply:
            self._dropped_counts[turn.chat] = turn.dropped_count
            await self._announce()


def install(appliance: Appliance) -> None:
    chats = _Chats(appliance)
    handlers = {
        "list": chats.listing,
        "open": chats.open,
        "delete": chats.delete,
        "send": chats.send,
        "stop": chats.stop,
    }
    for name, handler in handlers.items():
        appliance.hub.handle(f"chat.{name}", handler)  # type: ignore[arg-type]
