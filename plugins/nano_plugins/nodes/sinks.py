"""PrintStream, and the form in which every sink writes an event."""

import json
import os
from typing import Any

from nano import Plugin
from nano_vision.frame import Frame

_STDOUT = 1
REPLY_DETAILS = ("prompt", "data", "probabilities", "reasoning", "finish_reason")
"""The metadata that ChatQuery sends beside its final text."""


def _as_plain_value(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else repr(value)


def to_json(value: Any) -> bytes:
    """Returns a value as JSON. A pydantic model becomes its fields, and any other object its repr."""
    return json.dumps(value, default=_as_plain_value).encode()


def reply_details(metadata: dict[str, Any]) -> dict[str, Any]:
    return {key: metadata[key] for key in REPLY_DETAILS if key in metadata}


def forwarded_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns the metadata that a node must send along when it passes its input on unchanged."""
    return {key: metadata[key] for key in (*REPLY_DETAILS, "asked") if key in metadata}


def stamp_of(frame: Frame | None) -> dict[str, Any]:
    """Returns an event's `header` field, for a frame from ROS."""
    return {"header": frame.header.as_json()} if frame and frame.header else {}


def as_event(input: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns an answer as it is. Anything else becomes the `text` of an event that says where it came from."""
    if isinstance(input, dict):
        return input
    origin = {"source": metadata.get("source"), "time": metadata.get("timestamp")} | stamp_of(metadata.get("frame"))
    return origin | {"text": input} | reply_details(metadata)


class PrintStream(Plugin, delivery="lossless"):
    """Prints text as it is, and anything else as a line of JSON. A reader that stalls cannot block a stop."""

    def __init__(self) -> None:
        super().__init__(outputs=0)

    def process(self, input: Any, partial: bool = False, **metadata: Any) -> None:
        data = input.encode(errors="replace") if isinstance(input, str) else to_json(input)
        if not partial:
            data += b"\n"
        while data:  # It is unbuffered, since Python would wait at exit for a buffer that a stalled write has locked.
            written = os.write(_STDOUT, data)
            data = data[written:]
