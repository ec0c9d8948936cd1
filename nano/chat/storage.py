"""Reads and writes saved chats. Each is one JSON file with its pictures and clips inside, as docs/chat.md describes."""

import base64
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nano.arguments import is_valid_unicode
from nano.chat.message import ChatMessage
from nano.chat.recall.archive import Quotes
from nano.chat.recall.passages import PASSAGE_CHARACTERS, SPEAKERS, Passage
from nano.chat.saved_clips import clip_from_json, clip_to_json
from nano.errors import InputError, TooLarge
from nano.files import is_blank, read_json, set_aside, write_atomically
from nano.media.pictures import Picture
from nano.media.video.clip import Video

KIND = "nano-chat"
VERSION = 1
_BEGINNING = b'{\n "format": "nano-chat"'


@dataclass(frozen=True)
class SavedChat:
    """The contents of a chat's file."""

    messages: list[ChatMessage]
    earlier: Sequence[Passage] = ()
    """The passages that have left the context, and can be recalled."""
    quotes: Quotes = field(default_factory=dict)
    """The recalled passages that the prompt quotes before each message."""


def _passages_to_json(passages: Sequence[Passage]) -> list[dict[str, str]]:
    return [dict(passage.lines) for passage in passages]


def _is_line(role: str, text: Any) -> bool:
    return role in SPEAKERS and isinstance(text, str) and is_valid_unicode(text) and len(text) <= PASSAGE_CHARACTERS


def _is_passage(entry: Any) -> bool:
    return isinstance(entry, dict) and all(_is_line(role, text) for role, text in entry.items())


def _passages_from_json(path: Path, key: str, parent: dict[str, Any]) -> tuple[Passage, ...]:
    """Returns the passages that `parent` lists under `key`. `path` names the file in an error."""
    entries = parent.get(key, [])
    if not isinstance(entries, list) or not all(_is_passage(entry) for entry in entries):
        raise InputError(
            f'{path} is damaged: "{key}" must be a list of objects with a "user" or "bot" text '
            f"of at most {PASSAGE_CHARACTERS} characters."
        )
    passages = []
    for entry in entries:
        lines = tuple((role, entry[role]) for role in SPEAKERS if role in entry)
        passages.append(Passage(lines))
    return tuple(passages)


def _message_to_json(message: ChatMessage, quotes: Sequence[Passage]) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role}
    if isinstance(message.value, Picture):
        entry["image"] = base64.b64encode(message.value.file()).decode()
    elif isinstance(message.value, Video):
        entry["video"] = clip_to_json(message.value)
    else:
        entry[message.type] = message.content if message.type == "text" else message.content.tolist()
        if message.reasoning:
            entry["reasoning"] = message.reasoning
    if quotes:
        entry["recalled"] = _passages_to_json(quotes)
    return entry


def _message_from_json(entry: dict[str, Any]) -> ChatMessage:
    if "video" in entry:
        return ChatMessage(entry["role"], video=clip_from_json(entry["video"]))
    picture = None
    if "image" in entry:
        # A picture is always data and never a path, so opening a chat cannot read other files.
        picture = Picture(base64.b64decode(entry["image"], validate=True))
        picture.compact()
    reasoning = entry.get("reasoning", "")
    return ChatMessage(entry["role"], entry.get("text"), picture, embedding=entry.get("embedding"), reasoning=reasoning)


def _read(path: Path, content: bytes | None = None) -> dict[str, Any]:
    """Returns a saved chat's JSON object. `content` stands in for a file that could not be written yet."""
    data = read_json(path) if content is None else json.loads(content)
    if not isinstance(data, dict) or data.get("format") != KIND:
        raise InputError(f"{path} is not a saved chat.")
    return data


def cache_file(path: Path) -> Path:
    """Returns the path of the file that holds a saved chat's KV cache."""
    return path.with_name(f"{path.name}.kv")


def first_question(path: Path, content: bytes | None = None) -> str:
    """Returns the text of a saved chat's first user message, or "" if it has none. No picture is decoded."""
    entries = _read(path, content).get("messages")
    if not isinstance(entries, list):
        return ""
    for entry in entries:
        if isinstance(entry, dict) and entry.get("role") == "user" and "text" in entry:
            return str(entry["text"])
    return ""


def encode_chat(chat: SavedChat) -> bytes:
    entries = [_message_to_json(message, chat.quotes.get(message, ())) for message in chat.messages]
    data = {"format": KIND, "version": VERSION, "messages": entries}
    if chat.earlier:
        data["earlier"] = _passages_to_json(chat.earlier)
    return json.dumps(data, ensure_ascii=False, indent=1).encode() + b"\n"


def _was_chat(path: Path) -> bool:
    """Returns whether a file begins as a saved chat does, or as a power cut leaves one: blank, or cut off."""
    with suppress(OSError), path.open("rb") as file:
        return is_blank(path) or _BEGINNING.startswith(file.read(len(_BEGINNING)))
    return False


def save_chat(path: Path, chat: SavedChat) -> None:
    """Writes a chat atomically. It replaces only an empty file or another saved chat, and sets a damaged one aside."""
    content = encode_chat(chat)
    if os.path.exists(path) and not (path.is_file() and path.stat().st_size == 0):
        try:
            _read(path)
        except InputError:
            if not (path.is_file() and _was_chat(path)):
                raise InputError(f"{path} exists and is not a saved chat. Choose another name, or delete it.") from None
            set_aside(path)
    write_atomically(path, content)


def load_chat(path: Path, content: bytes | None = None) -> SavedChat:
    """Reads a saved chat. A file that is damaged, or of another version, raises InputError."""
    data = _read(path, content)
    if type(data.get("version")) is not int:
        raise InputError(f"{path} is damaged: its version must be a number.")
    if data["version"] != VERSION:
        raise InputError(f"{path} has chat format {data['version']}, and this nano reads {VERSION}. Upgrade nano.")
    if not isinstance(data.get("messages"), list):
        raise InputError(f"{path} is damaged: it has no list of messages.")
    messages = []
    quotes = {}
    for number, entry in enumerate(data["messages"], 1):
        try:
            message = _message_from_json(entry)
        except TooLarge as cause:
            raise TooLarge(f"Message {number} in {path} cannot be loaded here. {cause}") from None
        except (ValueError, TypeError, KeyError, AttributeError) as cause:
            reason = cause if isinstance(cause, InputError) else "It needs a role, and text or a picture in base64."
            raise InputError(f"Message {number} in {path} is damaged. {reason}") from None
        messages.append(message)
        passages = _passages_from_json(path, "recalled", entry)
        if passages:
            quotes[message] = passages
    return SavedChat(messages, _passages_from_json(path, "earlier", data), quotes)


def save_messages(path: Path, messages: list[ChatMessage]) -> None:
    """Saves a chat that keeps every message and so recalls nothing, as the server's chats do."""
    save_chat(path, SavedChat(messages))


def load_messages(path: Path, content: bytes | None = None) -> list[ChatMessage]:
    return load_chat(path, content).messages
