"""The helpers that all routes share: JSON bodies, pictures inside them, and errors in the shape of OpenAI's."""

import base64
import binascii
import io
import json
import logging
import math
import re
from typing import Any, NoReturn

from PIL import Image
from starlette.exceptions import HTTPException
from starlette.responses import Response

from nano.errors import Busy, ContextError, InputError, NanoError, TooLarge
from nano.media.pictures import Picture
from nano.media.video.clip import UploadedVideo, Video
from nano.nesting import MAX_DEPTH, is_too_deep
from nano.server.request_memory import count_marks

logger = logging.getLogger(__name__)

MAX_MARKS = 500_000
"""The most commas and opening brackets in a request. Each may become an object 30 times the size of its text."""
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/ \t\r\n]*(?:=[ \t\r\n]*){0,2}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class HttpError(NanoError):
    """An error with its HTTP status. `code` and `param` are the fields of those names in OpenAI's errors."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content, allow_nan=False), status, headers, "application/json")


def as_http_error(error: BaseException) -> HttpError:
    """Returns what the client is told of an error. An unexpected one is logged, and its details are not sent."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, HTTPException):
        return HttpError(error.status_code, f"{error.detail}.")
    if isinstance(error, Busy):
        return HttpError(429, str(error), "rate_limit_exceeded")
    if isinstance(error, ContextError):
        return HttpError(400, str(error), "context_length_exceeded")
    if isinstance(error, TooLarge):
        return HttpError(413, str(error), "too_large_for_memory")
    if isinstance(error, InputError):
        return HttpError(400, str(error))
    if isinstance(error, NanoError):
        return HttpError(503, str(error))
    logger.error("A request failed.", exc_info=error)
    return HttpError(500, "The request failed in a way that it should not have. The server's log has the details.")


def error_body(error: HttpError) -> dict[str, Any]:
    usual = "invalid_request_error" if error.status < 500 else "server_error"
    kind = {401: "authentication_error", 429: "rate_limit_error"}.get(error.status, usual)
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def error_response(cause: BaseException) -> Response:
    error = as_http_error(cause)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(error.status)
    return json_response(error_body(error), error.status, headers)


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _finite_number(text: str) -> float:
    number = float(text)
    if math.isinf(number):  # such as 1e999
        _not_a_number(text[:100])
    return number


def _check_unicode(value: Any) -> None:
    """Raises UnicodeError if any text in a JSON value has a lone surrogate."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            raise UnicodeError


def parse_object(data: bytes | str) -> dict[str, Any]:
    """Parses a JSON object from the network. In the result all text is valid Unicode, and all numbers are finite."""
    if count_marks(data) > MAX_MARKS:
        raise InputError(f"The request has over {MAX_MARKS:,} commas and brackets.")
    try:
        value = json.loads(data, parse_constant=_not_a_number, parse_float=_finite_number)
        if not isinstance(value, dict):
            raise ValueError("it must be an object")
        if is_too_deep(value):
            raise RecursionError
        _check_unicode(value)
    except RecursionError:
        raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
    except UnicodeError:
        raise InputError("The request is not valid Unicode. Send it as UTF-8.") from None
    except ValueError as cause:
        raise InputError(f"The request is not valid JSON: {cause}.") from None
    return value


def _data_of(url: str, noun: str, media_type: str) -> bytes:
    """Returns the file in a data: URL. Others are refused, since a client must never open a file or a URL."""
    header = _DATA_URL.match(url)
    if not header:
        raise InputError(f"A {noun} must be sent as data:{media_type}/...;base64,... The server opens no URL or file.")
    try:
        if not _BASE64.fullmatch(url, header.end()):
            raise ValueError
        return binascii.a2b_base64(url[header.end() :])  # It skips the line breaks, and makes no further copy.
    except ValueError:
        raise InputError(f"The {noun}'s base64 is damaged.") from None


def picture_from_url(url: str) -> Picture:
    return Picture(_data_of(url, "picture", "image"))


def video_from_url(url: str) -> Video:
    return UploadedVideo(_data_of(url, "clip", "video"))


def picture_to_url(image: Image.Image, longest_side: int) -> str:
    """Returns the image as a JPEG in a data: URL, scaled down if it is larger than `longest_side`."""
    scale = longest_side / max(image.size)
    if scale < 1:
        size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
