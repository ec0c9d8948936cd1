"""Handles the Chat view's requests. A chat lives in its file, and the cache finds its earlier turns by content."""

import asyncio
import uuid

from nano.backends.response import StreamingResponse
from nano.chat.message import ChatMessage
from nano.errors import Busy, InputError
from nano.media.pictures import Picture
from nano.server.appliance import Appliance
from nano.server.chat_store import ChatStore
from nano.server.chat_turn import Turn, is_from_records
from nano.server.http import picture_to_url
from nano.server.hub import Call, Json
from nano.server.threads import pieces
from nano.server.voice.speaking import SpokenReply

MAX_PICTURES = 8
_PREVIEW_SIDE = 1024
_FROM_RECORDS = {"origin": "records"}
_NO_TOKENS = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "decode_rate": 0.0}


def _check_message(text: str, images: list[str] | None) -> None:
    if not (text.strip() or images) or len(images or ()) > MAX_PICTURES:
        raise InputError(f"A message needs some text, or from 1 to {MAX_PICTURES} pictures.")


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
        _message_json(message) | ({"role": "bot", **_FROM_RECORDS} if is_from_records(messages, index) else {})
        for index, message in enumerate(messages)
    ]


class _Chats:
    """Handles the `chat.*` requests of all websocket clients. A chat has at most one turn under way."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._run = appliance.workers.run
        self._store = ChatStore(appliance.folder / "chats")
        self._turns: dict[str, Turn] = {}
        self._dropped_counts: dict[str, int] = {}
        """Each chat's `Turn.dropped_count`, so that its next prompt starts at the same place and hits the cache."""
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

    def _turns_of(self, call: Call) -> list[Turn]:
        return [turn for turn in self._turns.values() if turn.client is call.client]

    async def stop(self, call: Call, played: float | None = None) -> None:
        for turn in self._turns_of(call):
            turn.stop()
            turn.stop_speech(played)

    async def silence(self, call: Call) -> None:
        for turn in self._turns_of(call):
            turn.stop_speech()

    async def played(self, call: Call, seconds: float) -> None:
        for turn in self._turns_of(call):
            if turn.speech:
                turn.speech.note_played(seconds)

    async def prefill(self, call: Call, text: str, images: list[str] | None = None, chat: str | None = None) -> None:
        """Computes the prompt of a message that is likely to be sent. A remote model is shown only sure ones."""
        _check_message(text, images)
        model = self._appliance.model
        if self._appliance.choice.options.get("base_url"):
            return
        turn = Turn(self._store, chat or "", call.client, self._dropped_counts.get(chat or "", 0))
        run = self._appliance.picture_workers.run if images else self._run
        reply = await run(lambda: turn.prefill(model, chat is None, text, images or []), lambda late: late.stop())
        try:
            async for _ in pieces(reply):
                pass
        finally:
            reply.stop()

    async def send(
        self, call: Call, text: str, images: list[str] | None = None, chat: str | None = None, speak: bool = False
    ) -> Json:
        """Adds a message to a chat, or to a new one if `chat` is None, and streams the reply as `chat.delta`.

        With `speak`, the reply's sound is streamed too, and the turn lasts until that has been played.
        """
        name = uuid.uuid4().hex[:16] if chat is None else chat
        _check_message(text, images)
        self._check_idle(name)
        if speak and any(turn.speech for turn in self._turns_of(call)):
            raise Busy("A reply is being spoken on this connection. Stop it, or wait for it.")
        turn = Turn(self._store, name, call.client, self._dropped_counts.get(name, 0))
        turn.speech = SpokenReply(call, self._appliance.speech) if speak else None
        self._turns[name] = turn
        try:
            answerers = [] if images else self._appliance.answerers
            if answerers and (
                answer := await self._run(lambda: turn.answer_from_records(answerers, chat is None, text))
            ):
                return await self._send_whole(call, turn, answer)
            model = self._appliance.model
            run = self._appliance.picture_workers.run if images else self._run
            await run(lambda: turn.begin(model, chat is None, text, images or []))
            reply = turn.reply
            assert reply
            await self._stream(call, turn, reply)
        finally:
            turn.stop()
            turn.stop_speech()
            await self._appliance.see_through(self._end(turn))
        finish_reason = reply.finish_reason if turn.heard is None else "cancelled"
        result = {"chat": name, "text": turn.text, "finish_reason": finish_reason, "stats": reply.stats}
        return _with_reasoning(result, reply.reasoning)

    async def _stream(self, call: Call, turn: Turn, reply: StreamingResponse) -> None:
        call.send("chat.delta", chat=turn.chat, text="")
        await self._announce()
        reasoning_sent = 0
        async for piece in pieces(reply):
            reasoning = reply.reasoning[reasoning_sent:]
            reasoning_sent += len(reasoning)
            call.send("chat.delta", **_with_reasoning({"chat": turn.chat, "text": piece}, reasoning))
            if turn.speech:
                turn.speech.feed(piece)
            await call.client.caught_up()
        if turn.speech:
            await turn.speech.finish()

    async def _send_whole(self, call: Call, turn: Turn, answer: str) -> Json:
        """Sends an answer from the records in the same messages as a model's reply. It is never cut."""
        call.send("chat.delta", chat=turn.chat, text="")
        call.send("chat.delta", chat=turn.chat, text=answer, **_FROM_RECORDS)
        await self._announce()
        if turn.speech:
            turn.speech.feed(answer)
            await turn.speech.finish()
        return {"chat": turn.chat, "text": answer, "finish_reason": "stop", "stats": _NO_TOKENS, **_FROM_RECORDS}

    async def _end(self, turn: Turn) -> None:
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
        "prefill": chats.prefill,
        "played": chats.played,
        "silence": chats.silence,
    }
    for name, handler in handlers.items():
        appliance.hub.handle(f"chat.{name}", handler)  # type: ignore[arg-type]
