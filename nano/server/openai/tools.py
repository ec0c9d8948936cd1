"""Describes a request's tools, and parses the calls in its replies. The server never runs a tool."""

import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from nano.chat.tools.calling.schemas import call_schema
from nano.prompt.calls import parse
from nano.server.openai.bodies import Body

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_CALL_PREFIX = re.compile(r'\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"arguments"\s*:\s*')


class Function(Body):
    """A function that the client offers to the model."""

    # Frigate puts an empty one beside `parameters`, where it means nothing.
    unsupported: ClassVar = {"required": ([],)}

    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    description: str = ""
    parameters: dict[str, Any] = _NO_PARAMETERS
    strict: bool = False

    @property
    def spec(self) -> dict[str, Any]:
        """The tool's description, in the form that chat templates take."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @property
    def call_schema(self) -> dict[str, Any]:
        """The JSON schema of a call to this function."""
        return call_schema(self.spec["function"])


class ToolBody(Body):
    ignored = ("cache_control",)
    unsupported: ClassVar = {"custom": ()}

    type: Literal["function"]
    function: Function


def _without_whitespace(text: str) -> str:
    return "".join(text.split())


class Reading(NamedTuple):
    """What a reply says so far. As the reply grows, so do the content, the list of calls and their arguments."""

    content: str
    calls: Sequence[tuple[str, str]] = ()
    """Each call's name, and its arguments as JSON."""


class Reader:
    """Splits a reply into content and tool calls. This base class finds no calls, for a request without tools."""

    def read(self, text: str, finish_reason: str | None) -> Reading:
        return Reading(text)


class ConstrainedReader(Reader):
    """Parses a reply that follows a `call_schema` or a response format. Arguments stream as they are written."""

    def __init__(self, functions: Sequence[Function], must_call: bool) -> None:
        self._names_by_prefix = {f'{{"name":"{each.name}","arguments":': each.name for each in functions}
        self._must_call = must_call

    def read(self, text: str, finish_reason: str | None) -> Reading:
        # Prefixes are compared without whitespace, because a remote server spaces its JSON as it likes.
        prefix = _CALL_PREFIX.match(text)
        if prefix:
            name = self._names_by_prefix.get(_without_whitespace(prefix[0]))
            if name:
                arguments = text[prefix.end() :]
                if finish_reason != "length":  # The last character may be the brace that closes the call.
                    arguments = arguments.rstrip()[:-1].rstrip()
                return Reading("", [(name, arguments)])
        elif not finish_reason and self._may_become_call(text):
            return Reading("")
        return Reading("" if self._must_call else text)

    def _may_become_call(self, text: str) -> bool:
        start = _without_whitespace(text)
        return any(prefix.startswith(start) for prefix in self._names_by_prefix)


class FreeReader(Reader):
    """Parses an unconstrained reply, whose calls may be in any form that chats understand. They come at its end."""

    def __init__(self, functions: Sequence[Function], parallel: bool) -> None:
        self._names = {function.name for function in functions}
        self._max_calls = None if parallel else 1
        self._specs = [function.spec for function in functions]
        self._shown_length = 0

    def read(self, text: str, finish_reason: str | None) -> Reading:
        if not finish_reason:
            # What has been shown is settled, so only its last line is parsed again.
            line_start = text.rfind("\n", 0, self._shown_length) + 1
            content = parse(text[line_start:], complete=False).text
            self._shown_length = max(self._shown_length, line_start + len(content))
            return Reading(text[: self._shown_length])
        content, calls = parse(text, specs=self._specs)
        if finish_reason != "stop" or not calls or any(call.problem or call.name not in self._names for call in calls):
            return Reading(text)
        made = [(call.name, json.dumps(call.arguments, ensure_ascii=False)) for call in calls[: self._max_calls]]
        return Reading(content, made)
