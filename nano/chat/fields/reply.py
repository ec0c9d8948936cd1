"""The response that asks for each field in turn, and writes the answers as JSON."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nano.backends.response import FinishReason, StreamingResponse
from nano.chat.asker import Asker
from nano.chat.fields.answers import Asking, Question, Shares, answer_field
from nano.chat.fields.layout import Field, Layout, fields_of, lay_out
from nano.chat.fields.prompt import read_prompt
from nano.chat.staged import StagedResponse
from nano.chat.tools.calling.words import in_words
from nano.decoding.grammar import schema_grammar
from nano.decoding.options import Options
from nano.decoding.schemas import as_json_schema
from nano.media.pictures import Picture
from nano.prompt.rendering import Part


class _Plan(NamedTuple):
    layout: Layout
    before: list[Part]
    """The conversation without the text of its last turn, in whose place each question goes."""
    context: str
    own_questions: dict[Field, str]


def _plan(asker: Asker, parts: Sequence[Part], options: Options) -> _Plan | None:
    has_picture = any(isinstance(part.content, Picture) for part in parts)
    needs_one_sequence = options.plan or options.logprobs is not None or options.thinking or not options.detokenize
    if options.schema is None or not has_picture or not asker.is_local or needs_one_sequence:
        return None
    parts = in_words(parts)
    layout = lay_out(as_json_schema(options.schema)) if options.max_new_tokens and parts[-1].role == "user" else None
    if layout is None:
        return None
    start = max((place + 1 for place, part in enumerate(parts) if part.role != "user"), default=0)
    texts = [part.content for part in parts[start:] if isinstance(part.content, str)]
    before = [*parts[:start], *(part for part in parts[start:] if not isinstance(part.content, str))]
    return _Plan(layout, before, *read_prompt("\n".join(texts), fields_of(layout)))


class _Interview:
    """Goes through the fields, and keeps their probabilities."""

    def __init__(self, asker: Asker, plan: _Plan, options: Options) -> None:
        self._asker, self._plan, self._options = asker, plan, options
        self.probabilities: dict[tuple[str, ...], Shares] = {}
        self.steps = self._fill(plan.layout)

    def _fill(self, layout: Layout) -> Asking[Any]:
        if isinstance(layout, Field):
            value, probabilities = yield from answer_field(layout, self._plan.own_questions.get(layout))
            self.probabilities |= probabilities
            return value
        members = {}
        for name, member in layout.items():
            members[name] = yield from self._fill(member)
        return members

    def ask(self, question: Question) -> StreamingResponse:
        changes: dict[str, Any] = {"schema": None, "draft": None} | question.options
        if "choices" in changes:  # whose length is known, and is counted in the JSON
            changes["max_new_tokens"] = 2 + max(len(choice.encode()) for choice in changes["choices"])
        if not changes.keys() & {"choices", "regex"} and changes["schema"] is None:
            changes["stop_tokens"] = [*self._asker.template.stop, *changes.get("stop_tokens", ())]
        text = f"{self._plan.context} {question.text}".lstrip()
        options = replace(self._options, thinking=False, **changes)
        return self._asker.ask([*self._plan.before, Part("user", text)], options)


class _FieldReply(StagedResponse):
    def __init__(self, first: StreamingResponse, interview: _Interview, options: Options) -> None:
        self._interview, self._options = interview, options
        super().__init__(first)

    def _run(self, first: StreamingResponse) -> FinishReason:
        reply = first
        while (reason := self._follow(reply).finish_reason) == "stop":
            try:
                question = self._interview.steps.send(reply)
            except StopIteration as done:
                return self._conclude(done.value)
            reply = self._interview.ask(question)
        self.kv_cache = None
        return reason or "cancelled"

    def _conclude(self, value: Any) -> FinishReason:
        tokenizer, text = self.model.backend.tokenizer, json.dumps(value, ensure_ascii=False)
        tokens = tokenizer.encode(text, literal=True)
        self.tokens += tokens[: self._options.max_new_tokens]
        self.stats["output_tokens"] = len(self.tokens)
        self.kv_cache = None  # it holds the last question, which is no part of the conversation
        if len(self.tokens) < len(tokens):
            self.add_text(tokenizer.decode(self.tokens))
            return "length"
        self.data = schema_grammar(self._options.schema)[1](text)
        shares = self._interview.probabilities
        self.probabilities = shares.get(()) or {".".join(path): each for path, each in shares.items()} or None
        self.add_text(text)
        return "stop"


def start_field_reply(asker: Asker, parts: Sequence[Part], options: Options) -> StreamingResponse | None:
    """Returns None unless the reply follows a schema, is about a picture, and can be put together from its fields."""
    if not (plan := _plan(asker, parts, options)):
        return None
    interview = _Interview(asker, plan, options)
    first = next(interview.steps, None)  # there is none if the schema leaves nothing to choose
    return _FieldReply(interview.ask(first), interview, options) if first else None
