"""Runs one turn with tools: replies and tool results alternate until the model answers in words."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nano.backends.response import AttributeDict, StreamingResponse
from nano.chat.asker import Asker
from nano.chat.message import ChatMessage
from nano.chat.staged import StagedResponse
from nano.chat.tools.calling.planned_reply import calls_as_text
from nano.chat.tools.calling.planner import Planner, read_plan, without_loop
from nano.chat.tools.calling.repair import repair_grammar
from nano.chat.tools.calling.schemas import call_schema
from nano.chat.tools.calling.turns import last_turn
from nano.chat.tools.calling.words import ask_for_words, is_error, outcomes
from nano.chat.tools.toolbox import CANCELLED, Confirm, Toolbox, ToolChoice
from nano.decoding.options import Options
from nano.decoding.request import FinishReason
from nano.errors import InputError, NanoError
from nano.prompt.calls import ToolCall, parse
from nano.prompt.rendering import Part

logger = logging.getLogger(__name__)


def calls_this_turn(messages: Sequence[ChatMessage]) -> int:
    """Counts the tool results since the user's last message."""
    start = max((n for n, message in enumerate(messages) if message.role == "user"), default=0)
    return sum(message.role == "tool_response" for message in messages[start:])


def _calls_made(parts: Sequence[Part], toolbox: Toolbox) -> list[ToolCall]:
    """Returns the last turn's calls that have a result and were not cancelled."""
    return [call for call, result in last_turn(parts, toolbox.specs).answered if result != CANCELLED]


def answer_calls(
    calls: Sequence[ToolCall],
    parts: Sequence[Part],
    toolbox: Toolbox,
    confirm: Confirm | None,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[str, AttributeDict | None]]:
    """Runs the calls of one reply, which follows the conversation in `parts`.

    Yields each result with its record for `tool_calls`. A call that is cancelled, a repeat or over the limit has none.
    """
    made = _calls_made(parts, toolbox)
    earlier = len(last_turn(parts).answered)

    def allows(name: str, arguments: dict[str, Any]) -> bool:
        return confirm is None or bool(confirm(name, arguments) and not is_cancelled())  # a person may take a while

    for number, call in enumerate(calls, earlier):
        if is_cancelled():
            yield CANCELLED, None
            continue
        is_listed = number < toolbox.limit and not toolbox.is_repeat(call, made)
        result = toolbox.answer(call, number, made, allows)
        record = AttributeDict(name=call.name, arguments=call.arguments, result=result) if is_listed else None
        yield result, record


@dataclass(frozen=True)
class ToolTurn:
    """The settings of one turn, and the ways to ask the model during it."""

    asker: Asker
    toolbox: Toolbox
    choice: ToolChoice
    confirm: Confirm | None
    options: Options
    as_parts: Callable[[list[ChatMessage]], list[Part]]
    """Turns messages into the parts that a template takes, leaving out those that do not fit the context."""

    @cached_property
    def planner(self) -> Planner | None:
        """The planner, or None if the model writes calls in its own form."""
        planner = Planner(self.asker, [spec["function"] for spec in self.toolbox.specs])
        return planner if self.toolbox.specs and planner.applies else None

    def ask_for_words(self, parts: list[Part]) -> StreamingResponse:
        return ask_for_words(self.asker, parts, self.options, self.toolbox.specs)

    def ask_with_tools(self, parts: list[Part], **constraint: Any) -> StreamingResponse:
        options = self.options
        if constraint:
            options = replace(options, stop_tokens=(), functions=(), min_new_tokens=-1, **constraint)
        shown, tools = self.toolbox.present(parts, self.asker.template)
        return self.asker.ask(shown, options, tools)

    def ask_for_calls(self, parts: list[Part], must_call: bool) -> StreamingResponse:
        if self.planner:
            planner = replace(self.planner, must_call=True) if must_call else self.planner
            return planner.start(parts, self.options)
        if not must_call:
            return self.ask_with_tools(parts)
        schemas = [call_schema(spec["function"]) for spec in self.toolbox.specs]
        return self.ask_with_tools(parts, schema={"anyOf": schemas})


class ToolLoop(StagedResponse):
    """The response that runs a turn's replies and calls. After `stop`, a running tool finishes, and no other starts.

    It never touches the history, which is not thread-safe. The history takes `exchanges` once this has ended.
    """

    def __init__(self, turn: ToolTurn, messages: Sequence[ChatMessage]) -> None:
        self.exchanges: list[ChatMessage] = []
        """The replies that made calls, and their results."""
        self.answer = ""
        """The text of the last reply alone."""
        self.answer_reasoning = ""
        """The reasoning of the last reply alone."""
        self._turn = turn
        self._messages = list(messages)
        parts = turn.as_parts(self._messages)
        self._may_call = bool(turn.toolbox.specs) and calls_this_turn(messages) < turn.toolbox.limit
        if turn.planner and calls_this_turn(messages) and not turn.choice.must_call:
            self._may_call = False  # the caller has run this turn's plan
        first = turn.ask_for_calls(parts, turn.choice.must_call) if self._may_call else turn.ask_for_words(parts)
        super().__init__(first)

    def _count(self, reply: StreamingResponse) -> None:
        """Keeps the statistics of the last reply alone, to match `tokens`."""
        self.stats = reply.stats

    def join(self, timeout: float | None = None) -> bool:
        if threading.current_thread() is self._thread:
            raise NanoError("A tool cannot wait for the chat that called it. Give it a ChatHistory of its own.")
        return super().join(timeout)

    def _parts(self) -> list[Part]:
        return self._turn.as_parts(self._messages + self.exchanges)

    def _run(self, first: StreamingResponse) -> FinishReason:
        reply = first
        turn = self._turn
        while self._may_call:
            text, calls, wants_more = self._read_plan(reply) if turn.planner else self._read_reply(reply)
            if reply.finish_reason != "stop":  # a reply that was cut off makes no calls
                return reply.finish_reason or "cancelled"
            if not calls and not turn.planner:
                return "stop"
            has_run = self._run_round(text, calls)
            if self.stopping:
                return "cancelled"
            if turn.planner and any(is_error(result) for _, result in self._answered()):
                self._show(outcomes(self._answered()))  # asked to tell of a failure, a small model often claims success
                return "stop"
            has_room = calls_this_turn(self._messages + self.exchanges) < turn.toolbox.limit
            self._may_call = has_run and wants_more and has_room and turn.choice.names is None
            parts = self._parts()
            reply = turn.ask_for_calls(parts, must_call=False) if self._may_call else turn.ask_for_words(parts)
        self._relay(reply)
        if reply.finish_reason == "stop" and not self.answer:  # it said nothing, or called although it may not
            self._show(outcomes(self._answered()))
        return reply.finish_reason or "cancelled"

    def _answered(self) -> list[tuple[ToolCall, str]]:
        """Returns the turn's calls so far, each with its result."""
        return last_turn(self._parts(), self._turn.toolbox.specs).answered

    def _read_plan(self, reply: StreamingResponse) -> tuple[str, list[ToolCall], bool]:
        """Reads a planner's reply. Returns the text to record, the calls, and whether another round may follow."""
        self.answer_reasoning = self._follow(reply).reasoning
        plan = read_plan(reply.text)
        calls = without_loop(plan.calls, self._turn.toolbox.limit)
        return calls_as_text(calls), calls, plan.needs_results

    def _read_reply(self, reply: StreamingResponse) -> tuple[str, list[ToolCall], bool]:
        """Reads the reply of a model that writes calls in its own form. Returns the same as `_read_plan`."""
        text = self._relay(reply)
        words, calls = parse(text, specs=self._turn.toolbox.specs)
        repaired = self._repaired(calls) if reply.finish_reason == "stop" else None
        if repaired:
            return f"{words}\n{calls_as_text(repaired)}".lstrip(), repaired, True
        return text, calls, True

    def _repaired(self, calls: list[ToolCall]) -> list[ToolCall] | None:
        """Has the model write malformed calls again under their schemas.

        Returns None if they need no repair, or if it fails. Their results then tell the model what is wrong.
        """
        if not self._turn.asker.is_local:
            return None
        try:
            grammar = repair_grammar(calls, self._turn.toolbox.malformed)
            if not grammar:
                return None
            reply = self._follow(self._turn.ask_with_tools(self._parts(), regex=grammar, thinking=False))
        except InputError as cause:
            logger.warning("A malformed call cannot be held to its schema: %s", cause)
            return None
        return parse(reply.text).calls if reply.finish_reason == "stop" else None

    def _run_round(self, text: str, calls: list[ToolCall]) -> bool:
        """Runs the calls and records them. Returns False if none is new, and then records nothing."""
        turn = self._turn
        parts = self._parts()
        made = _calls_made(parts, turn.toolbox)
        if self.stopping:
            return False
        reasoning = self.answer_reasoning
        self.answer = ""
        self.answer_reasoning = ""
        if all(turn.toolbox.is_repeat(call, made) for call in calls):
            return False
        self.exchanges.append(ChatMessage("bot", text, reasoning=reasoning))
        unanswered = len(calls)
        try:
            for result, record in answer_calls(calls, parts, turn.toolbox, turn.confirm, lambda: self.stopping):
                self.exchanges.append(ChatMessage("tool_response", result))
                if record:
                    self.tool_calls.append(record)
                unanswered -= 1
        finally:  # if `confirm` has raised, the history must still have a result for each call
            self.exchanges += [ChatMessage("tool_response", CANCELLED) for _ in range(unanswered)]
        return True

    def _relay(self, reply: StreamingResponse) -> str:
        """Passes on a reply's words as they come, but not its calls. Returns its whole text."""
        text = ""
        self.tokens = reply.tokens
        self.scores = reply.scores

        def show(piece: str) -> None:
            nonlocal text
            text += piece
            self._show(parse(text, complete=False).text)

        self.answer_reasoning = self._follow(reply, show).reasoning
        if reply.finish_reason == "stop":
            self._show(parse(text).text)
        return text

    def _show(self, words: str) -> None:
        """Streams the part of the current reply's `words` that the reader has not had yet."""
        if new := words[len(self.answer) :]:
            follows_other_reply = self.text and not self.answer
            self.add_text("\n" + new if follows_other_reply else new)
            self.answer = words
