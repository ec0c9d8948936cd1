"""Nodes by which results leave a graph."""

import json
import os
from typing import Any

from nano import Plugin
from nano_vision.frame import Frame


def to_json(value: Any) -> bytes:
    return json.dumps(
        value, default=lambda other: other.model_dump(mode="json") if hasattr(other, "model_dump") else repr(other)
    ).encode()


def reply_details(metadata: dict[str, Any]) -> dict[str, Any]:
    """What ChatQuery sends beside its final text."""
    keys = ("prompt", "data", "probabilities", "reasoning", "finish_reason")
    return {key: metadata[key] for key in keys if key in metadata}


def stamp_of(frame: Frame | None) -> dict[str, Any]:
    return {"header": frame.header.as_json()} if frame and frame.header else {}


def as_event(input: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    if isinstance(input, dict):
        return input
    origin = {"source": metadata.get("source"), "time": metadata.get("timestamp")} | stamp_of(metadata.get("frame"))
    return origin | {"text": input} | reply_details(metadata)


class PrintStream(Plugin):
    """Prints text as it is, and anything else as a line of JSON. A reader that stalls cannot block a stop."""

    def __init__(self) -> None:
        super().__init__(outputs=0)

    def process(self, input: Any, partial: bool = False, **metadata: Any) -> None:
        data = (input.encode(errors="replace") if isinstance(input, str) else to_json(input)) + (
            b"" if partial else b"\n"
        )
        while data:  # unbuffered, since Python would wait at exit for a buffer that a stalled write has locked
            data = data[os.write(1, data) :]
