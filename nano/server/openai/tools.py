"""The tools of a request: the schemas that keep a reply to a call, and the reading of calls. None is ever run."""

import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from nano.chat.tools.calling.schemas import call_schema
from nano.prompt.calls import parse
from nano.server.openai.bodies import Body

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_HEAD = re.compile(r'\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"arguments"\s*:\s*')


class Function(Body):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    description: str = ""
    parameters: dict[str, Any] = _NO_PARAMETERS
    strict: bool = False

    @property
    def spec(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @property
    def call_schema(self) -> dict[str, Any]:
        return call_schema(self.spec["function"])


class Tool(Body):
    neutral: ClassVar = {"custom": ()}

    type: Literal["function"]
    function: Function


def _squeezed(text: str) -> str:
    return "".join(text.split())


class Reading(NamedTuple):
    """What a reply says so far. As the reply grows, so do the content, the list of calls and their arguments."""

    content: str
    calls: Sequence[tuple[str, str]] = ()
    """A name, and the arguments as JSON."""


class Reader:
    """For a reply that cannot make calls."""

    def read(self, text: str, finish_reason: str | None) -> Reading:
        return Reading(text)


class ConstrainedReader(Reader):
    """For a reply that follows a `call_schema`, or else a response format. Its arguments come as they are written."""

    def __init__(self, functions: Sequence[Function], must_call: bool) -> None:
        self._heads = {f'{{"name":"{each.name}","arguments":': each.name for each in functions}
        self._must_call = must_call

    def read(self, text: str, finish_reason: str | None) -> Reading:
        """A remote server spaces its JSON as it likes."""
        found = _HEAD.match(text)
        if found and (name := self._heads.get(_squeezed(found[0]))):
            arguments = text[found.end() :]
            # The last character may be the brace that closes the call.
            return Reading("", [(name, arguments if finish_reason == "length" else arguments.rstrip()[:-1].rstrip())])
        undecided = not finish_reason and not found and any(head.startswith(_squeezed(text)) for head in self._heads)
        return Reading("" if undecided or self._must_call else text)


class FreeReader(Reader):
    """For a reply that may make calls in any way that chats understand. They come at the end, once they are whole."""

    def __init__(self, functions: Sequence[Function], parallel: bool) -> None:
        self._names, self._most = {function.name for function in functions}, None if parallel else 1
        self._specs = [function.spec for function in functions]
        self._shown = 0

    def read(self, text: str, finish_reason: str | None) -> Reading:
        if not finish_reason:
            line = text.rfind("\n", 0, self._shown) + 1  # what has been shown is settled, and need not be read again
            self._shown = max(self._shown, line + len(parse(text[line:], complete=False).text))
            return Reading(text[: self._shown])
        words, calls = parse(text, specs=self._specs)
        if finish_reason != "stop" or not calls or any(call.problem or call.name not in self._names for call in calls):
            return Reading(text)
        made = [(call.name, json.dumps(call.arguments, ensure_ascii=False)) for call in calls[: self._most]]
        return Reading(words, made)
