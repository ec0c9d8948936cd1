"""Reads a conversation as turns, each with its rounds of calls and results."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nano.prompt.calls import ToolCall, parse
from nano.prompt.rendering import Part
from nano.prompt.templates import Tools


@dataclass
class Round:
    """The calls of one reply, and their results in the same order."""

    calls: list[ToolCall]
    results: list[str] = field(default_factory=list)

    @property
    def answered(self) -> list[tuple[ToolCall, str]]:
        return list(zip(self.calls, self.results, strict=False))


@dataclass
class Turn:
    """A user's message, and all that the model did in response."""

    asked: list[Part] = field(default_factory=list)
    """The user's text and pictures."""
    rounds: list[Round] = field(default_factory=list)
    answer: list[Part] = field(default_factory=list)
    """The replies that made no call."""

    @property
    def answered(self) -> list[tuple[ToolCall, str]]:
        return [pair for each in self.rounds for pair in each.answered]


def split_turns(parts: Sequence[Part], specs: Tools = ()) -> tuple[list[Part], list[Turn]]:
    """Returns the system prompt's parts, and at least one turn."""
    system = [part for part in parts if part.role == "system"]
    turns = [Turn()]
    for part in parts:
        turn = turns[-1]
        if part.role == "user":
            if turn.rounds or turn.answer:
                turns.append(Turn())
            turns[-1].asked.append(part)
        elif part.role == "assistant":
            calls = parse(part.content, specs=specs).calls if isinstance(part.content, str) else []
            if calls:
                turn.rounds.append(Round(calls))
            else:
                turn.answer.append(part)
        elif part.role == "tool":
            if not turn.rounds or len(turn.rounds[-1].results) == len(turn.rounds[-1].calls):
                turn.rounds.append(Round([ToolCall("", {}, "The result answers no call.")]))
            turn.rounds[-1].results.append(str(part.content))
    return system, turns


def last_turn(parts: Sequence[Part], specs: Tools = ()) -> Turn:
    _, turns = split_turns(parts, specs)
    return turns[-1]
