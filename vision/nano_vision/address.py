"""Parses the name of a video input, and gives it a name to show that has no password in it."""

import os
import re
import shlex
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from nano.errors import InputError
from nano.files import user_path
from nano.media.photo_folders import find_photos as find_photos
from nano.media.picture_files import SUFFIXES
from nano_vision import gstreamer, jetson
from nano_vision.ros.node import message_type, topic_name

_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+]*)://(?P<user>.*@)?(?P<rest>.*)", re.DOTALL)
_SECRET = re.compile(r"\w*(user|pass|pwd|token|key|auth|sig)\w*=", re.IGNORECASE)
_CHANNEL = re.compile(r"(camera|channel|stream|subtype)=\d{1,3}", re.IGNORECASE)
_STREAMS = ("rtsp", "rtsps", "http", "https")


@dataclass(frozen=True)
class Address:
    """A video input: its kind, a name to show, and the location to open."""

    kind: Literal["stream", "device", "csi", "gstreamer", "ros", "video", "photos"]
    name: str
    """The name for logs and events. That of a URL has no user or password."""
    location: str = field(repr=False)
    photos: tuple[Path, ...] = field(default=(), repr=False)

    @property
    def is_live(self) -> bool:
        return self.kind not in ("video", "photos")


def _short_hash(text: str) -> str:
    """Returns four hex digits that tell two inputs apart without showing either."""
    return f"{zlib.crc32(text.encode(errors='replace')) % 65536:04x}"


def _safe_name(url: re.Match[str]) -> str:
    """Returns a URL without credentials. Settings that choose a channel are kept, and the others become a hash."""
    scheme = url["scheme"].lower()
    rest = url["rest"]
    if re.search(r"\?|/.*=", url["user"] or "", re.DOTALL):  # the @ may be inside a password, and so may all after it
        return f"{scheme}://camera#{_short_hash(url[0])}"
    # A recorder's URL has settings, such as the channel and the password, in its query or at the end of its path.
    location = re.split(r"\?|/(?=[^/?]*=)", rest, maxsplit=1)[0]
    settings = [each for each in re.split(r"[?&;/]|_(?=[a-z]+=)", rest[len(location) :]) if not _SECRET.match(each)]
    shown = "&".join(filter(_CHANNEL.fullmatch, settings))
    hidden = "&".join(each for each in settings if each and not _CHANNEL.fullmatch(each))
    name = f"{scheme}://{location}"
    if shown:
        name += f"?{shown}"
    if hidden:
        name += f"#{_short_hash(hidden)}"
    return name


def _pipeline(kind: Literal["csi", "gstreamer"], name: str, pipeline: str) -> Address:
    if not shutil.which(gstreamer.PROGRAM) and not (kind == "csi" and jetson.find_jetson_utils()):
        raise InputError(f"{name} needs GStreamer. Run: apt install gstreamer1.0-tools gstreamer1.0-plugins-good")
    try:
        shlex.split(pipeline)
    except ValueError:
        raise InputError(f"The pipeline {name} has a quote that is not closed.") from None
    return Address(kind, name, pipeline)


def parse_address(text: str, deep: bool = False) -> Address:
    """Works out which kind of input the text names. With `deep`, a folder includes the photos in its subfolders."""
    if csi := re.fullmatch(r"csi://(\d+)", text, re.IGNORECASE):
        return _pipeline("csi", text.lower(), gstreamer.csi_pipeline(int(csi[1])))
    if launch := re.fullmatch(r"gst:\s*((\w+).*)", text, re.IGNORECASE | re.DOTALL):
        return _pipeline("gstreamer", f"gst:{launch[2]}-{_short_hash(text)}", launch[1])
    if ros := re.fullmatch(r"ros2?://(.*)", text, re.IGNORECASE | re.DOTALL):
        topic = topic_name(ros[1])
        message_type("sensor_msgs/Image")  # fails early if ROS is not installed
        return Address("ros", f"ros:/{topic}", topic)
    if url := _URL.fullmatch(text):
        scheme = url["scheme"].lower()
        name = _safe_name(url)
        if scheme in _STREAMS:
            return Address("stream", name, scheme + text[len(scheme) :])
        if scheme not in ("file", "v4l2"):
            raise InputError(
                f"Cannot open {name}. Use {', '.join(_STREAMS)}, csi://N, ros://TOPIC, gst:PIPELINE, a device, "
                "a file or a folder."
            )
        text = unquote(text.partition("://")[2])
    path = user_path(text)
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Address("device", text, text)  # which may be plugged in later
    if os.path.isfile(path) and not text.lower().endswith(SUFFIXES):
        return Address("video", text, str(path.absolute()))
    return Address("photos", text, text, find_photos(text, deep))
