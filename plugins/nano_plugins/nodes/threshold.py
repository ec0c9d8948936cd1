"""Decides a typed answer by a threshold on its probability, instead of by the likeliest value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from nano.arguments import check_number
from nano.chat.fields.layout import value_text
from nano.errors import InputError, NanoError
from nano_plugins.nodes.answer_fields import AnswerField, answer_fields


@dataclass(frozen=True)
class Threshold:
    """The least probability at which each of `fields` gets its positive value."""

    probability: float
    fields: tuple[AnswerField, ...]

    @staticmethod
    def parse(probability: float | None, options: Mapping[str, Any], is_remote: bool = False) -> "Threshold | None":
        """Refuses a threshold that cannot apply to the answers that these generation options give."""
        if probability is None:
            return None
        check_number("threshold", probability, "probability from 0 to 1", lambda value: 0 <= value <= 1)
        if is_remote:
            raise InputError("A threshold needs probabilities, and a remote model gives none. Leave out the threshold.")
        fields = tuple(field for field in answer_fields(options) if field.takes_threshold)
        if not fields:
            raise InputError(
                "A threshold needs two or more choices, or a schema with a boolean field that is not in a list. "
                "Give one of those, or leave out the threshold."
            )
        return Threshold(probability, fields)

    def _decide(self, field: AnswerField, probabilities: Mapping[str, Any] | None) -> str:
        """Returns the positive value if it is likely enough, and otherwise the likeliest of the others."""
        shares = field.probabilities_in(probabilities)
        if shares is None:
            raise NanoError(f"The model gave no probability for {field.name or 'its answer'}, as a threshold needs.")
        if shares[field.positive] >= self.probability:
            return field.positive
        return max((value for value in field.values if value != field.positive), key=lambda value: shares[value])

    def apply(self, text: str, data: Any, probabilities: Mapping[str, Any] | None) -> tuple[str, Any]:
        """Returns the text and data of a complete answer, as the threshold decides them."""
        if self.fields[0].kind == "choices":
            choice = self._decide(self.fields[0], probabilities)
            return choice, choice
        document = json.loads(text)
        for field in self.fields:
            try:
                value = field.value_in(document)
            except KeyError:  # The field is optional, and the model left it out.
                continue
            if self._decide(field, probabilities) != value_text(value):
                document = _replaced(document, field.keys, not value)
                text = json.dumps(document, ensure_ascii=False)
        return text, type(data).model_validate_json(text) if isinstance(data, BaseModel) else document


def _replaced(document: Any, keys: tuple[str, ...], value: bool) -> Any:
    if not keys:
        return value
    return document | {keys[0]: _replaced(document[keys[0]], keys[1:], value)}
