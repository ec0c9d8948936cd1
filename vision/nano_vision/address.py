"""Parses the name of a video input, and gives it a name to show that has no secret in it."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from nano.errors import InputError
from nano.expanded_text import unexpanded
from nano.files import user_path
from nano.media.photo_folders import find_photos as find_photos
from nano.media.picture_files import SUFFIXES
from nano_vision import gstreamer, jetson, urls
from nano_vision.ros.node import message_type, topic_name
from nano_vision.url_names import safe_name, short_hash

_STREAMS = ("rtsp", "rtsps", "http", "https")
_KINDS_OF_INPUT = f"{', '.join(_STREAMS)}, csi://N, ros://TOPIC, gst:PIPELINE, a device, a file or a folder"
_LIKE_A_URL = re.compile(r"[:@=]|^\W*(rtsp|https?\W|\d+\.\d+\.\d+\.\d+/)", re.IGNORECASE)
_NOT_IN_A_PATH = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_LONGEST_INPUT = 4000
_LONGEST_NAME = 160
_LONGEST_RTSP_LOGIN = 127
"""FFmpeg cuts a longer one short."""


@dataclass(frozen=True)
class Address:
    """A video input: its kind, a name to show, and the location to open."""

    kind: Literal["stream", "device", "csi", "gstreamer", "ros", "video", "photos"]
    name: str
    """The name for logs and events. That of a URL has no user, password or key."""
    location: str = field(repr=False)
    photos: tuple[Path, ...] = field(default=(), repr=False)
    other_locations: tuple[str, ...] = field(default=(), repr=False)
    """What to try if the camera refuses the login, when its password can be read in two ways."""

    def __post_init__(self) -> None:
        """Keeps a camera's name, which is in every event, short and on one line."""
        if self.is_live and (len(self.name) > _LONGEST_NAME or not self.name.isprintable()):
            start = "".join(filter(str.isprintable, self.name[:_LONGEST_NAME]))
            object.__setattr__(self, "name", f"{start}#{short_hash(self.name)}")

    @property
    def is_live(self) -> bool:
        return self.kind not in ("video", "photos")


def _require_gstreamer(name: str) -> None:
    if not shutil.which(gstreamer.PROGRAM):
        raise InputError(f"{name} needs GStreamer. Run: apt install gstreamer1.0-tools gstreamer1.0-plugins-good")


def _csi_camera(sensor: str) -> Address:
    name = f"csi://{sensor}"
    if not jetson.find_jetson_utils():
        _require_gstreamer(name)
    return Address("csi", name, str(int(sensor)))


def _pipeline(text: str, first_element: str) -> Address:
    name = f"gst:{first_element}-{short_hash(text)}"
    _require_gstreamer(name)
    try:
        first, *others = urls.pipeline_words(text)
    except InputError:
        raise
    except ValueError:
        raise InputError(f"The pipeline {name} has a quote that is not closed.") from None
    words = filter(None, [first[len("gst:") :], *others])
    return Address("gstreamer", name, shlex.join(words))


def _stream(text: str) -> Address:
    url = urls.split_url(text)
    name = safe_name(url)
    if url.scheme not in _STREAMS:
        raise InputError(f"Cannot open {name[:_LONGEST_NAME]}. Use {_KINDS_OF_INPUT}.")
    location, *others = urls.locations(url)
    login = location.partition("://")[2].partition("@")[0]
    if url.scheme.startswith("rtsp") and url.login and len(login.encode()) > _LONGEST_RTSP_LOGIN:
        raise InputError(
            f"The user and password of {name[:_LONGEST_NAME]} are over {_LONGEST_RTSP_LOGIN} bytes once encoded."
        )
    return Address("stream", name, location, other_locations=tuple(others))


def _local_input(text: str, deep: bool) -> Address:
    path = user_path(text)
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Address("device", text, text)  # which may be plugged in later
    if os.path.isfile(path) and not text.lower().endswith(SUFFIXES):
        return Address("video", text, str(path.absolute()))
    try:
        return Address("photos", text, text, find_photos(text, deep))
    except InputError:
        if os.path.exists(path):
            raise
        if _LIKE_A_URL.search(unexpanded(text)):
            raise InputError(
                "The video input is neither a file nor a valid URL, such as rtsp://USER:PASSWORD@HOST/PATH. "
                "It is not shown, since it may hold a password."
            ) from None
        if unexpanded(text) != text:
            raise InputError(f"There is no video, picture or folder {unexpanded(text)}, nor is it a URL.") from None
        raise


def parse_address(text: str, deep: bool = False) -> Address:
    """Works out which kind of input the text names. With `deep`, a folder includes the photos in its subfolders."""
    if len(text) > _LONGEST_INPUT:
        raise InputError(f"A video input can have at most {_LONGEST_INPUT} characters.")
    if _NOT_IN_A_PATH.search(text):
        raise InputError("A video input cannot hold a NUL or half of a surrogate pair.")
    if csi := re.fullmatch(r"csi://([0-9]{1,3})", text.strip(), re.IGNORECASE):
        return _csi_camera(csi[1])
    if launch := re.match(r"\s*gst:\s*(\w{1,40})", text, re.IGNORECASE):
        return _pipeline(text, launch[1])
    if ros := re.fullmatch(r"ros2?://(.*)", text.strip(), re.IGNORECASE | re.DOTALL):
        topic = topic_name(ros[1])
        message_type("sensor_msgs/Image")  # fails early if ROS is not installed
        return Address("ros", f"ros:/{topic}", topic)
    if not (url := urls.SCHEME.match(text)):
        return _local_input(text, deep)
    if url["scheme"].lower() not in ("file", "v4l2"):
        return _stream(text)
    path = unquote(text[url.end() :])
    if "\0" in path:
        raise InputError("A file's name cannot hold %00.")
    return _local_input(path, deep)
