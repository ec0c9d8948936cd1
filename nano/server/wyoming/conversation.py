"""Wyoming's conversation service, which answers with the server's model.

The protocol has no login, so the model gets no camera, no tool and none of the stored incidents.
"""

import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from nano.backends.response import StreamingResponse
from nano.chat.history import ChatHistory
from nano.errors import InputError
from nano.model import NanoLLM
from nano.server.appliance import Appliance
from nano.server.openai.bodies import check_body
from nano.server.threads import pieces
from nano.server.wyoming.framing import Event
from nano.server.wyoming.messages import Transcript

MAX_CHARACTERS = 4096
MAX_REPLY_TOKENS = 256
MAX_CONVERSATIONS = 32
MAX_TURNS = 10
KEPT_SECONDS = 300
"""How long a conversation is remembered after its last turn. Home Assistant keeps its own for as long."""
SYSTEM_PROMPT = (
    "You are a voice assistant. Answer in one or two short sentences of plain text, in the user's language. "
    "You cannot control devices or read their sensors."
)

Turn = tuple[str, str]
"""A question and its answer."""

_REFUSAL = "I cannot check or control your home."
_EXAMPLES: list[Turn] = [
    ("Is the garage closed?", _REFUSAL),
    ("How many days are in a week?", "There are seven days in a week."),
    ("Switch off the fan.", _REFUSAL),
    ("Is a whale a fish?", "No, a whale is a mammal."),
    ("What is the temperature in the hall?", _REFUSAL),
    ("How do I make tea?", "Pour hot water over the leaves."),
    ("What is a good gift for a child?", "A book is a good gift."),
    ("Who wrote Hamlet?", "William Shakespeare wrote Hamlet."),
]
"""The turns that open each conversation. With the system prompt alone, a small model says that a door is locked."""


class RecentTurns:
    """The last turns of the latest conversations, by their ids."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._conversations: OrderedDict[str, tuple[float, list[Turn]]] = OrderedDict()

    def get(self, conversation: str) -> list[Turn]:
        last_turn_at, turns = self._conversations.get(conversation, (0.0, []))
        return turns if self._clock() - last_turn_at <= KEPT_SECONDS else []

    def add(self, conversation: str, turn: Turn) -> None:
        self._conversations[conversation] = self._clock(), [*self.get(conversation), turn][-MAX_TURNS:]
        self._conversations.move_to_end(conversation)
        if len(self._conversations) > MAX_CONVERSATIONS:
            self._conversations.popitem(last=False)


def _start_reply(model: NanoLLM, turns: list[Turn], text: str) -> StreamingResponse:
    history = ChatHistory(model, system_prompt=SYSTEM_PROMPT, thinking=False)
    for question, answer in (*_EXAMPLES, *turns):
        history.append("user", question)
        history.append("bot", answer)
    history.append("user", text)
    reply: StreamingResponse = history.generate(max_new_tokens=min(MAX_REPLY_TOKENS, model.config.max_length // 4))
    return reply


class Conversations:
    """Answers the `transcript` events of all connections, since Home Assistant opens one for each turn."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._recent = RecentTurns()

    async def _generate(self, turns: list[Turn], text: str) -> str:
        start = partial(_start_reply, self._appliance.model, turns, text)
        reply = await self._appliance.workers.run(start, abandon=lambda reply: reply.stop())
        try:
            async with aclosing(pieces(reply)) as texts:
                return "".join([piece async for piece in texts]).strip()
        finally:
            reply.stop()

    async def reply(self, event: Event) -> Event:
        """Returns `handled` with the model's reply, or `not-handled` if there is nothing to ask or to say."""
        request = check_body(Transcript, event.data)
        if len(request.text) > MAX_CHARACTERS:
            raise InputError(f"The text is over {MAX_CHARACTERS:,} characters. Shorten it.")
        conversation = (request.context or {}).get("conversation_id")
        turns = self._recent.get(str(conversation)) if conversation else []
        answer = await self._generate(turns, request.text) if request.text.strip() else ""
        if conversation and answer:
            self._recent.add(str(conversation), (request.text, answer))
        return Event("handled" if answer else "not-handled", {"text": answer, "context": request.context})
