"""A typed function as a tool: its JSON Schema, and a call with checked arguments."""

import inspect
import json
import logging
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_type_hints

from nano.errors import InputError

logger = logging.getLogger(__name__)

_MALFORMED = ("missing", "extra_forbidden", "_type", "_parsing")
"""The endings of pydantic's error types for an argument that is missing, unknown or of the wrong type."""
_SECTION = re.compile(r"^(?:(Args|Arguments|Parameters)|Returns|Raises|Examples?):$|^(?=:(?:param|returns?)\b)", re.M)


def _read_docstring(docs: str) -> tuple[str, dict[str, str]]:
    """Returns the description, and each argument's own from an `Args:` section or `:param name:` lines."""
    description, *sections = _SECTION.split(docs)
    entries = re.findall(r"^:param (?:\S+ )?(\w+):(.*(?:\n[ \t]+.*)*)", docs, re.M)
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading:
            entries += re.findall(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", inspect.cleandoc(body), re.M)
    return description.strip(), {name: " ".join(text.split()) for name, text in entries}


def _arguments_model(name: str, function: Callable[..., Any], notes: Mapping[str, str]) -> Any:
    """Returns a pydantic model of the function's arguments. `notes` has their descriptions."""
    import pydantic

    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name == "self":
            raise InputError(f"{name} is a method. Leave out the decorator, and pass an object's: tools=[it.{name}].")
        if parameter.name not in hints or parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(f"The argument {parameter.name!r} of {name} needs a type hint, and must take a keyword.")
        # The name is an alias, since pydantic reserves field names such as `json` and `schema`.
        settings: dict[str, Any] = {"description": notes[parameter.name]} if parameter.name in notes else {}
        declared_type = hints[parameter.name]
        field = pydantic.Field(alias=parameter.name, **settings)
        hint: Any = Annotated[declared_type, field]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{len(fields)}"] = (hint, default)
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)


def _schema(model: Any) -> dict[str, Any]:
    """Returns the model's JSON Schema without pydantic's titles, which would cost tokens in every prompt."""
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    schema = model.model_json_schema(schema_generator=Untitled)
    return {key: schema[key] for key in ("type", "properties", "required", "$defs") if key in schema}


def _as_text(result: Any) -> str:
    from pydantic_core import to_jsonable_python

    if isinstance(result, str):
        return result
    plain = to_jsonable_python(result, fallback=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd))
    return json.dumps(plain, ensure_ascii=False)


class Tool:
    """A function that a model may call. A `repeatable` one may get the same arguments in a later round of a turn."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        docs: str | None = None,
        enabled: bool = True,
        repeatable: bool = False,
    ) -> None:
        from pydantic import PydanticUserError

        if not inspect.isroutine(function) or inspect.iscoroutinefunction(function):
            raise InputError(f"A tool must be a plain function or method, not {function!r}. Wrap it in a def.")
        if not isinstance(repeatable, bool):
            raise InputError(f"repeatable must be True or False, not {repeatable!r}.")
        self.function = function
        self.enabled = enabled
        self.repeatable = repeatable
        self.name = function.__name__ if name is None else name
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w.-]+", self.name):
            raise InputError(f"A tool's name is made of letters, digits, _, . and -, and {self.name!r} is not.")
        if not isinstance(docs, str | None):
            raise InputError(f"The docs of {self.name} must be text, not {type(docs).__name__}.")
        own, notes = _read_docstring(inspect.getdoc(function) or "")
        given, given_notes = _read_docstring(inspect.cleandoc(docs or ""))
        self.docs = given or own
        try:
            self._arguments = _arguments_model(self.name, function, notes | given_notes)
            parameters = _schema(self._arguments)
        except (NameError, PydanticUserError) as cause:
            reason = str(cause).split(". ")[0].splitlines()[0]
            raise InputError(f"The type hints of {self.name} must be types that JSON can hold: {reason}.") from None
        self.openai: dict[str, Any] = {
            "type": "function",
            "function": {"name": self.name, "description": self.docs, "parameters": parameters},
        }

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def normalized(self, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """Returns the arguments as the function would get them, defaults included, or None if they are not valid."""
        try:
            checked = self._arguments.model_validate_json(json.dumps(arguments))
        except Exception:  # a validator in its types can fail in any way, which `run` reports
            return None
        return self._keywords(checked)

    def _keywords(self, checked: Any) -> dict[str, Any]:
        return {field.alias: getattr(checked, key) for key, field in self._arguments.model_fields.items()}

    def is_malformed(self, arguments: Mapping[str, Any]) -> bool:
        """Whether an argument is unknown, missing or of the wrong type. A value that is not allowed does not count."""
        from pydantic import ValidationError

        try:
            self._arguments.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            return any(each["type"].endswith(_MALFORMED) for each in error.errors())
        except Exception:  # a validator in its types can fail in any way, which `run` reports
            return False
        return False

    def run(self, arguments: Mapping[str, Any]) -> str:
        """Calls the function. Returns its result as text for the model, or the error so that it can try again."""
        try:
            text = self._run(arguments)
        except Exception as error:  # a tool, or a validator in its types, can fail in any way
            logger.warning("The tool %s failed: %r", self.name, error)
            logger.debug("Its traceback:", exc_info=True)
            text = f"Error: {self.name} failed with {type(error).__name__}: {error}"
        return text.encode(errors="replace").decode()  # a result such as a file name need not be valid Unicode

    def _run(self, arguments: Mapping[str, Any]) -> str:
        from pydantic import ValidationError

        try:
            checked = self._arguments.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return f"Error: bad arguments for {self.name}. {'; '.join(problems)}."
        return _as_text(self.function(**self._keywords(checked)))
