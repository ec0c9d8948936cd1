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
_PLACE_WORDS = """aisle alley arm attic baby back balcony barn basement bay bed bedroom bell bench bird bottom cellar
conveyor corridor deck depth dock door drive driveway east entrance entry exit factory fence field floor front garage
garden gate hall hallway high house indoor inside kitchen lab lane left line living loading lobby lot low north nursery
office outdoor outside parking patio pool porch rear right road robot roof room shed shop side south stairs store street
test thermal top warehouse west workshop yard zone"""
_TERMS = "|".join([*_CAMERA_WORDS.split(), *_PLACE_WORDS.split()])
_CAMERA_TERM = re.compile(rf"(({_TERMS})\d{{0,3}})+|\d{{0,3}}", re.IGNORECASE)
_SHORT_WORD = re.compile(r"[A-Za-z][a-z]{0,8}")
_RECORDERS_CHANNEL = re.compile(r"/(channels|tracks)/\d{4}", re.IGNORECASE)
_LONGEST_SEGMENT = 24
_TWIN_NUMBER = re.compile(r" \(\d+\)\Z")


def short_hash(text: str) -> str:
    """Returns four hex digits that tell two inputs apart without showing either."""
    return f"{zlib.crc32(text.encode(errors='replace')) % 65536:04x}"


def _path_checksum(full_name: str) -> str:
    """Returns what stands for a hidden path. All the cameras of a recorder may differ only in it, so it is longer."""
    return f"#{hashlib.sha256(full_name.encode(errors='replace')).hexdigest()[:6]}"


def _is_ordinary(segment: str, from_variable: bool) -> bool:
    """Returns whether a part of a path is made of cameras' terms and places or, if it was typed, of short words."""
    if len(segment) > _LONGEST_SEGMENT or _SECRET_WORD.search(segment):
        return False
    words = re.split(r"[-_.]", segment)
    return all(_CAMERA_TERM.fullmatch(word) or (_SHORT_WORD.fullmatch(word) and not from_variable) for word in words)


def _ordinary_length(path: str, from_variables: frozenset[int]) -> int:
    """Returns the length of the path before its first part that could be a key."""
    for segment in re.finditer(r"/?([^/]*)", path):
        if any(channel.end() == segment.end() for channel in _RECORDERS_CHANNEL.finditer(path)):
            continue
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
    query = f"?{shown}" if shown else ""
    full_name = f"{url.scheme}://{url.host}{path}{query}" + (f"#{short_hash(hidden)}" if hidden else "")
    length = _ordinary_length(path, url.from_variables)
    if length == len(path):
        return full_name
    return f"{url.scheme}://{url.host}{path[:length]}{query}{_path_checksum(full_name)}"


def twin_name(name: str, number: int) -> str:
    """Returns the name for one of several cameras whose URLs differ only in their secrets."""
    return f"{name} ({number})"


def is_called(source: str, name: str) -> bool:
    """Returns whether a source goes by a name. A camera also goes by its name with the whole path, and no number."""
    if source == name or "://" not in name:
        return source == name
    shared = _TWIN_NUMBER.sub("", source)
    return shared == name or shared.endswith(_path_checksum(name))
