"""/v1/chat/completions."""

import json
import secrets
from collections.abc import Callable, Iterator, Sized
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from nano.backends.protocol import Backend
from nano.backends.response import StreamingResponse
from nano.chat.asker import Asker
from nano.chat.fields import start_field_reply
from nano.chat.tools.calling.planned_reply import PlannedReply
from nano.chat.tools.calling.planner import Planner
from nano.chat.tools.calling.schemas import nested
from nano.chat.tools.toolbox import present
from nano.decoding.grammar import check_grammar, schema_grammar
from nano.decoding.options import Options
from nano.decoding.scores import Token, TokenScore
from nano.prompt.rendering import Part
from nano.prompt.templates import Template
from nano.prompt.vocabulary import check_text
from nano.scheduler.job import Priority
from nano.server.openai.bodies import blaming, read_body
from nano.server.openai.chat_body import ChatBody
from nano.server.openai.choices import CallChange, Change, Choice
from nano.server.openai.delivery import Exchange
from nano.server.openai.messages import check_size, read_messages
from nano.server.openai.models import resolve_model
from nano.server.openai.tools import ConstrainedReader, FreeReader, Reader, Reading


@lru_cache(maxsize=1)
def _template(backend: Backend[Any]) -> Template:
    return backend.template(None)


def _checked(schema: dict[str, Any], param: str) -> dict[str, Any]:
    with blaming(param):
        check_grammar(schema_grammar(schema)[0], "schema")
    return schema


def _schema(request: ChatBody) -> dict[str, Any] | None:
    """What the reply must follow. The parameters of a tool matter only if they may have to be enforced."""
    answer = request.response_format.definition
    if answer is not None:
        _checked(answer, "response_format")
    enforced = request.forced or [each for each in request.functions if each.strict or answer is not None]
    calls = [function.call_schema for function in enforced]
    if calls:
        _checked({"anyOf": calls}, "tools")
    if request.forced:
        return {"anyOf": calls}
    return _checked({"anyOf": [*calls, nested(answer, "answer")]}, "tools") if calls and answer is not None else answer


class _FreeChoice(Choice):
    """The model decides whether to call. If it calls a strict tool, it writes that call again under the schema."""

    def __init__(
        self,
        reply: StreamingResponse,
        trim: bool,
        request: ChatBody,
        ask_again: Callable[[dict[str, Any]], StreamingResponse],
    ) -> None:
        """`ask_again` starts a reply to the same conversation that follows a schema."""
        super().__init__(reply, FreeReader(request.functions, request.parallel_tool_calls), trim)
        self._ask_again = ask_again
        self._strict = {function.name: function for function in request.functions if function.strict}
        self._words: str | None = None

    def second_try(self) -> Callable[[], None] | None:
        if self._words is not None or not self._strict:
            return None
        words, calls = self._read(self.replies[0].finish_reason)
        if not (function := next((self._strict[name] for name, _ in calls if name in self._strict), None)):
            return None
        self._words, self._reader = words, ConstrainedReader([function], must_call=True)
        return lambda: self.replies.append(self._ask_again(function.call_schema))

    def _read(self, finish_reason: str | None) -> Reading:
        reading = super()._read(finish_reason)
        return reading if self._words is None else Reading(self._words, reading.calls)


class Chat(Exchange):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"
    request: ChatBody

    def start(self) -> None:
        request = self.request = read_body(ChatBody, self.data)
        self.model_name = resolve_model(request.model, self.appliance)
        backend, schema = self.model.backend, _schema(request)
        with blaming("model"):
            template = _template(backend)
        common: dict[str, Any] = {
            "max_new_tokens": request.max_completion_tokens or request.max_tokens or backend.context,
            "logprobs": request.top_logprobs if request.logprobs else None,
            "stop_tokens": [*template.stop, *request.stop] if schema is None else (),
            "schema": schema,
            "draft": request.prediction.text if request.prediction else None,
            "thinking": request.thinking,
        }
        request.check_metrics(backend, request.logprobs)
        with blaming("prediction"):
            check_size(backend.context, characters=len(common["draft"] or ""))
            check_text(common["draft"] or "")
        with blaming("chat_template_kwargs"):
            variables = {name: value for name, value in request.chat_template_kwargs.items() if value is not None}
            check_size(backend.context, characters=len(json.dumps(variables)))
            template = template.with_variables(variables) if variables else template
        options = [request.options(number, backend.sampling_defaults, **common) for number in range(request.n)]
        asker = Asker(self.model, template, priority=Priority.LOW)
        specs = [function.spec for function in request.functions]
        with blaming("messages"):
            parts = read_messages(backend, template, request.messages, specs, self.abandoned)
            for choice in self._start_choices(asker, parts, options):
                self.choices.append(choice)

    def _prompt(self, asker: Asker, parts: list[Part], options: Options) -> Sized:
        specs = [function.spec for function in self.request.functions]
        if specs or any(message.tool_calls for message in self.request.messages):
            parts, specs = present(parts, asker.template, specs)
        prompt = asker.render(parts, options, specs)
        self.model.backend.check_length(prompt, room=1)
        return prompt

    def _start_choices(self, asker: Asker, parts: list[Part], options: list[Options]) -> Iterator[Choice]:
        """Yields each of the `n` choices as soon as it has started."""
        request, functions, trim = self.request, self.request.functions, asker.template.spaces_replies
        prompt = self._prompt(asker, parts, options[0])
        planner = Planner(asker, [function.spec["function"] | {"strict": function.strict} for function in functions])

        def ask_again(first: Options, schema: dict[str, Any]) -> StreamingResponse:
            again = replace(first, schema=schema, stop_tokens=(), logprobs=None, thinking=first.thinking and False)
            return asker.start(self._prompt(asker, parts, again), again)

        for each in options:
            if not functions:
                yield Choice(start_field_reply(asker, parts, each) or asker.start(prompt, each), Reader(), trim)
            elif each.schema is not None:
                yield Choice(asker.start(prompt, each), ConstrainedReader(functions, bool(request.forced)), trim)
            elif planner.applies:
                yield Choice(
                    PlannedReply(planner, parts, each), FreeReader(functions, request.parallel_tool_calls), trim
                )
            else:
                yield _FreeChoice(asker.start(prompt, each), trim, request, partial(ask_again, each))

    def _token(self, token: Token, logprob: float) -> dict[str, Any]:
        data = self.model.backend.token_bytes(token)
        return {"token": data.decode(errors="replace"), "logprob": logprob, "bytes": list(data)}

    def _score(self, score: TokenScore) -> dict[str, Any]:
        chosen, top = self._token(score.token, score.logprob), [self._token(*each) for each in score.top.items()]
        if self.request.metrics:
            logits = score.logits
            chosen |= score.metrics()
            top = [each | {"logit": logits[token]} for each, token in zip(top, score.top, strict=True)]
        return chosen | {"top_logprobs": top}

    def _call(self, call: CallChange) -> dict[str, Any]:
        place = {"index": call.number} if self.request.stream else {}
        if call.name is None:
            return place | {"function": {"arguments": call.arguments}}
        function = {"name": call.name, "arguments": call.arguments}
        return place | {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}

    def describe(self, index: int, change: Change, first: bool) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "refusal": None} if first else {}
        if first or change.text:
            may_call = change.calls or (self.request.stream and self.request.functions)
            message["content"] = change.text or (None if may_call else "")
        if change.reasoning:
            message["reasoning_content"] = change.reasoning
        if change.calls:
            message["tool_calls"] = list(map(self._call, change.calls))
        scores = {"content": [self._score(score) for _, score in change.scores], "refusal": None}
        return {
            "index": index,
            "delta" if self.request.stream else "message": message,
            "logprobs": scores if self.request.logprobs else None,
            "finish_reason": change.finish_reason,
        }
