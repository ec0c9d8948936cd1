"""Recognizes media files that nano does not take as pictures, and warns when a message only names a file."""

import logging
import os
import re
from itertools import islice

from nano.media.picture_files import SUFFIXES, names_media, shown_name

logger = logging.getLogger(__name__)


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


UNREADABLE_PICTURES = _suffixes(
    "3fr arw cr2 cr3 crw dng erf iiq kdc mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f "
    "apng dcm dds eps exr hdr heics ico insp j2k jp2 jxl jxr pcx psd qoi svg xcf"
)
VIDEOS = _suffixes(
    "3gp asf avi dav flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
)
SOUNDS = _suffixes("aac aif aiff amr flac m4a mp3 oga ogg opus wav wma")

_ADVICE = {
    SUFFIXES: "A model that can see takes a picture's path as a message of its own, before the question.",
    UNREADABLE_PICTURES: "nano cannot read that format. Convert it to JPEG.",
    VIDEOS: "A model that watches video, such as SmolVLM2, takes a clip's path as a message of its own, before the "
    "question. To ask about each frame, use: nano-edge watch",
    SOUNDS: "A chat cannot hear sounds.",
}
_ANY_SUFFIX = "|".join(re.escape(suffix) for suffixes in _ADVICE for suffix in suffixes)
_END_OF_NAME = re.compile(rf"(?<=\S)(?:{_ANY_SUFFIX})(?![\w/-]|\.\w)", re.IGNORECASE)
_START_OF_NAME = re.compile(r"""(?<![^\s"'`(\[<:=])[^\s"'`(\[<]""")
_PLAINLY_A_PATH = re.compile(r"(\.{0,2}/|~/|file://|https?://)\S*")
_LONGEST_PATH = 300
_MOST_NAMES = 20


def names_video(text: str) -> bool:
    """Returns whether `text` is the path or URL of a video file."""
    return names_media(text, VIDEOS)


def _name_ending(text: str) -> str | None:
    """Returns the path or URL with which the text ends, if it is plainly one or if that file exists."""
    for start in _START_OF_NAME.finditer(text):
        name = text[start.start() :].replace("\\ ", " ")
        if _PLAINLY_A_PATH.fullmatch(name) or os.path.isfile(os.path.expanduser(name)):
            return name
    return None


def warn_of_named_file(text: str) -> None:
    """Warns if text that a model will get names a picture, video or sound, since the model would invent an answer.

    This looks at the file system, so it is never for text from the network.
    """
    if "\0" in text:
        return
    text = text.strip()
    for end in islice(_END_OF_NAME.finditer(text), _MOST_NAMES):
        before = text[max(end.end() - _LONGEST_PATH, 0) : end.end()]
        is_whole_text = before == text and (len(text.split()) == 1 or text.startswith(("./", "../", "~/", "/")))
        if name := text if is_whole_text else _name_ending(before):
            advice = next((advice for suffixes, advice in _ADVICE.items() if end[0].lower() in suffixes), "")
            shown = name.rpartition("/")[2] if "://" in name else name  # A URL may hold a password.
            logger.warning("The model gets only the name %s as text, and not the file. %s", shown_name(shown), advice)
            return
