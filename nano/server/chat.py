"""The Chat view's requests. A chat lives in its file, and the cache finds its earlier turns by their content."""

import asyncio
import threading
import uuid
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

MAX_PICTURES, MAX_REPLY_TOKENS = 8, 1024
_SHOWN_SIDE = 1024


@dataclass
class _Turn:
    """`begin` and `end` run on worker threads, and after a disconnect in either order."""

    store: ChatStore
    chat: str
    client: Client
    forgotten: int
    """How many of the chat's messages, after any system prompt, no longer fit the context."""
    stopped: bool = False
    reply: StreamingResponse | None = None
    _messages: list[ChatMessage] = field(default_factory=list)
    _ended: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self) -> None:
        self.stopped = True
        if self.reply:
            self.reply.stop()

    def begin(self, model: NanoLLM, is_new: bool, text: str, images: list[str]) -> None:
        with self._lock:
            if self._ended:
                return
            history = ChatHistory(model)
            messages = list(history) if is_new else self.store.load(self.chat)
            self.store.check_room(self.chat)
            for url in images:
                (picture := picture_from_url(url)).compact()
                messages.append(ChatMessage("user", image=picture))
            messages += [ChatMessage("user", text)] if text.strip() else []
            system = int(messages[0].role == "system")
            history.reset(system_prompt=False)
            for message in messages[:system] + messages[system + self.forgotten :]:
                history.append(message)
            longest = min(MAX_REPLY_TOKENS, model.config.max_length // 4)
            reply = history.generate(max_new_tokens=longest, max_thinking_tokens=THINKING_TOKENS)
            try:
                self.store.save(self.chat, messages)
            except BaseException:
                reply.stop()
                raise
            kept = set(history)
            self.forgotten = len(messages) - sum(message in kept for message in messages)
            self.reply, self._messages = reply, messages
            if self.stopped:
                reply.stop()

    def end(self) -> None:
        with self._lock:
            self._ended = True
            if self.reply:
                self.reply.join(0.5)
                if self.reply.text or self.reply.reasoning:
                    answer = ChatMessage("bot", self.reply.text, reasoning=self.reply.reasoning)
                    self.store.save(self.chat, [*self._messages, answer])


def _with_reasoning(keys: Json, reasoning: str) -> Json:
    return keys | {"reasoning": reasoning} if reasoning else keys


def _shown(message: ChatMessage) -> Json:
    if isinstance(message.value, Picture):
        return {"role": message.role, "image": picture_to_url(message.value.image(), _SHOWN_SIDE)}
    text = message.content if message.type == "text" else ""
    return _with_reasoning({"role": message.role, "text": text}, message.reasoning)


class _Chats:
    def __init__(self, appliance: Appliance) -> None:
        self._appliance, self._run = appliance, appliance.workers.run
        self._store = ChatStore(appliance.folder / "chats")
        self._turns: dict[str, _Turn] = {}
        self._forgotten: dict[str, int] = {}
        """Remembered so that a long chat's prompt starts at the same place, and is found in the cache."""
        self._announcing = asyncio.Lock()

    async def _announce(self) -> None:
        async with self._announcing:
            self._appliance.hub.push(None, {"type": "chats", "chats": await self._run(self._store.listing)}, "chats")

    def _check_idle(self, chat: str) -> None:
        if chat in self._turns:
            raise Busy("A reply is being written in this chat. Stop it, or wait for it.")

    async def listing(self, call: Call) -> Json:
        return {"chats": await self._run(self._store.listing)}

    async def open(self, call: Call, chat: str) -> Json:
        return {"messages": await self._run(lambda: list(map(_shown, self._store.load(chat))))}

    async def delete(self, call: Call, chat: str) -> None:
        self._check_idle(chat)
        self._store.delete(chat)
        self._forgotten.pop(chat, None)
        await self._announce()

    async def stop(self, call: Call) -> None:
        for turn in self._turns.values():
            if turn.client is call.client:
                turn.stop()

    async def send(self, call: Call, text: str, images: list[str] | None = None, chat: str | None = None) -> Json:
        model, name = self._appliance.model, uuid.uuid4().hex[:16] if chat is None else chat
        if not (text.strip() or images) or len(images or ()) > MAX_PICTURES:
            raise InputError(f"A message needs some text, or from 1 to {MAX_PICTURES} pictures.")
        self._check_idle(name)
        self._turns[name] = turn = _Turn(self._store, name, call.client, self._forgotten.get(name, 0))
        try:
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

    async def _end(self, turn: _Turn) -> None:
        try:
            await self._run(turn.end)
        finally:
            del self._turns[turn.chat]
        if turn.reply:
            self._forgotten[turn.chat] = turn.forgotten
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
