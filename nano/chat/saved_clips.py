"""Converts a clip to the JSON object that a saved chat holds, and back."""

import base64
import io
import logging
import math
from typing import Any

from PIL import Image

from nano.media.video.clip import Video, spread
from nano.media.video.given_frames import GivenFrames

logger = logging.getLogger(__name__)

_OPTIONS = ("start", "end", "fps", "max_frames")
_FRAMES_OF_LARGE_FILE = 64
_SIDE_OF_LARGE_FILE = 768
_MOST_GIVEN_PIXELS = 20_000_000


def _encoded(image: Image.Image, format: str, **options: int) -> str:
    file = io.BytesIO()
    image.save(file, format, **options)
    return base64.b64encode(file.getvalue()).decode()


def _decoded(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def clip_to_json(video: Video) -> dict[str, Any]:
    """Returns the clip's file or its frames. Of a clip that is too large for that, it returns some frames."""
    frames = video.frames
    options = {name: getattr(video, name) for name in _OPTIONS if getattr(video, name) is not None}
    if isinstance(frames, GivenFrames):
        if len(frames.times) * math.prod(video.size) <= _MOST_GIVEN_PIXELS:
            images = (frames.views([index], lambda image: image, video.size)[0] for index in range(len(frames.times)))
            pngs = [_encoded(image, "PNG", compress_level=1) for image in images]
            return {"frames": pngs, "times": frames.times, **options}
    elif frames.is_copy:
        return {"file": base64.b64encode(frames.data()).decode(), **options}
    indices = spread(len(frames.times), min(video.max_frames or _FRAMES_OF_LARGE_FILE, _FRAMES_OF_LARGE_FILE))
    logger.warning("A clip is too large for a saved chat, which gets %d smaller frames of it instead.", len(indices))
    jpegs = [_encoded(image, "JPEG", quality=90) for image in video.thumbnails(indices, _SIDE_OF_LARGE_FILE)]
    return {"frames": jpegs, "times": [frames.times[index] for index in indices]}


def clip_from_json(entry: dict[str, Any]) -> Video:
    """Reads a saved clip. It is always data and never a path, so opening a chat cannot read other files."""
    options = {name: entry.get(name) for name in _OPTIONS}
    if "file" in entry:
        return Video(_decoded(entry["file"]), **options)
    video = Video(map(_decoded, entry["frames"]), entry["times"], **options)
    video.shelve()
    return video
