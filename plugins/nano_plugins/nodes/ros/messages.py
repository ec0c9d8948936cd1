"""Fills a ROS message's fields. rclpy does not check them, and ends the process over a value of the wrong type."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from nano.errors import InputError, unknown
from nano_vision.frame import Header
from nano_vision.ros.node import message_type

_FLOATS = {"float": "float32", "double": "float64"}


def _plain_text(text: str) -> str:
    if "\0" in text:  # ROS would cut the text short there.
        raise ValueError("ROS cannot carry a NUL character")
    return text.encode(errors="replace").decode()


def _python_type(kind: str) -> tuple[type, Any] | None:
    """Returns a field's Python type, both bare and with ROS's bounds, or None for arrays and the like."""
    if kind == "boolean":
        return bool, bool
    if kind in _FLOATS:
        most = float(np.finfo(_FLOATS[kind]).max)
        return float, Annotated[float, Field(ge=-most, le=most, allow_inf_nan=False)]
    if re.fullmatch(r"u?int\d+", kind):
        return int, Annotated[int, Field(ge=np.iinfo(kind).min, le=np.iinfo(kind).max)]
    string = re.fullmatch(r"string(?:<(\d+)>)?", kind)
    if string:
        longest = int(string[1]) if string[1] else None
        return str, Annotated[str, Field(max_length=longest), AfterValidator(_plain_text)]
    return None


def _scalars(message: Any, prefix: str = "") -> Iterator[tuple[str, tuple[type, Any]]]:
    """Yields the dotted path and the types of each number, text and boolean in a message."""
    for name, kind in message.get_fields_and_field_types().items():
        member = getattr(message, name)
        types = _python_type(kind)
        if hasattr(member, "get_fields_and_field_types"):
            yield from _scalars(member, f"{prefix}{name}.")
        elif types:
            yield prefix + name, types


class MessageForm:
    """A message type, and the dotted paths of the fields that are to be filled."""

    def __init__(self, name: str, paths: Iterable[str]) -> None:
        self.name = name
        self.kind = message_type(name)
        scalars = dict(_scalars(self.kind()))
        self.types: dict[str, type] = {}
        self._checks: dict[str, TypeAdapter[Any]] = {}
        for path in paths:
            if path not in scalars:
                raise unknown(f"number, text or boolean field of {name}", path, scalars)
            bare, bounded = scalars[path]
            self.types[path] = bare
            self._checks[path] = TypeAdapter(bounded)

    def checked(self, path: str, value: Any) -> Any:
        try:
            return self._checks[path].validate_python(value)
        except ValidationError as cause:
            raise InputError(f"{path} of {self.name} cannot be {value!r:.60}: {cause.errors()[0]['msg']}.") from None

    def fill(self, values: Mapping[str, Any], header: Header) -> Any:
        message = self.kind()
        if message.get_fields_and_field_types().get("header") == "std_msgs/Header":
            message.header.stamp.sec, message.header.stamp.nanosec, message.header.frame_id = header
        for path, value in values.items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, message), name, self.checked(path, value))
        return message
