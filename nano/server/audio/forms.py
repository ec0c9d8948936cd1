"""Parses an upload in multipart/form-data. It stays in memory, and its file's name is never used."""

import logging
import math
from typing import Any, BinaryIO, cast

from nano.errors import InputError
from nano.server.http import HttpError

MAX_PARTS = 256
MAX_FIELD_BYTES = 16_384


class _Form:
    """Collects the parts that the parser finds. The values of a name that ends in `[]` make a list."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.file: BinaryIO | None = None
        self.is_complete = False
        self._parts = 0

    def add_field(self, field: Any) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise InputError(f"The form has over {MAX_PARTS} parts.")
        name = (field.field_name or b"")[:100].decode(errors="replace")
        data = field.value or b""
        if name == "file":
            raise HttpError(400, "file: Upload the sound itself. The server opens no URL or path.", param=name)
        if len(data) > MAX_FIELD_BYTES:
            raise HttpError(400, f"{name}: It is over {MAX_FIELD_BYTES:,} bytes. Shorten it.", param=name)
        try:
            text = data.decode()
        except UnicodeError:
            raise HttpError(400, f"{name}: It is not valid Unicode. Send it as UTF-8.", param=name) from None
        if text:  # A form has no null, so clients send what they do not set as empty.
            self._set(name, text)

    def _set(self, name: str, text: str) -> None:
        key, bracket, _ = name.partition("[")
        earlier = self.values.setdefault(key, [] if bracket else text)
        if isinstance(earlier, list):
            earlier.append(text)
        elif bracket or earlier != text:
            self.values[key] = [earlier, text]

    def add_file(self, upload: Any) -> None:
        if upload.field_name != b"file" or self.file:
            raise HttpError(400, "file: Upload exactly one file, in the part of that name.", param="file")
        self.file = cast(BinaryIO, upload.file_object)
        self.file.seek(0)

    def end(self) -> None:
        self.is_complete = True


def read_form(content_type: str, data: bytes) -> tuple[dict[str, Any], BinaryIO]:
    """Returns a form's text values by name, and the file in its part `file`."""
    from python_multipart.exceptions import FormParserError
    from python_multipart.multipart import FormParser, parse_options_header

    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # The client is told of its mistakes.
    kind, parameters = parse_options_header(content_type)
    boundary = parameters.get(b"boundary")
    if kind.lower() != b"multipart/form-data" or not boundary:
        raise InputError("The request must be multipart/form-data, with the sound in a part called file.")
    form = _Form()
    in_memory = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        FormParser("multipart/form-data", form.add_field, form.add_file, form.end, boundary, config=in_memory).write(
            data
        )
    except FormParserError as cause:
        raise InputError(f"The request is not valid multipart/form-data: {cause}.") from None
    if not form.is_complete:
        raise InputError("The form ends before its last boundary. The upload may have been cut off.")
    if form.file is None:
        raise HttpError(400, "file: Field required.", "missing_required_parameter", "file")
    return form.values, form.file
