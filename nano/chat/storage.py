"""Saved chats: one JSON file with the pictures inside. docs/chat.md describes the format."""

import base64
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nano.chat.message import ChatMessage
from nano.chat.recall.archive import Quotes
from nano.chat.recall.passages import PASSAGE_CHARACTERS, SPEAKERS, Passage
from nano.errors import InputError
from nano.files import read_json, write_atomically
from nano.media.pictures import Picture

KIND, VERSION = "nano-chat", 1


@dataclass(frozen=True)
class SavedChat:
    messages: list[ChatMessage]
    earlier: Sequence[Passage] = ()
    """What has left the context, and can be recalled."""
    quotes: Quotes = field(default_factory=dict)


def _passages_to_json(key: str, passages: Sequence[Passage]) -> dict[str, Any]:
    return {key: [dict(passage.lines) for passage in passages]} if passages else {}


def _passages_from_json(path: Path, key: str, holder: dict[str, Any]) -> tuple[Passage, ...]:
    def is_line(role: str, text: Any) -> bool:
        return role in SPEAKERS and isinstance(text, str) and text.encode(errors="replace").decode() == text

    entries = holder.get(key, [])
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and all(is_line(*line) and len(line[1]) <= PASSAGE_CHARACTERS for line in entry.items())
        for entry in entries
    ):
        raise InputError(
            f'{path} is damaged: "{key}" must be a list of objects with a "user" or "bot" text '
            f"of at most {PASSAGE_CHARACTERS} characters."
        )
    return tuple(Passage(tuple((role, entry[role]) for role in SPEAKERS if role in entry)) for entry in entries)


def _to_json(message: ChatMessage) -> dict[str, Any]:
    if isinstance(message.value, Picture):
        return {"role": message.role, "image": base64.b64encode(message.value.file()).decode()}
    content = message.content if message.type == "text" else message.content.tolist()
    entry = {"role": message.role, message.type: content}
    return entry | {"reasoning": message.reasoning} if message.reasoning else entry


def _from_json(entry: dict[str, Any]) -> ChatMessage:
    # A picture is always data and never a path, so opening a chat cannot read other files.
    picture = Picture(base64.b64decode(entry["image"], validate=True)) if "image" in entry else None
    if picture:
        picture.compact()
    reasoning = entry.get("reasoning", "")
    return ChatMessage(entry["role"], entry.get("text"), picture, embedding=entry.get("embedding"), reasoning=reasoning)


def _read(path: Path) -> dict[str, Any]:
    data = read_json(path)
    if not isinstance(data, dict) or data.get("format") != KIND:
        raise InputError(f"{path} is not a saved chat.")
    return data


def cache_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.kv")


def first_question(path: Path) -> str:
    """Without decoding any picture."""
    messages = _read(path).get("messages")
    entries = [entry for entry in messages if isinstance(entry, dict)] if isinstance(messages, list) else []
    return next((str(entry["text"]) for entry in entries if entry.get("role") == "user" and "text" in entry), "")


def save_chat(path: Path, chat: SavedChat) -> None:
    if os.path.exists(path) and not (path.is_file() and path.stat().st_size == 0):
        try:
            _read(path)
        except InputError:
            raise InputError(f"{path} exists and is not a saved chat. Choose another name, or delete it.") from None
    entries = [_to_json(each) | _passages_to_json("recalled", chat.quotes.get(each, ())) for each in chat.messages]
    data = {"format": KIND, "version": VERSION, "messages": entries} | _passages_to_json("earlier", chat.earlier)
    write_atomically(path, json.dumps(data, ensure_ascii=False, indent=1).encode() + b"\n")


def load_chat(path: Path) -> SavedChat:
    data = _read(path)
    if type(data.get("version")) is not int:
        raise InputError(f"{path} is damaged: its version must be a number.")
    if data["version"] != VERSION:
        raise InputError(f"{path} has chat format {data['version']}, and this nano reads {VERSION}. Upgrade nano.")
    if not isinstance(data.get("messages"), list):
        raise InputError(f"{path} is damaged: it has no list of messages.")
    messages, quotes = [], {}
    for number, entry in enumerate(data["messages"], 1):
        try:
            messages.append(_from_json(entry))
        except (ValueError, TypeError, KeyError, AttributeError) as cause:
            reason = cause if isinstance(cause, InputError) else "It needs a role, and text or a picture in base64."
            raise InputError(f"Message {number} in {path} is damaged. {reason}") from None
        if passages := _passages_from_json(path, "recalled", entry):
            quotes[messages[-1]] = passages
    return SavedChat(messages, _passages_from_json(path, "earlier", data), quotes)


def save_messages(path: Path, messages: list[ChatMessage]) -> None:
    """For a chat that keeps every message, as the server's do."""
    save_chat(path, SavedChat(messages))


def load_messages(path: Path) -> list[ChatMessage]:
    return load_chat(path).messages
