"""Serves the web UI's files. They are read once at the start, so no request can make the server open a file."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.server import picture_conversion
from nano.server.appliance import Appliance
from nano.server.http import HttpError

_TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache", "Referrer-Policy": "same-origin"}


def _read(folder: Any, prefix: str = "") -> Iterator[tuple[str, tuple[bytes, str]]]:
    """Yields the path of each file of a known type under a folder, with its content and media type."""
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _read(entry, f"{prefix}{entry.name}/")
        elif kind := _TYPES.get(entry.name.rpartition(".")[2]):
            yield prefix + entry.name, (entry.read_bytes(), kind)


def install(appliance: Appliance) -> None:
    picture_conversion.install(appliance)
    pages = dict(_read(files("nano_web")))

    async def page(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in pages:
            raise HttpError(404, "Not Found.")
        content, media_type = pages[name]
        return Response(content, headers=_HEADERS, media_type=media_type)

    appliance.routes += [Route("/", page), Route("/ui/{name:path}", page)]
