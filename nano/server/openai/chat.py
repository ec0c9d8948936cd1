"""Serves /v1/chat/completions."""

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
from nano.errors import ContextError
from nano.prompt.rendering import Part
from nano.prompt.templates import Template
from nano.prompt.vocabulary import check_text
from nano.scheduler.job import Priority
from nano.server.openai.bodies import for_parameter, read_body
from nano.server.openai.chat_body import ChatBody
from nano.server.openai.choices import CallDelta, Choice, Delta
from nano.server.openai.delivery import GenerationResponse
from nano.server.openai.messages import check_size, read_messages
from nano.server.openai.models import resolve_model
from nano.server.openai.tools import ConstrainedReader, FreeReader, Reader, Reading

_SAMPLING_PARAMETERS = {"temperature", "top_p", "top_k", "min_p", "seed"}


@lru_cache(maxsize=1)
def _template(backend: Backend[Any]) -> Template:
    return backend.template(None)


def _check_schema(schema: dict[str, Any], param: str) -> None:
    with for_parameter(param):
        check_grammar(schema_grammar(schema)[0], "schema")


def _reply_schema(request: ChatBody) -> dict[str, Any] | None:
    """Returns the schema that the reply must follow, or None if the reply is unconstrained.

    A tool's parameters are checked only if they may have to be enforced.
    """
    answer = request.response_format.definition
    if answer is not None:
        _check_schema(answer, "response_format")
    enforced = request.required_functions or [each for each in request.functions if each.strict or answer is not None]
    calls = [function.call_schema for function in enforced]
    if calls:
        _check_schema({"anyOf": calls}, "tools")
    if request.required_functions:
        return {"anyOf": calls}
    if not calls or answer is None:
        return answer
    call_or_answer = {"anyOf": [*calls, nested(answer, "answer")]}
    _check_schema(call_or_answer, "tools")
    return call_or_answer


class _FreeChoice(Choice):
    """A choice in which the model decides whether to call. A strict tool's call is written again under its schema."""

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
        self._content_before_retry: str | None = None

    def retry(self) -> Callable[[], None] | None:
        if self._content_before_retry is not None or not self._strict:
            return None
        content, calls = self._read(self.replies[0].finish_reason)
        function = next((self._strict[name] for name, _ in calls if name in self._strict), None)
        if function is None:
            return None
        self._content_before_retry = content
        self._reader = ConstrainedReader([function], must_call=True)
        return lambda: self.replies.append(self._ask_again(function.call_schema))

    def _read(self, finish_reason: str | None) -> Reading:
        reading = super()._read(finish_reason)
        if self._content_before_retry is None:
            return reading
        return Reading(self._content_before_retry, reading.calls)


class ChatResponse(GenerationResponse):
    """Answers one chat completion request."""

    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    request: ChatBody

    def start(self) -> None:
        request = read_body(ChatBody, self.data)
        self.request = request
        self.model_name = resolve_model(request.model, self.appliance)
        backend = self.model.backend
        schema = _reply_schema(request)
        with for_parameter("model"):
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
        with for_parameter("prediction"):
            check_size(backend, [common["draft"] or ""])
            check_text(common["draft"] or "")
        with for_parameter("chat_template_kwargs"):
            variables = {name: value for name, value in request.chat_template_kwargs.items() if value is not None}
            check_size(backend, [json.dumps(variables, ensure_ascii=False)])
            if variables:
                template = template.with_variables(variables)
        options = [request.options(number, backend.sampling_defaults, **common) for number in range(request.n)]
        asker = Asker(self.model, template, priority=Priority.LOW)
        specs = [function.spec for function in request.functions]
        with for_parameter("messages"):
            parts = read_messages(backend, template, request.messages, specs, self.abandoned)
            for choice in self._start_choices(asker, parts, options):
                self.choices.append(choice)

    def _prompt(self, asker: Asker, parts: list[Part], options: Options) -> Sized:
        """Renders the conversation with the request's tools, and checks that it leaves room for a reply."""
        specs = [function.spec for function in self.request.functions]
        try:
            prompt = self._render(asker, parts, options, specs)
            self.model.backend.check_length(prompt, room=1)
        except ContextError as error:
            if not specs:
                raise
            raise ContextError(f"{error} {self._share_of_tools(asker, options, specs)}") from None
        return prompt

    def _render(self, asker: Asker, parts: list[Part], options: Options, specs: list[dict[str, Any]]) -> Sized:
        if specs or any(message.tool_calls for message in self.request.messages):
            parts, specs = present(parts, asker.template, specs)
        return asker.render(parts, options, specs)

    def _share_of_tools(self, asker: Asker, options: Options, specs: list[dict[str, Any]]) -> str:
        """Says how much of a prompt the tools take. Open WebUI adds dozens to a chat, which its user does not see."""
        greeting = [Part("user", "Hi")]
        try:
            tokens = len(self._render(asker, greeting, options, specs)) - len(asker.render(greeting, options))
        except ContextError:
            return "The tools alone are too long, so have the client send fewer."
        return f"The tools take {tokens} tokens, so it may help to have the client send fewer."

    def _for_fields(self, options: Options) -> Options:
        """Returns the options for a reply that is asked field by field, which is greedy unless it was told to sample.

        At OpenAI's default temperature of 1, a small model's answers about a picture are often nonsense.
        """
        asks_to_sample = self.request.n > 1 or self.request.model_fields_set & _SAMPLING_PARAMETERS
        return options if asks_to_sample or options.plan else replace(options, temperature=0)

    def _start_choices(self, asker: Asker, parts: list[Part], options: list[Options]) -> Iterator[Choice]:
        """Yields each of the `n` choices as soon as it has started."""
        request = self.request
        functions = request.functions
        trim = asker.template.spaces_replies
        prompt = self._prompt(asker, parts, options[0])
        planner = Planner(asker, [function.spec["function"] | {"strict": function.strict} for function in functions])

        def ask_again(first: Options, schema: dict[str, Any]) -> StreamingResponse:
            thinking = None if first.thinking is None else False
            again = replace(first, schema=schema, stop_tokens=(), logprobs=None, thinking=thinking)
            return asker.start(self._prompt(asker, parts, again), again)

        for each in options:
            if not functions:
                reply = start_field_reply(asker, parts, self._for_fields(each)) or asker.start(prompt, each)
                yield Choice(reply, Reader(), trim)
            elif each.schema is not None:
                reader = ConstrainedReader(functions, must_call=bool(request.required_functions))
                yield Choice(asker.start(prompt, each), reader, trim)
            elif planner.applies:
                reply = PlannedReply(planner, parts, each)
                yield Choice(reply, FreeReader(functions, request.parallel_tool_calls), trim)
            else:
                yield _FreeChoice(asker.start(prompt, each), trim, request, partial(ask_again, each))

    def _token_json(self, token: Token, logprob: float) -> dict[str, Any]:
        data = self.model.backend.token_bytes(token)
        return {"token": data.decode(errors="replace"), "logprob": logprob, "bytes": list(data)}

    def _score_json(self, score: TokenScore) -> dict[str, Any]:
        chosen = self._token_json(score.token, score.logprob)
        top = [self._token_json(token, logprob) for token, logprob in score.top.items()]
        if self.request.metrics:
            logits = score.logits
            chosen |= score.metrics()
            top = [each | {"logit": logits[token]} for each, token in zip(top, score.top, strict=True)]
        return chosen | {"top_logprobs": top}

    def _call_json(self, call: CallDelta) -> dict[str, Any]:
        position = {"index": call.number} if self.request.stream else {}
        if call.name is None:
            return position | {"function": {"arguments": call.arguments}}
        function = {"name": call.name, "arguments": call.arguments}
        return position | {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}

    def choice_json(self, index: int, delta: Delta, first: bool) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "refusal": None} if first else {}
        if delta.text:
            message["content"] = delta.text
        elif first:
            may_call = delta.calls or (self.request.stream and self.request.functions)
            message["content"] = None if may_call else ""
        if delta.reasoning:
            message["reasoning_content"] = delta.reasoning
        if delta.calls:
            message["tool_calls"] = list(map(self._call_json, delta.calls))
        scores = {"content": [self._score_json(score) for _, score in delta.scores], "refusal": None}
        message_key = "delta" if self.request.stream else "message"
        return {
            "index": index,
            message_key: message,
            "logprobs": scores if self.request.logprobs else None,
            "finish_reason": delta.finish_reason,
        }
