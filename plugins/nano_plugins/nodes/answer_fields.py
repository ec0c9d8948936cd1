"""Lists the parts of a typed answer, and the values that each may take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from nano.arguments import as_list
from nano.chat.fields.layout import Field, enum_choices, fields_of, lay_out, value_text
from nano.decoding.schemas import as_json_schema

Kind = Literal["choices", "boolean", "enum", "number", "other"]


@dataclass(frozen=True)
class AnswerField:
    """One field of a schema, or the whole answer if `keys` is empty."""

    keys: tuple[str, ...]
    kind: Kind
    values: tuple[str, ...] = ()
    """The text of each value that it may take. It is empty when they cannot be listed."""

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def positive(self) -> str:
        """The value that counts as a detection: yes or true if that is one of two, and otherwise the first."""
        affirmative = [value for value in self.values if value.strip().lower() in ("yes", "true")]
        return affirmative[0] if affirmative and len(self.values) == 2 else self.values[0]

    @property
    def takes_threshold(self) -> bool:
        return self.kind in ("choices", "boolean") and len(self.values) > 1

    def value_in(self, data: Any) -> Any:
        """Returns this field of an answer's JSON value. Raises KeyError if the answer leaves it out."""
        for key in self.keys:
            if not isinstance(data, dict):
                raise KeyError(key)
            data = data[key]
        return data

    def probabilities_in(self, probabilities: Mapping[str, Any] | None) -> dict[str, float] | None:
        """Returns the probability of each of this field's values, if the answer has them."""
        found = (probabilities or {}).get(self.name) if self.keys else probabilities
        return dict(found) if found and self.values else None


def _answer_field(field: Field) -> AnswerField:
    if field.kind == "boolean":
        return AnswerField(field.path, "boolean", ("true", "false"))
    if field.kind == "enum":
        return AnswerField(field.path, "enum", tuple(map(value_text, enum_choices(field))))
    return AnswerField(field.path, "number" if field.kind in ("integer", "number") else "other")


def answer_fields(options: Mapping[str, Any]) -> list[AnswerField]:
    """Lists the fields of the answers that these generation options give. A list counts as one field."""
    choices = as_list(options.get("choices"))
    if choices:
        return [AnswerField((), "choices", tuple(choices))]
    layout = None if options.get("schema") is None else lay_out(as_json_schema(options["schema"]))
    return [AnswerField((), "other")] if layout is None else list(map(_answer_field, fields_of(layout)))
