"""Bounds the memory and the open files that a chat's pictures and clips take."""

from collections.abc import Sequence
from itertools import takewhile

from nano.chat.message import ChatMessage
from nano.chat.wrapping import Length, system_count
from nano.media.pictures import Picture
from nano.media.video.clip import Video

MOST_PICTURES = 128
"""The most pictures that a chat keeps when they come as a stream. Each old one may hold a temporary file open."""
_PICTURES_IN_MEMORY = 2
_FILE_BYTES_IN_MEMORY = 16_000_000
_TOKENS_FOR_REPLY = 256
VISUAL_TYPES = ("image", "video")


def shelve_old_pictures(messages: Sequence[ChatMessage]) -> None:
    """Keeps the newest pictures' pixels in memory, and the newest files. The others go to temporary files."""
    clips = [message.value for message in messages if isinstance(message.value, Video)]
    for clip in clips[:-1]:
        clip.shelve()
    pictures = [message.value for message in messages if isinstance(message.value, Picture)]
    file_bytes = 0
    for picture in reversed(pictures[:-_PICTURES_IN_MEMORY]):
        picture.compact()
        file_bytes += picture.file_bytes_in_memory
        if picture.pixels_in_memory or file_bytes > _FILE_BYTES_IN_MEMORY:
            picture.shelve()


def unasked_pictures(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Returns the pictures and clips with which the chat ends, and which no question has followed yet."""
    return list(takewhile(lambda message: message.type in VISUAL_TYPES, reversed(messages)))[::-1]


def surplus_pictures(messages: list[ChatMessage], length: Length, context: int) -> list[ChatMessage]:
    """Returns the oldest pictures, which must go to leave room for a reply and to keep to MOST_PICTURES."""
    system = messages[: system_count(messages)]
    unasked = unasked_pictures(messages)[-MOST_PICTURES:]
    room = context - min(_TOKENS_FOR_REPLY, context // 4)
    while len(unasked) > 1 and length(system + unasked) > room:
        del unasked[0]
    unwanted = set(unasked_pictures(messages)) - set(unasked)
    pictures = [message for message in messages if message.type in VISUAL_TYPES and message not in unwanted]
    if len(pictures) > MOST_PICTURES:  # Many go at once, because all that follows them must be computed again.
        unwanted.update(pictures[: -max(MOST_PICTURES // 2, len(unasked))])
    return [message for message in messages if message in unwanted]
