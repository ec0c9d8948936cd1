"""Wyoming's events as bytes, with no I/O.

An event is a line of JSON, then `data_length` bytes of JSON that add to the line's `data`, then `payload_length` bytes.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from nano.errors import InputError
from nano.server.http import parse_object

MAX_JSON_BYTES = 65_536
"""The limit of an event's line, and that of its further data."""
MAX_PAYLOAD_BYTES = 2_000_000


@dataclass(frozen=True)
class Event:
    """One message of the Wyoming protocol."""

    type: str
    data: dict[str, Any] = field(default_factory=dict)
    payload: bytes = b""

    def encode(self) -> bytes:
        """Returns the event's bytes. The data follows the line, since clients limit a line's length."""
        data = json.dumps(self.data).encode() if self.data else b""
        lengths = {"data_length": len(data), "payload_length": len(self.payload)}
        header = {"type": self.type} | {name: length for name, length in lengths.items() if length}
        return b"".join([json.dumps(header).encode(), b"\n", data, self.payload])


@dataclass(frozen=True)
class _Header:
    type: str
    data: dict[str, Any]
    data_length: int
    payload_length: int


def _read_length(line: dict[str, Any], name: str, most: int) -> int:
    length = line.get(name)
    if length is None:
        return 0
    if type(length) is not int or not 0 <= length <= most:
        raise InputError(f"An event's {name} must be a whole number from 0 to {most:,}.")
    return length


def _read_header(data: bytes) -> _Header:
    line = parse_object(data)
    kind = line.get("type")
    if not isinstance(kind, str):
        raise InputError("An event's line must have a type, which is text.")
    if not isinstance(line.get("data"), dict | None):
        raise InputError("An event's data must be an object.")
    data_length = _read_length(line, "data_length", MAX_JSON_BYTES)
    return _Header(kind, line.get("data") or {}, data_length, _read_length(line, "payload_length", MAX_PAYLOAD_BYTES))


class EventParser:
    """Cuts a stream of bytes into events.

    It never skips what it cannot read. A web page can post to any port, and could otherwise put events in the body.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0
        """How much of the buffer is known to have no line break."""
        self._header: _Header | None = None

    @property
    def buffered(self) -> int:
        """The bytes that have been fed and have not been parsed."""
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def _take(self, length: int) -> bytes:
        taken = bytes(self._buffer[:length])
        del self._buffer[:length]
        return taken

    def _next_header(self) -> _Header | None:
        if self._buffer and not self._buffer.startswith(b"{"):
            raise InputError("This port speaks Wyoming, in which each event starts with a line of JSON.")
        end = self._buffer.find(b"\n", self._searched, MAX_JSON_BYTES + 1)
        if end >= 0:
            self._searched = 0
            return _read_header(self._take(end + 1))
        if len(self._buffer) > MAX_JSON_BYTES:
            raise InputError(f"An event's line is over {MAX_JSON_BYTES:,} bytes.")
        self._searched = len(self._buffer)
        return None

    def next_event(self) -> Event | None:
        """Returns the next event, or None if more must be fed. After an InputError the stream is of no more use."""
        header = self._header = self._header or self._next_header()
        if header is None or len(self._buffer) < header.data_length + header.payload_length:
            return None
        self._header = None
        more_data = parse_object(self._take(header.data_length)) if header.data_length else {}
        return Event(header.type, header.data | more_data, self._take(header.payload_length))
