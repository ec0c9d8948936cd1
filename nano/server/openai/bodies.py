"""Parses request bodies into typed objects. Any mistake in one becomes a 400 that names the parameter."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from nano.backends.protocol import Backend
from nano.decoding.options import Options
from nano.decoding.search.plan import MAX_CANDIDATES, SEARCH_OPTIONS
from nano.errors import InputError, unknown
from nano.server.http import HttpError, as_http_error, parse_object
from nano.server.openai import other_servers

NO_LIMIT = (-1, -2)
"""The values of `max_tokens` with which llama.cpp's and Ollama's clients ask for a reply of any length."""
MAX_REPLIES = 16
"""The most replies that one request may ask for."""


class ParameterError(ValueError):
    """A validator's error about one key of an object. pydantic adds the path to the object."""

    def __init__(self, key: str, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.code = code


def unsupported_error(key: str, accepted: tuple[Any, ...] = ()) -> ParameterError:
    """Returns the error for a parameter that is not implemented, though it may have one of the `accepted` values."""
    advice = f"Leave it out, or set it to {json.dumps(accepted[0])}." if accepted else "Leave it out."
    advice = other_servers.ALTERNATIVES.get(key, advice)
    return ParameterError(key, f"This is not supported. {advice}", "unsupported_parameter")


def _whole(value: Any) -> Any:
    """Returns 40.0 as 40. Clients such as Home Assistant keep every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


class Body(BaseModel):
    """A JSON object in a request. Unknown keys are refused, and null counts as left out."""

    model_config = ConfigDict(strict=True, frozen=True)

    ignored: ClassVar[tuple[str, ...]] = ()
    """The keys that are accepted and not read, because they cannot affect the result."""
    unsupported: ClassVar[dict[str, tuple[Any, ...]]] = {}
    """The keys that are not implemented, each with the values that are accepted because they turn it off."""

    @classmethod
    def _translated(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Returns the keys and values in nano's own terms, where other servers have others."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("It must be an object.")
        given = cls._translated({key: _whole(value) for key, value in given.items() if value is not None})
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key, value in given.items():
            if key in cls.unsupported:
                if value not in cls.unsupported[key]:
                    raise unsupported_error(key, cls.unsupported[key])
            elif key not in known and key not in cls.ignored:
                raise ParameterError(key[:100], str(unknown("parameter", key[:100], known)), "unknown_parameter")
        return given


B = TypeVar("B", bound=BaseModel)


def read_body(body_class: type[B], data: bytes) -> B:
    """Parses and validates a JSON body."""
    return check_body(body_class, parse_object(data))


def check_body(body_class: type[B], values: dict[str, Any]) -> B:
    """Validates a body's values. The first mistake in them raises an HttpError that names the parameter."""
    try:
        return body_class.model_validate(values)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
    path = list(first["loc"])
    cause = first.get("ctx", {}).get("error")
    code = "missing_required_parameter" if first["type"] == "missing" else None
    if isinstance(cause, ParameterError):
        path.append(cause.key)
        code = cause.code
    param = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    raise HttpError(400, f"{param}: {cause or first['msg'] + '.'}", code, param)


@contextmanager
def for_parameter(param: str) -> Iterator[None]:
    """Turns an InputError into a refusal that names `param`, since lower layers know nothing of requests."""
    try:
        yield
    except InputError as error:
        refusal = as_http_error(error)
        raise HttpError(refusal.status, str(error), refusal.code, param) from None


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Stop = Annotated[str, Field(min_length=1, max_length=256)]


class StreamOptions(Body):
    ignored = ("include_obfuscation", "continuous_usage_stats")

    include_usage: bool = False


class GenerationBody(Body):
    """The parameters that chats and completions share, with OpenAI's defaults."""

    model: str | None = None
    n: int = Field(1, ge=1, le=MAX_REPLIES)
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    seed: int | None = None
    stop: Annotated[list[_Stop], Field(max_length=16), OneOrMore] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    # OpenAI lacks these, but most other servers have them.
    top_k: int = Field(0, ge=0)
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float = Field(1, ge=0.01, le=100)

    # These are nano's own.
    speculate: bool = True
    metrics: bool = False
    search: str | None = None
    score: str | None = None
    aggregation: str | None = None
    candidates: int | None = Field(None, ge=1, le=MAX_CANDIDATES)
    finalists: int | None = Field(None, ge=1)
    block_tokens: int | None = Field(None, ge=1)
    mh_steps: int | None = Field(None, ge=1, le=100)

    @classmethod
    def _translated(cls, given: dict[str, Any]) -> dict[str, Any]:
        ollama_options = given.pop("options", {})
        if not isinstance(ollama_options, dict):
            raise ParameterError("options", "It must be an object.")
        values: dict[str, Any] = {}
        for key, value in (*given.items(), *ollama_options.items()):
            name = other_servers.SYNONYMS.get(key, key)
            if value is None or value in other_servers.UNSET_VALUES.get(name, ()):
                continue
            if values.setdefault(name, _whole(value)) != value:
                raise ParameterError(key, f"The request has another value for {name}. Give only one.")
        for key, all_tokens in other_servers.PENALTY_SCOPE.items():
            if values.pop(key, all_tokens) != all_tokens and values.get("repetition_penalty", 1) != 1:
                raise unsupported_error(key, (all_tokens,))
        return values

    @field_validator("top_k", mode="before")
    @classmethod
    def _all_tokens(cls, top_k: Any) -> Any:
        return 0 if top_k == -1 else top_k

    def options(self, number: int, sampling_defaults: Mapping[str, float], **others: Any) -> Options:
        """Returns the options for one of the `n` replies. Each has a seed of its own, which no request can give.

        Unless it is greedy or a search, the checkpoint's `sampling_defaults` stand in for values that were left out.
        """
        names = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty")
        values = {name: getattr(self, name) for name in (*names, "repetition_penalty", "speculate", *SEARCH_OPTIONS)}
        is_search = others.get("search", self.search)
        if self.temperature and not is_search:
            values |= {name: value for name, value in sampling_defaults.items() if name not in self.model_fields_set}
        seed = None if self.seed is None else self.seed % 2**64 + (number << 64)
        with for_parameter("search"):  # Every other option has been checked already.
            return Options(**(values | others), do_sample=True, seed=seed)

    def check_metrics(self, backend: Backend[Any], has_logprobs: bool) -> None:
        """Refuses `metrics` if the request has no logprobs, or the backend has no logits."""
        if self.metrics:
            with for_parameter("metrics"):
                if not has_logprobs:
                    raise InputError("metrics come with each token's logprobs. Ask for those too.")
                backend.logits.require("A metric other than logprobs")
