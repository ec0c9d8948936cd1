"""The body of a request to /v1/chat/completions."""

from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from nano.server.openai import other_servers
from nano.server.openai.bodies import NO_LIMIT, Body, GenerationBody, ParameterError
from nano.server.openai.messages import MessageBody
from nano.server.openai.tools import Function, ToolBody

MAX_PARTS = 8192
MAX_TEMPLATE_VARIABLES = 64
MAX_TOP_LOGPROBS = 40
"""The most `top_logprobs` for each token, summed over a request's replies. They take far more memory than the text."""

_Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Reasoning(Body):
    """The switch for thinking in the form of Ollama's and OpenRouter's clients."""

    unsupported: ClassVar = {"exclude": (False,), "max_tokens": ()}

    effort: _Effort | None = None
    enabled: bool | None = None


class JsonSchema(Body):
    ignored = ("name", "description", "strict")

    definition: dict[str, Any] = Field(default={"type": "object"}, alias="schema")


class ResponseFormat(Body):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    @classmethod
    def _translated(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Takes llama.cpp's form too, which has the schema beside the type."""
        if given.keys() == {"type", "schema"} and given["type"] in ("json_object", "json_schema"):
            return {"type": "json_schema", "json_schema": {"schema": given["schema"] or {"type": "object"}}}
        return given

    @model_validator(mode="after")
    def _check(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ParameterError("json_schema", "The type 'json_schema' must have this, and no other can.")
        return self

    @property
    def definition(self) -> dict[str, Any] | None:
        """The JSON schema that the reply must follow, or None for plain text."""
        return None if self.type == "text" else (self.json_schema or JsonSchema()).definition


class ToolChoiceBody(Body):
    unsupported: ClassVar = {"allowed_tools": (), "custom": ()}

    type: Literal["none", "auto", "required", "function"]
    function: Function | None = None


class PredictedText(Body):
    type: Literal["text"]
    text: str


class PredictionBody(Body):
    """OpenAI's predicted output: text that the reply is likely to repeat. It is the draft for speculation."""

    type: Literal["content"]
    content: list[PredictedText] = Field(max_length=MAX_PARTS)

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content)


class ChatBody(GenerationBody):
    """The parameters of a chat completion."""

    ignored = (
        "metadata",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "store",
        "user",
        *other_servers.IGNORED,
    )
    unsupported: ClassVar = {
        **other_servers.OFF_VALUES,
        **other_servers.CHAT_OFF_VALUES,
        "audio": (),
        "function_call": ("none",),
        "functions": ([],),
        "modalities": (["text"],),
        "moderation": (),
        "verbosity": ("medium",),
        "web_search_options": (),
    }

    messages: list[MessageBody] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    response_format: ResponseFormat = ResponseFormat(type="text")
    tools: list[ToolBody] = Field([], max_length=128)
    tool_choice: ToolChoiceBody = ToolChoiceBody(type="auto")
    parallel_tool_calls: bool = True
    prediction: PredictionBody | None = None
    reasoning_effort: _Effort | None = None
    reasoning: Reasoning = Reasoning()
    think: bool | Literal["low", "medium", "high"] | None = None
    """Ollama's switch for thinking."""
    chat_template_kwargs: dict[str, Any] = Field({}, max_length=MAX_TEMPLATE_VARIABLES)

    @field_validator("messages", mode="before")
    @classmethod
    def _check_part_count(cls, messages: Any) -> Any:
        """Limits the messages, parts and calls before they become objects, as a large body can hold a million."""
        given = messages if isinstance(messages, list) else []
        count = len(given)
        for message in given:
            if isinstance(message, dict):
                count += sum(len(value) for value in message.values() if isinstance(value, list))
        if count > MAX_PARTS:
            raise ValueError(f"The messages, their parts and their calls may number {MAX_PARTS} in all.")
        return messages

    @field_validator("max_tokens", mode="before")
    @classmethod
    def _no_limit(cls, tokens: Any) -> Any:
        return None if tokens in NO_LIMIT else tokens

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _as_object(cls, choice: Any) -> Any:
        return {"type": choice} if isinstance(choice, str) else choice

    @property
    def thinking(self) -> bool | None:
        """Whether the request turns thinking on or off. `enable_thinking` wins, and then `reasoning_effort`."""
        in_template = self.chat_template_kwargs.get("enable_thinking")
        for switch in (in_template, self.reasoning_effort, self.reasoning.effort, self.reasoning.enabled, self.think):
            if switch is not None:
                return switch not in (False, "none")
        return None

    @property
    def functions(self) -> list[Function]:
        """The functions that the model is told about."""
        return [] if self.tool_choice.type == "none" else [tool.function for tool in self.tools]

    @property
    def required_functions(self) -> list[Function]:
        """The functions of which the reply must call one. The list is empty if no call is required."""
        named = self.tool_choice.function
        if self.tool_choice.type == "function" and named:
            return [function for function in self.functions if function.name == named.name]
        return self.functions if self.tool_choice.type == "required" else []

    @model_validator(mode="after")
    def _check(self) -> "ChatBody":
        if self.max_tokens and self.max_completion_tokens not in (None, self.max_tokens):
            raise ParameterError("max_tokens", "It differs from max_completion_tokens. Give only one of them.")
        if not isinstance(self.chat_template_kwargs.get("enable_thinking"), bool | None):
            raise ParameterError("chat_template_kwargs.enable_thinking", "It must be true or false.")
        if self.top_logprobs and not self.logprobs:
            raise ParameterError("top_logprobs", "It needs logprobs to be true.")
        if self.n * self.top_logprobs > MAX_TOP_LOGPROBS:
            raise ParameterError("top_logprobs", f"Multiplied by n, it must be at most {MAX_TOP_LOGPROBS}.")
        if len({tool.function.name for tool in self.tools}) < len(self.tools):
            raise ParameterError("tools", "Two of them have the same name.")
        if self.tool_choice.type in ("required", "function") and not self.required_functions:
            raise ParameterError("tool_choice", "It needs a function that is among the tools.")
        if self.stop and (self.required_functions or self.response_format.type != "text"):
            raise ParameterError("stop", "It would cut the JSON short, which ends by itself. Leave it out.")
        return self
