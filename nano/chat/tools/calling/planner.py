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
from nano.prompt.calls import Call, read_python_calls
from nano.prompt.rendering import Part

logger = logging.getLogger(__name__)

_MOST_CALLS = 16
_EARLIER_TURNS = 4
_ROOM_FOR_PLAN = 64


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _listing(signatures: Sequence[str]) -> str:
    return "Functions:\n" + "\n".join(signatures) + "\n\n"


def _lesson_parts(lesson: Lesson) -> Iterator[Part]:
    for place, (message, plan) in enumerate(lesson.exchanges):
        yield Part("user", message if place else _listing(lesson.signatures) + message)
        yield Part("assistant", plan)


def _message_parts(turn: Turn, previous: Turn | None) -> Iterator[Part]:
    """A message such as "Yes" or "Go there" needs the question or the results that came before it."""
    if previous and previous.rounds:
        yield Part("user", f"Result: {'; '.join(previous.rounds[-1].results)}")
    if previous and previous.answer and str(said := previous.answer[-1].content).rstrip().endswith("?"):
        yield Part("user", f"You asked: {said}")
    yield from (part for part in turn.asked if not isinstance(part.content, str))
    yield Part("user", "Message: " + "\n".join(part.content for part in turn.asked if isinstance(part.content, str)))


def _turn_parts(turn: Turn, previous: Turn | None, is_current: bool) -> Iterator[Part]:
    yield from _message_parts(turn, previous)
    for place, each in enumerate(turn.rounds, 1):
        goes_on = is_current or place < len(turn.rounds)
        calls = [call_text(call) for call in each.calls if not call.problem] or [NO_CALL]
        yield Part("assistant", "\n".join(calls + [LOOK_FIRST] * goes_on))
        if goes_on:
            yield Part("user", f"Result: {'; '.join(each.results)}")
    if not (turn.rounds or is_current):
        yield Part("assistant", NO_CALL)


@dataclass(frozen=True)
class Plan:
    calls: list[Call]
    goes_on: bool
    """Whether the model wants to see the results and decide on further calls."""


def read_plan(text: str) -> Plan:
    lines = [line for line in text.split("\n") if line not in (NO_CALL, LOOK_FIRST)]
    return Plan([call for line in lines for call in read_python_calls(line)], text.endswith(f"\n{LOOK_FIRST}"))


def without_loop(calls: list[Call], limit: int) -> list[Call]:
    """Ends a plan at its first repeat if it has more than `limit` calls. That is a model in a loop, not an order."""
    first_repeat = next((place for place, call in enumerate(calls) if call in calls[:place]), None)
    if first_repeat is None or len(calls) <= limit:
        return calls
    logger.warning("The model's plan went on repeating %r, so it was ended there.", calls[first_repeat].name)
    return calls[:first_repeat]


@dataclass(frozen=True)
class Planner:
    asker: Asker
    functions: Sequence[Function]
    must_call: bool = False

    @cached_property
    def _grammar(self) -> Lark:
        plan = f'call ("\\n" call)~0..{_MOST_CALLS - 1} {json.dumps(chr(10) + LOOK_FIRST)}?'
        choices = plan if self.must_call else f"{json.dumps(NO_CALL)} | {plan}"
        grammar = Lark(f"reply: {choices}\ncall: {call_rule(self.functions, bounded=self.must_call)}")
        check_grammar(regex_grammar(grammar), "tool's schema")
        return grammar

    @property
    def applies(self) -> bool:
        """Whether the model needs it, and the tools can be written in its form."""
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
        """Leaves out earlier turns, and then the examples, until the prompt fits the context."""
        system, turns = split_turns(parts)
        room = self.asker.model.backend.context - min(options.max_new_tokens, _ROOM_FOR_PLAN)
        for count in range(min(len(turns), 1 + _EARLIER_TURNS), 0, -1):
            prompt = self.asker.render(self._parts(system, turns[-count:], LESSONS), options)
            if len(prompt) <= room:
                return prompt
        _warn_once("The context has no room for examples of tool calls, so calls will be poor. Raise max_context_len.")
        return self.asker.render(self._parts(system, turns[-1:], ()), options)

    def start(self, parts: Sequence[Part], given: Options) -> StreamingResponse:
        """Starts the next plan. It is always greedy, since chance has no place in what a motor is told."""
        options = Options(
            regex=self._grammar,
            max_new_tokens=max(given.max_new_tokens, len(NO_CALL)),
            speculate=given.speculate,
            thinking=given.thinking,
            max_thinking_tokens=given.max_thinking_tokens,
        )
        return self.asker.start(self._prompt(parts, options), options)
