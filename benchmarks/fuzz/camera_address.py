"""Parses a camera's address without opening it, and then uses the same input as the password in other addresses."""

from pathlib import Path
from urllib.parse import quote

from benchmarks.fuzz import harvest
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import check_message, expect, may_refuse
from nano_vision import gstreamer
from nano_vision.address import parse_address

WORDS = [
    *harvest.keywords("vision/nano_vision/address.py", "vision/nano_vision/url*.py"),
    *("rtsp://", "http://", "csi://", "gst:", "ros://", "file://", "v4l2://", "/dev/video0", "[::1]", ":554", "%40"),
    *("?channel=1", "&password=", "_password=", ";", " ! ", "photos", "photos/*.png", "clip.mp4"),
]
_FIRST = "Xq7Zk"
_LAST = "Wv9Jy"
"""The two ends of the password, which show whether any of it has leaked."""
_WITH_ANY_PASSWORD = (
    "rtsp://ann:{}@camera.invalid:554/stream?channel=1",
    "HTTPS://ann:{}@camera.invalid",
    "rtps://ann:{}@camera.invalid/misspelt",
    "gst:rtspsrc location=rtsp://ann:{}@camera.invalid ! decodebin",
)
_WITH_ESCAPED_PASSWORD = (
    "http://camera.invalid/snapshot.cgi?user=ann&pwd={}&channel=2",
    "rtsp://camera.invalid/user=ann_password={}_channel=1_stream=0.sdp",
)


def seeds() -> list[bytes]:
    texts = harvest.strings("tests/vision/*.py", "tests/plugins/*.py")
    addresses = [text for text in texts if len(text) < 200 and ("://" in text or text.startswith(("gst:", "/dev/")))]
    return [text.encode() for text in (*addresses, "photos", "photos/*", "**/*.png", "clip.mp4", "p@ss:w/rd?#")]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    return mutator.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _make_files() -> None:
    """Makes empty files for an address to find. The one with GStreamer's name is only looked for."""
    Path("photos").mkdir()
    for name in ("photos/a.png", "photos/b.txt", "clip.mp4", gstreamer.PROGRAM):
        Path(name).touch(0o700)


def _parse(text: str, secrets: list[str]) -> None:
    with may_refuse(secrets):
        address = parse_address(text)
        expect(address == parse_address(text), "An address is read in two ways")
        expect(not any(secret in repr(address) for secret in secrets), "A camera's name shows a secret", address)
        if address.is_live:  # Its name goes into every event and many lines of the log.
            expect(address.name.isprintable(), "A camera's name is not printable", address)
            check_message(address.name)


def check(data: bytes) -> None:
    if not Path("photos").exists():
        _make_files()
    text = data.decode(errors="surrogateescape")  # As Python reads a command's arguments.
    _parse(text, [])
    for form in _WITH_ANY_PASSWORD:
        _parse(form.format(_FIRST + text + _LAST), [_FIRST, _LAST])
    for form in _WITH_ESCAPED_PASSWORD:
        _parse(form.format(_FIRST + quote(data, safe="") + _LAST), [_FIRST, _LAST])
