"""Tool calls from a model that has no tool template: it writes a plan of calls under a grammar, or answers in words.

Such a model never stops calling by itself, and shown a result it makes up a further call. So it lists all the calls
at once, and gets another round only if its plan said that it needs one.
"""

import json
import logging
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import cache, cached_property

from nano.backends.response import StreamingResponse
from nano.chat.asker import Asker
from nano.chat.tools.calling.examples import GREETING, INSTRUCTION, LESSONS, LOOK_FIRST, NO_CALL, Lesson
from nano.chat.tools.calling.schemas import Function
from nano.chat.tools.calling.signatures import call_rule, call_text, signature
from nano.chat.tools.calling.turns import Turn, split_turns
from nano.decoding.grammar import Lark, check_grammar, regex_grammar
from nano.decoding.options import Options
from nano.errors import InputError
from nano.prompt.calls import ToolCall, read_python_calls
from nano.prompt.rendering import Part

logger = logging.getLogger(__name__)

_MAX_CALLS_IN_PLAN = 16
_MAX_EARLIER_TURNS = 4
_TOKENS_RESERVED_FOR_PLAN = 64


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _listing(signatures: Sequence[str]) -> str:
    return "Functions:\n" + "\n".join(signatures) + "\n\n"


def _lesson_parts(lesson: Lesson) -> Iterator[Part]:
    for index, (message, plan) in enumerate(lesson.exchanges):
        listing = _listing(lesson.signatures) if index == 0 else ""
        yield Part("user", listing + message)
        yield Part("assistant", plan)


def _message_parts(turn: Turn, previous: Turn | None) -> Iterator[Part]:
    """Yields the user's message, after the results or the question that a "Yes" or a "Go there" would refer to."""
    if previous and previous.rounds:
        yield Part("user", f"Result: {'; '.join(previous.rounds[-1].results)}")
    if previous and previous.answer:
        last_answer = str(previous.answer[-1].content)
        if last_answer.rstrip().endswith("?"):
            yield Part("user", f"You asked: {last_answer}")
    yield from (part for part in turn.asked if not isinstance(part.content, str))
    yield Part("user", "Message: " + "\n".join(part.content for part in turn.asked if isinstance(part.content, str)))


def _turn_parts(turn: Turn, previous: Turn | None, is_current: bool) -> Iterator[Part]:
    """Yields a turn in the form of the examples: the message, and then each round's plan."""
    yield from _message_parts(turn, previous)
    for number, each in enumerate(turn.rounds, 1):
        calls = [call_text(call) for call in each.calls if not call.problem] or [NO_CALL]
        has_next_round = is_current or number < len(turn.rounds)
        if has_next_round:
            yield Part("assistant", "\n".join([*calls, LOOK_FIRST]))
            yield Part("user", f"Result: {'; '.join(each.results)}")
        else:
            yield Part("assistant", "\n".join(calls))
    if not (turn.rounds or is_current):
        yield Part("assistant", NO_CALL)


@dataclass(frozen=True)
class CallPlan:
    """The calls that the model wants to make in one round."""

    calls: list[ToolCall]
    needs_results: bool
    """Whether the model wants to see the results and decide on further calls."""


def read_plan(text: str) -> CallPlan:
    lines = [line for line in text.split("\n") if line not in (NO_CALL, LOOK_FIRST)]
    calls = [call for line in lines for call in read_python_calls(line)]
    return CallPlan(calls, needs_results=text.endswith(f"\n{LOOK_FIRST}"))


def without_loop(calls: list[ToolCall], limit: int) -> list[ToolCall]:
    """Cuts a plan of more than `limit` calls at its first repeat, since the model was stuck in a loop."""
    first_repeat = next((index for index, call in enumerate(calls) if call in calls[:index]), None)
    if first_repeat is None or len(calls) <= limit:
        return calls
    logger.warning("The model's plan went on repeating %r, so it was ended there.", calls[first_repeat].name)
    return calls[:first_repeat]


@dataclass(frozen=True)
class Planner:
    """Asks a model for a plan of calls to `functions`, with few-shot examples and under a grammar."""

    asker: Asker
    functions: Sequence[Function]
    must_call: bool = False

    @cached_property
    def _grammar(self) -> Lark:
        look_first = json.dumps("\n" + LOOK_FIRST)
        plan = f'call ("\\n" call)~0..{_MAX_CALLS_IN_PLAN - 1} {look_first}?'
        choices = plan if self.must_call else f"{json.dumps(NO_CALL)} | {plan}"
        grammar = Lark(f"reply: {choices}\ncall: {call_rule(self.functions, bounded=self.must_call)}")
        check_grammar(regex_grammar(grammar), "tool's schema")
        return grammar

    @property
    def applies(self) -> bool:
        """Whether the model needs a planner, and the tools can be written as Python signatures."""
        template = self.asker.template
        if not self.asker.is_local or template.takes_tools or template.wraps_results:
            return False
        try:
            return bool(self._grammar)
        except InputError as cause:
            _warn_once(f"Calls are not held to their schemas, and a small model will make poor ones: {cause}")
            return False

    def _parts(self, system: Sequence[Part], turns: Sequence[Turn], lessons: Sequence[Lesson]) -> list[Part]:
        parts = [Part("system" if self.asker.template.takes_system else "user", INSTRUCTION)]
        parts += (part for lesson in lessons for part in _lesson_parts(lesson))
        background = "".join(f"{part.content}\n\n" for part in system if isinstance(part.content, str))
        parts.append(Part("user", background + _listing(list(map(signature, self.functions))) + GREETING))
        parts.append(Part("assistant", NO_CALL))
        for previous, turn in zip([None, *turns], turns, strict=False):
            parts += _turn_parts(turn, previous, is_current=turn is turns[-1])
        return parts

    def _prompt(self, parts: Sequence[Part], options: Options) -> Sized:
        """Renders the prompt, leaving out earlier turns and then the examples until it fits the context."""
        system, turns = split_turns(parts)
        room = self.asker.model.backend.context - min(options.max_new_tokens, _TOKENS_RESERVED_FOR_PLAN)
        for count in range(min(len(turns), 1 + _MAX_EARLIER_TURNS), 0, -1):
            prompt = self.asker.render(self._parts(system, turns[-count:], LESSONS), options)
            if len(prompt) <= room:
                return prompt
        _warn_once("The context has no room for examples of tool calls, so calls will be poor. Raise max_context_len.")
        return self.asker.render(self._parts(system, turns[-1:], ()), options)

    def start(self, parts: Sequence[Part], given: Options) -> StreamingResponse:
        """Starts the next plan. Decoding is always greedy, since a call may move a motor and must not be random."""
        options = Options(
            regex=self._grammar,
            max_new_tokens=max(given.max_new_tokens, len(NO_CALL)),
            speculate=given.speculate,
            thinking=given.thinking,
            max_thinking_tokens=given.max_thinking_tokens,
        )
        return self.asker.start(self._prompt(parts, options), options)
