"""Checked access to a checkpoint's JSON settings: config.json, and its image processor's."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

from nano.errors import ModelError

USE_HF = 'Run it with api="hf" (--api hf) instead.'

_LARGEST_SIZE = 2**31 - 1
_SMALLER_LIMITS = {
    **dict.fromkeys(("num_hidden_layers", "encoder_layers", "decoder_layers"), 1024),
    **dict.fromkeys(("n_layers", "num_layers", "num_decoder_layers"), 1024),
    **dict.fromkeys(("head_dim", "hidden_size", "d_model"), 1 << 17),
}
"""Merely reading a config takes time or memory in proportion to these. No real model comes near them."""


class Config:
    """A JSON object whose getters raise ModelError for a wrong value. They treat null as an absent key."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def get(self, key: str, default: Any = None) -> Any:
        value = self._values.get(key)
        return default if value is None else value

    def with_defaults(self, **defaults: Any) -> "Config":
        """Returns a copy with defaults for the keys that are absent. A null stays a null."""
        return Config({**defaults, **self._values})

    def section(self, key: str, defaults: Mapping[str, Any] | None = None) -> "Config":
        values = self.get(key, {})
        if not isinstance(values, Mapping):
            raise ModelError(f"config.json: {key} must be an object.")
        return Config({**(defaults or {}), **values})

    def size(self, key: str, default: int | None = None) -> int:
        value = self.get(key, default)
        if type(value) is not int or value < 1:
            raise ModelError(f"config.json: {key} must be a positive integer, not {value!r}.")
        limit = _SMALLER_LIMITS.get(key, _LARGEST_SIZE)
        if value > limit:
            raise ModelError(f"config.json: {key} can be at most {limit:,}, not {value}.")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value <= sys.float_info.max:
            raise ModelError(f"config.json: {key} must be a positive number, not {value!r}.")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.option(key, default, [True, False]))

    def numbers(self, key: str, count: int | None = None) -> list[float]:
        values = self.get(key)
        if not isinstance(values, list) or count not in (None, len(values)):
            raise ModelError(f"config.json: {key} must be a list of {count or 'some'} numbers, not {values!r}.")
        return [Config({key: value}).number(key) if value != 0 else 0 for value in values]

    def option(self, key: str, default: Any, implemented: Collection[Any]) -> Any:
        """Returns an option that changes the arithmetic, and refuses any value that is not implemented."""
        value = self.get(key, default)
        if value not in list(implemented):
            raise ModelError(f"The compiled engine does not implement {key}={value!r} (config.json). {USE_HF}")
        return value
