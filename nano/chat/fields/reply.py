"""The response that asks for each field in turn, and writes the answers as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nano.backends.response import StreamingResponse
from nano.chat.asker import Asker
from nano.chat.fields.answers import Asking, Probabilities, Question, answer_field, only_shown
from nano.chat.fields.layout import Field, Layout, fields_of, lay_out
from nano.chat.fields.prompt import is_briefing, read_prompt
from nano.chat.staged import StagedResponse
from nano.chat.tools.calling.words import in_words
from nano.decoding.grammar import schema_grammar
from nano.decoding.options import Options
from nano.decoding.request import FinishReason
from nano.decoding.schemas import as_json_schema
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.prompt.rendering import Part


class _Questionnaire(NamedTuple):
    """The fields to ask for, and the text that goes with their questions."""

    layout: Layout
    before: list[Part]
    """The conversation up to each question, which takes the place of the last turn's text unless that is long."""
    context: str
    own_questions: dict[Field, str]
    has_briefing: bool


def _questionnaire(asker: Asker, parts: Sequence[Part], options: Options) -> _Questionnaire | None:
    """Returns what to ask, or None if this reply cannot be put together from its fields."""
    has_picture = any(isinstance(part.content, Picture | Video) for part in parts)
    needs_one_sequence = options.plan or options.logprobs is not None or options.thinking or not options.detokenize
    if options.schema is None or not has_picture or not asker.is_local or needs_one_sequence:
        return None
    parts = in_words(parts)
    if not options.max_new_tokens or parts[-1].role != "user":
        return None
    layout = lay_out(as_json_schema(options.schema))
    if layout is None:
        return None
    start = max((index + 1 for index, part in enumerate(parts) if part.role != "user"), default=0)
    text = "\n".join(part.content for part in parts[start:] if isinstance(part.content, str))
    briefing = [Part("user", text)] if is_briefing(text) else []
    before = [*parts[:start], *briefing, *(part for part in parts[start:] if not isinstance(part.content, str))]
    prompt = read_prompt(text, fields_of(layout))
    return _Questionnaire(layout, before, prompt.context, prompt.questions, bool(briefing))


class _Interview:
    """Asks the model for each field in turn, and keeps the probabilities of its choices."""

    def __init__(self, asker: Asker, questionnaire: _Questionnaire, options: Options) -> None:
        self._asker = asker
        self._questionnaire = questionnaire
        self._options = options
        self.probabilities: dict[tuple[str, ...], Probabilities] = {}
        self._enough_tokens = math.inf
        self.steps = self._fill(questionnaire.layout)

    def _fill(self, layout: Layout) -> Asking[Any]:
        if isinstance(layout, Field):
            value, probabilities = yield from answer_field(layout, self._questionnaire.own_questions.get(layout))
            self.probabilities |= probabilities
            if self._questionnaire.has_briefing:
                value = yield from only_shown(layout, value)
            return value
        members = {}
        for name, member in layout.items():
            members[name] = yield from self._fill(member)
        return members

    def is_answered(self, reply: StreamingResponse) -> bool:
        """Returns whether the finished reply to the latest question is a whole answer."""
        is_long_enough = len(reply.tokens) >= self._enough_tokens
        return reply.finish_reason == "stop" or (reply.finish_reason == "length" and is_long_enough)

    def ask(self, question: Question) -> StreamingResponse:
        changes: dict[str, Any] = {"schema": None, "draft": None} | question.options
        if "choices" in changes:  # their length is known, and max_new_tokens applies to the finished JSON
            changes["max_new_tokens"] = 2 + max(len(choice.encode()) for choice in changes["choices"])
        self._enough_tokens = question.enough_tokens or math.inf
        if self._enough_tokens < self._options.max_new_tokens:
            changes["max_new_tokens"] = question.enough_tokens
        if not changes.keys() & {"choices", "regex"} and changes["schema"] is None:
            changes["stop_tokens"] = [*self._asker.template.stop, *changes.get("stop_tokens", ())]
        text = f"{self._questionnaire.context} {question.text}".lstrip()
        options = replace(self._options, thinking=False, **changes)
        return self._asker.ask([*self._questionnaire.before, Part("user", text)], options)


class _FieldReply(StagedResponse):
    """The response whose text is the JSON of an interview's answers."""

    def __init__(self, first: StreamingResponse, interview: _Interview, options: Options) -> None:
        self._interview = interview
        self._options = options
        super().__init__(first)

    def _run(self, first: StreamingResponse) -> FinishReason:
        reply = first
        while self._interview.is_answered(self._follow(reply)):
            try:
                question = self._interview.steps.send(reply)
            except StopIteration as done:
                return self._conclude(done.value)
            reply = self._interview.ask(question)
        self.kv_cache = None
        return reply.finish_reason or "cancelled"

    def _conclude(self, value: Any) -> FinishReason:
        """Writes the finished value as the reply's text, within max_new_tokens."""
        tokenizer = self.model.backend.tokenization.require("An answer by fields").tokenizer
        text = json.dumps(value, ensure_ascii=False)
        tokens = tokenizer.encode(text, literal=True)
        self.tokens += tokens[: self._options.max_new_tokens]
        self.stats["output_tokens"] = len(self.tokens)
        self.kv_cache = None  # it holds the last question, which is no part of the conversation
        if len(self.tokens) < len(tokens):
            self.add_text(tokenizer.decode(self.tokens))
            return "length"
        _, read_data = schema_grammar(self._options.schema)
        self.data = read_data(text)
        by_path = self._interview.probabilities
        by_name = {".".join(path): each for path, each in by_path.items()}
        self.probabilities = by_path.get(()) or by_name or None  # an empty path means that there is one field
        self.add_text(text)
        return "stop"


def start_field_reply(asker: Asker, parts: Sequence[Part], options: Options) -> StreamingResponse | None:
    """Starts a reply that asks for each field of a schema in turn.

    Returns None unless the reply follows a schema, is about a picture, and can be put together from its fields.
    """
    questionnaire = _questionnaire(asker, parts, options)
    if not questionnaire:
        return None
    interview = _Interview(asker, questionnaire, options)
    first = next(interview.steps, None)  # there is none if the schema leaves nothing to choose
    return _FieldReply(interview.ask(first), interview, options) if first else None
