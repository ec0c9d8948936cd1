"""Serves /v1/completions."""

from collections.abc import Sized
from typing import Any, ClassVar

from pydantic import Field, field_validator, model_validator

from nano.decoding.scores import Token, TokenScore
from nano.decoding.search.plan import MAX_CANDIDATES
from nano.scheduler.job import Priority
from nano.server.openai import other_servers
from nano.server.openai.bodies import MAX_REPLIES, NO_LIMIT, GenerationBody, ParameterError, for_parameter, read_body
from nano.server.openai.choices import Choice, Delta
from nano.server.openai.delivery import GenerationResponse
from nano.server.openai.messages import check_rows, check_size
from nano.server.openai.models import resolve_model
from nano.server.openai.tools import Reader


def _is_prompt(value: Any) -> bool:
    """Returns whether `value` is a single prompt: text, or a list of token ids."""
    return isinstance(value, str) or (isinstance(value, list) and set(map(type, value)) <= {int})


class CompletionBody(GenerationBody):
    """The parameters of a text completion."""

    ignored = ("user", *other_servers.IGNORED)
    unsupported: ClassVar = {**other_servers.OFF_VALUES, "add_special_tokens": (True,), "suffix": ("",)}

    prompt: list[str | list[int]]
    max_tokens: int = Field(16, ge=min(NO_LIMIT))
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
            raise ParameterError("n", f"Multiplied by the number of prompts, it must be at most {MAX_REPLIES}.")
        if self.search_options and (self.n > 1 or self.search or self.candidates):
            raise ParameterError("best_of", "It cannot be used with n, search or candidates.", "unsupported_parameter")
        if self.echo and self.logprobs is not None:
            raise ParameterError(
                "echo", "A prompt has no logprobs here. Leave out one of the two.", "unsupported_parameter"
            )
        return self

    @property
    def search_options(self) -> dict[str, Any]:
        """The generation options that `best_of` stands for."""
        return {} if self.best_of in (1, self.n) else {"search": "best_of", "candidates": self.best_of}


class CompletionResponse(GenerationResponse):
    """Answers one text completion request."""

    id_prefix = "cmpl"
    whole_object = "text_completion"
    chunk_object = "text_completion"
    request: CompletionBody

    def _prompt(self, given: str | list[int]) -> Sized:
        backend = self.model.backend
        if isinstance(given, str):
            check_size(backend, [given])
        else:
            check_rows(backend.context, len(given) - 1)
        prompt: Sized = backend.plain_prompt(given)
        backend.check_length(prompt, room=1 if self.request.max_tokens else 0)
        return prompt

    def start(self) -> None:
        request = read_body(CompletionBody, self.data)
        self.request = request
        self.model_name = resolve_model(request.model, self.appliance)
        with for_parameter("prompt"):
            prompts = list(map(self._prompt, request.prompt))
        self._prompt_texts = [each if isinstance(each, str) else self.model.detokenize(each) for each in request.prompt]
        request.check_metrics(self.model.backend, request.logprobs is not None)
        longest = self.model.backend.context if request.max_tokens in NO_LIMIT else request.max_tokens
        common = {"max_new_tokens": longest, "stop_tokens": request.stop, "logprobs": request.logprobs}
        for prompt in prompts:
            for number in range(request.n):
                options = request.options(
                    number, self.model.backend.sampling_defaults, **common, **request.search_options
                )
                reply = self.model.backend.reply(self.model, None, prompt, options, priority=Priority.LOW)
                self.choices.append(Choice(reply, Reader()))

    def _token_text(self, token: Token) -> str:
        """Returns a token's text. Part of a character is spelt in bytes as OpenAI does, so that such keys differ."""
        data = self.model.backend.token_bytes(token)
        try:
            return data.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)

    def _top_logprobs(self, score: TokenScore) -> dict[str, float]:
        """Returns the logprobs of the likeliest tokens, and of the chosen one."""
        logprobs = score.top | {score.token: score.logprob}
        return {self._token_text(token): logprob for token, logprob in logprobs.items()}

    def choice_json(self, index: int, delta: Delta, first: bool) -> dict[str, Any]:
        prompt = self._prompt_texts[index // self.request.n]
        scores = [score for _, score in delta.scores]
        logprobs = {
            "tokens": [self._token_text(score.token) for score in scores],
            "token_logprobs": [score.logprob for score in scores],
            "top_logprobs": list(map(self._top_logprobs, scores)),
            "text_offset": [len(prompt) + offset for offset, _ in delta.scores],
        }
        if self.request.metrics:
            logprobs["metrics"] = [score.metrics() for score in scores]
            logprobs["top_logits"] = [
                {self._token_text(token): logit for token, logit in score.logits.items()} for score in scores
            ]
        return {
            "index": index,
            "text": prompt + delta.text if first and self.request.echo else delta.text,
            "logprobs": None if self.request.logprobs is None else logprobs,
            "finish_reason": delta.finish_reason,
        }
