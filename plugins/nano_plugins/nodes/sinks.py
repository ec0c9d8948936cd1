"""PrintStream, and the form in which every sink writes an event."""

import json
import select
from functools import partial
from typing import Any

from nano import Plugin
from nano.cli.log_writer import write_all
from nano.errors import InputError
from nano_plugins.nodes.outbox import Outbox, Parcel
from nano_vision.frame import Frame
from nano_vision.snapshots import snapshot_of

_STDOUT = 1
_WRITE_SECONDS = 0.25
_STALLED_SECONDS = 5
PICTURE_SIDE = 1280
"""The longest side of a picture that is sent with an event."""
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


def picture_of(node: Plugin, metadata: dict[str, Any]) -> bytes:
    """Returns the frame that came with an event as a JPEG, or no bytes if there is none or it is no picture."""
    frame = metadata.get("frame")
    try:
        return snapshot_of(frame, PICTURE_SIDE) if isinstance(frame, Frame) else b""
    except (TypeError, ValueError, OSError) as cause:  # The event must still go.
        node.report_problem(InputError(f"An event goes without its picture, which cannot be made a JPEG: {cause}."))
        return b""


def queue_as_json(node: Plugin, outbox: Outbox, input: Any, metadata: dict[str, Any], picture: bytes = b"") -> None:
    """Puts an input into a sink's queue, as an event in JSON."""
    try:
        payload = to_json(as_event(input, metadata))
    except (TypeError, ValueError, RecursionError) as cause:  # To raise would restart the node, and empty its queue.
        node.report_drop("not JSON")
        node.report_problem(InputError(f"An event cannot be written as JSON: {cause}."))
    else:
        outbox.put(Parcel(payload, len(payload), metadata.get("live") is True, picture=picture))


class PrintStream(Plugin, delivery="lossless"):
    """Prints text as it is, and anything else as a line of JSON. While its reader stalls, the output is queued."""

    def __init__(self) -> None:
        super().__init__(outputs=0)
        self._outbox: Outbox | None = None
        self._write_error: OSError | None = None

    def largest_frame_side(self) -> int:
        return 0

    def open(self) -> None:
        self._outbox = Outbox(self, "stdout", is_lossless=True)
        self._outbox.start(partial(self._write, self._outbox))

    def close(self) -> None:
        outbox, self._outbox = self._outbox, None
        if outbox is not None:
            outbox.close()
        self._raise_write_error()

    def process(self, input: Any, partial: bool = False, **metadata: Any) -> None:
        data = input.encode(errors="replace") if isinstance(input, str) else to_json(input)
        if not partial:
            data += b"\n"
        if self._outbox is None:  # It was called without being started.
            write_all(_STDOUT, data)
            return
        is_behind = len(self._outbox) > 0
        self._outbox.put(Parcel(data, len(data), metadata.get("live") is True))
        if not is_behind:  # Waiting keeps the order with the program's other output, and shows an error at once.
            self._outbox.wait_until_empty(_WRITE_SECONDS)
        self._raise_write_error()

    def _raise_write_error(self) -> None:
        error, self._write_error = self._write_error, None
        if error:
            raise error

    def _write(self, outbox: Outbox, parcel: Parcel) -> None:
        try:
            for start in range(0, parcel.size, select.PIPE_BUF):  # A pipe that is writable takes so much at once.
                while not select.select([], [_STDOUT], [], _STALLED_SECONDS)[1] and not outbox.closed.is_set():
                    outbox.stalled("Nothing is reading stdout.")
                if outbox.closed.is_set():
                    return
                write_all(_STDOUT, parcel.payload[start : start + select.PIPE_BUF])
        except OSError as error:
            self._write_error = error
        outbox.working()
        outbox.delivered(parcel)
