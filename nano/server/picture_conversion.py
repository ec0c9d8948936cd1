"""Converts a picture that the user's browser cannot read, such as an iPhone's HEIC in Chrome or Firefox."""

from nano.server.appliance import Appliance
from nano.server.http import picture_from_url, picture_to_url
from nano.server.hub import Call, Json

_LONGEST_SIDE = 1536
"""The size to which the web UI shrinks the pictures that it can read."""


def _as_jpeg(url: str) -> str:
    return picture_from_url(url).apply(lambda image: picture_to_url(image, _LONGEST_SIDE))


def install(appliance: Appliance) -> None:
    async def convert(call: Call, image: str) -> Json:
        return {"image": await appliance.picture_workers.run(lambda: _as_jpeg(image))}

    appliance.hub.handle("picture.convert", convert)
