"""Serves the snapshots and clips of incidents. A request names only an id, and the store gives the path."""

import io
import os
from functools import partial

from PIL import Image
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from nano.server.appliance import Appliance
from nano.server.http import HttpError
from nano_plugins.live.incidents import Incidents

_SMALL_SIDE = 480
_HEADERS = {"Cache-Control": "private, max-age=60"}


def _missing(what: str) -> HttpError:
    return HttpError(404, f"There is no such {what}. It may have been deleted.")


def _shrink(jpeg: bytes) -> bytes:
    with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
        image.thumbnail((_SMALL_SIDE, _SMALL_SIDE), Image.Resampling.BILINEAR, reducing_gap=1)
        image.save(small := io.BytesIO(), "JPEG", quality=80)
    return small.getvalue()


def _snapshot(incidents: Incidents, id: str, is_small: bool) -> Response:
    found = incidents.find(id)
    if not found or not found[1].snapshot:
        raise _missing("snapshot")
    try:
        jpeg = found[1].snapshot.read_bytes()
        return Response(_shrink(jpeg) if is_small else jpeg, headers=_HEADERS, media_type="image/jpeg")
    except OSError:
        raise _missing("snapshot") from None


def _clip(incidents: Incidents, id: str) -> Response:
    found = incidents.find(id)
    if not found or not found[1].clip or not os.path.isfile(found[1].clip):
        raise _missing("clip")
    return FileResponse(found[1].clip, headers=_HEADERS, media_type="video/mp4")


def serve_files(appliance: Appliance, incidents: Incidents) -> None:
    async def snapshot(request: Request) -> Response:
        is_small = "small" in request.query_params
        return await incidents.run(partial(_snapshot, incidents, request.path_params["id"], is_small))

    async def clip(request: Request) -> Response:
        return await incidents.run(partial(_clip, incidents, request.path_params["id"]))

    appliance.routes += [Route("/incidents/{id}.jpg", snapshot), Route("/incidents/{id}.mp4", clip)]
