"""One reply of a model that has no tool template, made to look like that of a model that has one."""

import json
from collections.abc import Callable, Sequence
from functools import partial

from nano.backends.response import FinishReason, StreamingResponse
from nano.chat.staged import StagedResponse
from nano.chat.tools.calling.planner import Plan, Planner, read_plan, without_loop
from nano.chat.tools.calling.turns import split_turns
from nano.chat.tools.calling.words import ask_for_words
from nano.chat.tools.toolbox import MAX_TOOL_CALLS
from nano.decoding.options import Options
from nano.prompt.call_text import written
from nano.prompt.calls import Call, parse
from nano.prompt.rendering import Part


def calls_as_text(calls: Sequence[Call]) -> str:
    return "\n".join(written(call.name, json.dumps(call.arguments, ensure_ascii=False)) for call in calls)


class PlannedReply(StagedResponse):
    """Its text is either calls, in the tagged form, or words. It is for a client that runs the calls itself."""

    def __init__(self, planner: Planner, parts: Sequence[Part], options: Options) -> None:
        self._plan_next: Callable[[], StreamingResponse] = partial(planner.start, parts, options)
        self._answer: Callable[[], StreamingResponse] = partial(ask_for_words, planner.asker, parts, options)
        self._made = [call for each in split_turns(parts)[1][-1].rounds for call in each.calls]
        # The client does not send back whether the last plan wanted another round, so that plan is written again.
        last_reply = max((place for place, part in enumerate(parts) if part.role == "assistant"), default=0)
        super().__init__(planner.start(parts[:last_reply], options) if self._made else self._plan_next())

    def _run(self, first: StreamingResponse) -> FinishReason:
        reply = self._follow(first)
        plan = read_plan(reply.text) if reply.finish_reason == "stop" else Plan([], goes_on=False)
        if self._made and not plan.goes_on:
            return self._words()
        reply = self._follow(self._plan_next()) if self._made else reply
        if reply.finish_reason != "stop":
            return reply.finish_reason or "cancelled"
        if calls := [call for call in read_plan(reply.text).calls if call not in self._made]:
            self.add_text(calls_as_text(without_loop(calls, MAX_TOOL_CALLS)))
            return "stop"
        return self._words()

    def _words(self) -> FinishReason:
        """A call among the words has not been held to its schema, so the text ends before it."""
        reply, text = self._answer(), ""

        def show(piece: str, complete: bool = False) -> None:
            nonlocal text
            text += piece
            self.scores += reply.scores[len(self.scores) :]
            self.add_text(parse(text, complete).text[len(self.text) :])

        self._follow(reply, show)
        show("", complete=True)
        return reply.finish_reason or "cancelled"
