"""Writes a pydantic model's JSON Schema, with the types of its dicts' keys, which pydantic leaves out."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_MAX_LISTED_KEYS = 1000
_DIGITS = "[1-9][0-9]{0,17}"


def _integer_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Describes integers written as keys. A bound that a pattern cannot state is left for pydantic to check."""
    low = keys["exclusiveMinimum"] + 1 if "exclusiveMinimum" in keys else keys.get("minimum")
    high = keys["exclusiveMaximum"] - 1 if "exclusiveMaximum" in keys else keys.get("maximum")
    if isinstance(low, int) and isinstance(high, int) and high - low < _MAX_LISTED_KEYS:
        return {"pattern": f"^({'|'.join(map(str, range(low, high + 1)))})$"}
    zero = "0|" if low is None or low <= 0 else ""
    sign = "-?" if low is None or low < 0 else ""
    return {"pattern": f"^({zero}{sign}{_DIGITS})$"}


class _WithKeyTypes(GenerateJsonSchema):
    """A schema generator that adds `propertyNames` to a dict whose keys are numbers or booleans."""

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if "$ref" in keys:
            keys = self.get_schema_from_definitions(keys["$ref"]) or {}
        kind = keys.get("type")
        if kind in ("integer", "number") and "enum" in keys:
            result["propertyNames"] = {"enum": [str(key) for key in keys["enum"]]}
        elif kind == "integer":
            result["propertyNames"] = _integer_keys(keys)
        elif kind == "number":
            result["propertyNames"] = {"pattern": rf"^-?(0|{_DIGITS})(\.[0-9]{{1,17}})?$"}
        elif kind == "boolean":
            result["propertyNames"] = {"enum": ["true", "false"]}
        return result


def model_schema(model: Any) -> Any:
    """Returns the model's schema. If the model overrides `model_json_schema`, its own is used unchanged."""
    if getattr(model.model_json_schema, "__func__", None) is vars(BaseModel)["model_json_schema"].__func__:
        return model.model_json_schema(schema_generator=_WithKeyTypes)
    return model.model_json_schema()
