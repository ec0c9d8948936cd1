"""Gives a camera's URL a name that has no secret in it, for logs and events."""

import hashlib
import re
import zlib

from nano_vision.urls import Url

_SECRET_SETTING = re.compile(r"\w*(user|pass|pwd|token|key|auth|sig)\w*=", re.IGNORECASE)
_CHANNEL_SETTING = re.compile(r"(camera|channel|stream|subtype)=\d{1,3}", re.IGNORECASE)
_SECRET_WORD = re.compile("secret|pass|pwd|token|key|auth|admin", re.IGNORECASE)
_CAMERA_WORDS = """amp api av axis bin cam camera capture cgi ch channel channels flv frame h hevc html image img index
isapi jpeg jpg live m3u8 main media mjpeg mjpg mp4 mpeg onvif picture png preview profile realmonitor sdp snap snapshot
stream streaming sub track ts unicast video"""
_CAMERA_TERM = re.compile(rf"(({'|'.join(_CAMERA_WORDS.split())})\d{{0,3}})+|\d{{0,3}}", re.IGNORECASE)
_SHORT_WORD = re.compile(r"[A-Za-z][a-z]{0,8}")
_LONGEST_SEGMENT = 24


def short_hash(text: str) -> str:
    """Returns four hex digits that tell two inputs apart without showing either."""
    return f"{zlib.crc32(text.encode(errors='replace')) % 65536:04x}"


def _is_ordinary(segment: str, from_variable: bool) -> bool:
    """Returns whether a part of a path is made of camera makers' terms or, if it was typed, of short plain words."""
    if len(segment) > _LONGEST_SEGMENT or _SECRET_WORD.search(segment):
        return False
    words = re.split(r"[-_.]", segment)
    return all(_CAMERA_TERM.fullmatch(word) or (_SHORT_WORD.fullmatch(word) and not from_variable) for word in words)


def _ordinary_length(path: str, from_variables: frozenset[int]) -> int:
    """Returns the length of the path before its first part that could be a key."""
    for segment in re.finditer(r"/?([^/]*)", path):
        if not _is_ordinary(segment[1], not from_variables.isdisjoint(range(*segment.span(1)))):
            return segment.start()
    return len(path)


def safe_name(url: Url) -> str:
    """Returns the URL without its login. A choice of channel is kept, and what is unknown becomes a hash."""
    if url.doubtful:
        login = "" if url.login is None else f"{url.login}@"
        return f"{url.scheme}://camera#{short_hash(f'{url.scheme}://{login}{url.host}{url.rest}')}"
    # A recorder's URL has settings, such as the channel and the password, in its query or at the end of its path.
    path = re.split(r"\?|/(?=[^/?]*=)", url.rest, maxsplit=1)[0]
    settings = re.split(r"[?&;/]|_(?=[a-z]+=)", url.rest[len(path) :])
    settings = [each for each in settings if each and not _SECRET_SETTING.match(each)]
    shown = "&".join(filter(_CHANNEL_SETTING.fullmatch, settings))
    hidden = "&".join(each for each in settings if not _CHANNEL_SETTING.fullmatch(each))
    length = _ordinary_length(path, url.from_variables)
    name = f"{url.scheme}://{url.host}{path[:length]}"
    if shown:
        name += f"?{shown}"
    if length < len(path):  # All the cameras of a recorder may differ only here, so this hash is longer.
        name += f"#{hashlib.sha256(f'{path}?{hidden}'.encode(errors='replace')).hexdigest()[:6]}"
    elif hidden:
        name += f"#{short_hash(hidden)}"
    return name
