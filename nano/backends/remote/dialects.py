"""How servers differ beyond OpenAI's API. Most ignore a parameter that they do not know, so none is sent on a guess."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Dialect:
    """The extensions and quirks of one kind of server. The defaults describe OpenAI's own API."""

    names: Mapping[str, str] = field(default_factory=dict)
    """The server's parameter for each of our options that OpenAI's API lacks."""
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """Values to send unless an option replaces them, since the server's defaults would change the sampling."""
    takes_tools: bool = True
    schema_as_text: bool = False
    """Whether a schema is sent as a string, in a response_format of type json_object."""
    completion_schema: str | None = None
    """The parameter for a schema in /completions, if that ignores response_format."""
    takes_template_kwargs: bool = False
    """Whether the server takes `chat_template_kwargs`, and `reasoning_content` in an assistant's message."""
    thinks_before_typed: bool = True
    """Whether a typed answer is preceded by thinking unless the request turns that off."""


_SAMPLING = {name: name for name in ("top_k", "min_p", "repetition_penalty")}
_WITH_MINIMUM = _SAMPLING | {"min_new_tokens": "min_tokens"}

DIALECTS = {
    "llamacpp": Dialect(
        _SAMPLING | {"repetition_penalty": "repeat_penalty"},
        {"top_k": 0, "min_p": 0, "repeat_penalty": 1},
        completion_schema="json_schema",
        takes_template_kwargs=True,
    ),
    "MLC-LLM": Dialect(takes_tools=False, schema_as_text=True),
    "nano": Dialect(_SAMPLING, takes_template_kwargs=True, thinks_before_typed=False),
    "tensorrt-edgellm": Dialect({"top_k": "top_k"}),
    "tensorrt_llm": Dialect(_WITH_MINIMUM, takes_template_kwargs=True),
    "vllm": Dialect(_WITH_MINIMUM, {"top_k": -1, "min_p": 0, "repetition_penalty": 1}, takes_template_kwargs=True),
}
"""The dialect for each `owned_by` that a server gives its models."""
