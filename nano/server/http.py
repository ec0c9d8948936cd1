"""The helpers that all routes share: JSON bodies, pictures inside them, and errors in the shape of OpenAI's."""

import base64
import io
import json
import logging
import re
from typing import Any, NoReturn

from PIL import Image
from starlette.exceptions import HTTPException
from starlette.responses import Response

from nano.errors import Busy, ContextError, InputError, NanoError
from nano.media.pictures import Picture
from nano.nesting import MAX_DEPTH, is_too_deep

logger = logging.getLogger(__name__)

SMALL_BODY = 4096
"""The most bytes in a request that does not count as large."""
MAX_MARKS = 500_000
"""The most commas and opening brackets in a request. Each may become an object 30 times the size of its text."""
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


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


def check_room(size: int, held: int, most_held: int) -> None:
    """Refuses a large request while more than `most_held` bytes of requests are in memory.

    Small requests always pass, so that large ones cannot shut them out.
    """
    if size > SMALL_BODY and held > most_held:
        raise Busy("Too many large requests are under way. Try again when some have finished.")


def parse_object(data: bytes | str) -> dict[str, Any]:
    """Parses a JSON object from the network. In the result all text is valid Unicode, and all numbers are finite."""
    marks = sum(map(data.count, ",[{")) if isinstance(data, str) else sum(map(data.count, b",[{"))
    if marks > MAX_MARKS:
        raise InputError(f"The request has over {MAX_MARKS:,} commas and brackets.")
    try:
        value = json.loads(data, parse_constant=_not_a_number)
        if not isinstance(value, dict):
            raise ValueError("it must be an object")
        if is_too_deep(value):
            raise RecursionError
        # Writing it out again fails for a lone surrogate, and for a number such as 1e999.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
    except UnicodeError:
        raise InputError("The request is not valid Unicode. Send it as UTF-8.") from None
    except ValueError as cause:
        raise InputError(f"The request is not valid JSON: {cause}.") from None
    return value


def picture_from_url(url: str) -> Picture:
    """Returns the picture in a data: URL. Others are refused, since a client must never open a file or a URL."""
    header = _DATA_URL.match(url)
    if not header:
        raise InputError("A picture must be sent as data:image/...;base64,... The server opens no URL or file.")
    try:
        data = base64.b64decode("".join(url[header.end() :].split()), validate=True)
    except ValueError:
        raise InputError("The picture's base64 is damaged.") from None
    return Picture(data)


def picture_to_url(image: Image.Image, longest_side: int) -> str:
    """Returns the image as a JPEG in a data: URL, scaled down if it is larger than `longest_side`."""
    scale = longest_side / max(image.size)
    if scale < 1:
        size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
