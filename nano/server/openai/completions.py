"""/v1/completions."""

from collections.abc import Sized
from typing import Any, ClassVar

from pydantic import Field, field_validator, model_validator

from nano.decoding.scores import Token, TokenScore
from nano.decoding.search.plan import MAX_CANDIDATES
from nano.scheduler.job import Priority
from nano.server.openai.bodies import MAX_REPLIES, Generation, Refusal, blaming, read_body
from nano.server.openai.choices import Change, Choice
from nano.server.openai.delivery import Exchange
from nano.server.openai.messages import check_size
from nano.server.openai.models import resolve_model
from nano.server.openai.tools import Reader


def _is_prompt(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and set(map(type, value)) <= {int})


class CompletionBody(Generation):
    ignored = ("user",)
    neutral: ClassVar = {"logit_bias": ({},), "suffix": ("",)}

    prompt: list[str | list[int]]
    max_tokens: int = Field(16, ge=0)
    logprobs: int | None = Field(None, ge=0, le=5)
    echo: bool = False
    best_of: int = Field(1, ge=1, le=MAX_CANDIDATES)

    @field_validator("prompt", mode="before")
    @classmethod
    def _as_list(cls, prompt: Any) -> Any:
        if _is_prompt(prompt):
            return [prompt]
        if not isinstance(prompt, list) or len(prompt) > MAX_REPLIES or not all(map(_is_prompt, prompt)):
            raise ValueError(f"It must be text, a list of token ids, or a list of up to {MAX_REPLIES} of those.")
        return prompt

    @model_validator(mode="after")
    def _check(self) -> "CompletionBody":
        if self.n * len(self.prompt) > MAX_REPLIES:
            raise Refusal("n", f"Multiplied by the number of prompts, it must be at most {MAX_REPLIES}.")
        if self.searching and (self.n > 1 or self.search or self.candidates):
            raise Refusal("best_of", "It cannot be used with n, search or candidates.", "unsupported_parameter")
        if self.echo and self.logprobs is not None:
            raise Refusal("echo", "A prompt has no logprobs here. Leave out one of the two.", "unsupported_parameter")
        return self

    @property
    def searching(self) -> dict[str, Any]:
        """`best_of` as generation options."""
        return {} if self.best_of in (1, self.n) else {"search": "best_of", "candidates": self.best_of}


class Completion(Exchange):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"
    request: CompletionBody

    def _prompt(self, given: str | list[int]) -> Sized:
        backend = self.model.backend
        if isinstance(given, str):
            check_size(backend.context, characters=len(given))
        else:
            check_size(backend.context, rows=len(given) - 1)
        prompt: Sized = backend.plain_prompt(given)
        backend.check_length(prompt, room=min(self.request.max_tokens, 1))
        return prompt

    def start(self) -> None:
        request = self.request = read_body(CompletionBody, self.data)
        self.model_name = resolve_model(request.model, self.appliance)
        with blaming("prompt"):
            prompts = list(map(self._prompt, request.prompt))
        self._texts = [each if isinstance(each, str) else self.model.detokenize(each) for each in request.prompt]
        request.check_metrics(self.model.backend, request.logprobs is not None)
        common = {"max_new_tokens": request.max_tokens, "stop_tokens": request.stop, "logprobs": request.logprobs}
        for prompt in prompts:
            for number in range(request.n):
                options = request.options(number, self.model.backend.sampling_defaults, **common, **request.searching)
                reply = self.model.backend.reply(self.model, None, prompt, options, priority=Priority.LOW)
                self.choices.append(Choice(reply, Reader()))

    def _token(self, token: Token) -> str:
        """Parts of characters are spelt out as OpenAI does it, which keeps them apart as keys."""
        data = self.model.backend.token_bytes(token)
        try:
            return data.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)

    def _top(self, score: TokenScore) -> dict[str, float]:
        return {self._token(token): value for token, value in (score.top | {score.token: score.logprob}).items()}

    def describe(self, index: int, change: Change, first: bool) -> dict[str, Any]:
        prompt, scores = self._texts[index // self.request.n], [score for _, score in change.scores]
        logprobs = {
            "tokens": [self._token(score.token) for score in scores],
            "token_logprobs": [score.logprob for score in scores],
            "top_logprobs": list(map(self._top, scores)),
            "text_offset": [len(prompt) + offset for offset, _ in change.scores],
        }
        if self.request.metrics:
            logprobs["metrics"] = [score.metrics() for score in scores]
            logprobs["top_logits"] = [{self._token(t): logit for t, logit in each.logits.items()} for each in scores]
        return {
            "index": index,
            "text": prompt + change.text if first and self.request.echo else change.text,
            "logprobs": None if self.request.logprobs is None else logprobs,
            "finish_reason": change.finish_reason,
        }
