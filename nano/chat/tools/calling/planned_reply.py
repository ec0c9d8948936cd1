"""Makes the reply of a model without a tool template look like the reply of a model with one."""

import json
from collections.abc import Callable, Sequence
from functools import partial

from nano.backends.response import StreamingResponse
from nano.chat.staged import StagedResponse
from nano.chat.tools.calling.planner import Planner, read_plan, without_loop
from nano.chat.tools.calling.turns import last_turn
from nano.chat.tools.calling.words import ask_for_words
from nano.chat.tools.toolbox import MAX_TOOL_CALLS
from nano.decoding.options import Options
from nano.decoding.request import FinishReason
from nano.prompt.call_text import written
from nano.prompt.calls import ToolCall, parse
from nano.prompt.rendering import Part


def calls_as_text(calls: Sequence[ToolCall]) -> str:
    """Writes calls in the tagged form, one to a line."""
    return "\n".join(written(call.name, json.dumps(call.arguments, ensure_ascii=False)) for call in calls)


class PlannedReply(StagedResponse):
    """A reply for a client that runs the calls itself. Its text is either calls in the tagged form, or words."""

    def __init__(self, planner: Planner, parts: Sequence[Part], options: Options) -> None:
        self._start_plan: Callable[[], StreamingResponse] = partial(planner.start, parts, options)
        self._start_words: Callable[[], StreamingResponse] = partial(ask_for_words, planner.asker, parts, options)
        self._earlier_calls = [call for each in last_turn(parts).rounds for call in each.calls]
        if self._earlier_calls:
            # The client does not send back whether the last plan wanted another round, so that plan is written again.
            last_reply = max((index for index, part in enumerate(parts) if part.role == "assistant"), default=0)
            first = planner.start(parts[:last_reply], options)
        else:
            first = self._start_plan()
        super().__init__(first)

    def _run(self, first: StreamingResponse) -> FinishReason:
        reply = self._follow(first)
        if self._earlier_calls:  # then `reply` is the last plan, written again
            wants_more = reply.finish_reason == "stop" and read_plan(reply.text).needs_results
            if not wants_more:
                return self._answer_in_words()
            reply = self._follow(self._start_plan())
        if reply.finish_reason != "stop":
            return reply.finish_reason or "cancelled"
        if calls := [call for call in read_plan(reply.text).calls if call not in self._earlier_calls]:
            self.add_text(calls_as_text(without_loop(calls, MAX_TOOL_CALLS)))
            return "stop"
        return self._answer_in_words()

    def _answer_in_words(self) -> FinishReason:
        """Streams the answer, up to any call in it: such a call was not constrained to its schema."""
        reply = self._start_words()
        text = ""

        def show(piece: str, complete: bool = False) -> None:
            nonlocal text
            text += piece
            self.scores += reply.scores[len(self.scores) :]
            self.add_text(parse(text, complete).text[len(self.text) :])

        self._follow(reply, show)
        show("", complete=True)
        return reply.finish_reason or "cancelled"
