"""The server's conversations: a folder of saved chats, each named by its id."""

import logging
import os
import re
import textwrap
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nano.chat.message import ChatMessage
from nano.chat.storage import SavedChat, encode_chat, first_question, load_messages
from nano.disk_room import RoomMaker, size_on_disk
from nano.errors import InputError
from nano.files import DiskError, disk_errors, remove_partials, write_atomically
from nano.server.hub import Json

logger = logging.getLogger(__name__)

MAX_CHATS = 1000
MAX_BYTES = 64_000_000
MAX_UNSAVED_BYTES = 8_000_000
_RETRY_SECONDS = 2
_HISTORY_SHARE = 0.5
"""The most of the other chats that saving one may cost on a full disk."""
_TITLE_CHARACTERS = 60
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


class _Unsaved(NamedTuple):
    """A chat that the disk has not taken yet."""

    content: bytes
    updated: float


class _OtherChats:
    """What a full disk may cost: the saved chats, except for the one that is being written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.spared = ""

    def _files(self) -> list[tuple[float, int, Path]]:
        files = []
        for path in self._folder.glob("*.json"):
            with suppress(OSError):
                status = path.stat()
                if _ID.fullmatch(path.stem) and path.stem != self.spared:
                    files.append((status.st_mtime, size_on_disk(status), path))
        return files

    def deletable_bytes(self) -> int:
        return sum(size for _, size, _ in self._files())

    def delete_oldest(self) -> int | None:
        files = self._files()
        if not files:
            return None
        _, size, path = min(files)
        path.unlink()
        logger.warning("The oldest chat, %s, has been deleted to make room on the disk.", path.stem)
        return size


class ChatStore:
    """Lists, loads, saves and deletes the chats in a folder.

    Its methods block. Any thread may call them, but only one at a time for each chat. A chat that the disk cannot take
    goes on in memory, and is written when it can be.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._titles: dict[tuple[str, float], str] = {}
        """The titles of the last listing, by chat id and modification time."""
        self._unsaved: dict[str, _Unsaved] = {}
        self._writing = threading.Lock()
        self._is_retrying = False
        self._others = _OtherChats(folder)
        self._room = RoomMaker(folder, "chats", self._others)
        with suppress(OSError):  # Saving tries again, and says what is wrong.
            folder.mkdir(exist_ok=True)
        remove_partials(folder)

    def _path(self, chat: str) -> Path:
        return self._folder / f"{chat}.json"

    def _existing_path(self, chat: str) -> Path:
        if not _ID.fullmatch(chat) or not self._path(chat).is_file():
            raise InputError("There is no such chat. It may have been deleted.")
        return self._path(chat)

    def _title(self, chat: str, content: bytes | None = None) -> str:
        try:
            question = " ".join(first_question(self._path(chat), content)[:1000].split())
        except InputError as error:
            logger.warning("%s", error)
            return "Unreadable chat"
        if not question:
            return "A picture"
        title = textwrap.wrap(question, _TITLE_CHARACTERS)[0]
        return f"{title}…" if len(question) > _TITLE_CHARACTERS else title

    def listing(self) -> list[Json]:
        """Returns each chat's id, title and time, newest first. A file is read only when it has changed."""
        titles = {}
        for path in self._folder.glob("*.json"):
            try:
                key = path.stem, path.stat().st_mtime
            except FileNotFoundError:
                continue
            if _ID.fullmatch(path.stem):
                titles[key] = self._titles.get(key) or self._title(path.stem)
        self._titles = titles
        chats: dict[str, Json] = {
            chat: {"chat": chat, "title": title, "updated": at} for (chat, at), title in titles.items()
        }
        for chat, (content, at) in self._unsaved.copy().items():
            chats[chat] = {"chat": chat, "title": f"Not saved yet: {self._title(chat, content)}", "updated": at}
        return sorted(chats.values(), key=lambda each: -each["updated"])

    def check_room(self, chat: str) -> None:
        """Raises InputError if there are too many chats, or this one is too large. None is deleted for that."""
        if not self._path(chat).exists() and len(list(self._folder.glob("*.json"))) >= MAX_CHATS:
            raise InputError(f"There are {MAX_CHATS} saved chats. Delete one to start another.")
        if self._path(chat).exists() and self._path(chat).stat().st_size > MAX_BYTES:
            raise InputError(f"This chat is over {MAX_BYTES // 10**6} MB. Start a new one.")

    def load(self, chat: str) -> list[ChatMessage]:
        if unsaved := self._unsaved.get(chat):
            return load_messages(self._path(chat), unsaved.content)
        return load_messages(self._existing_path(chat))

    def _write_file(self, chat: str, content: bytes) -> None:
        with disk_errors(f"write to {self._folder}"):
            self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path(chat), content)

    def _write(self, chat: str, content: bytes) -> None:
        self._others.spared = chat
        self._room.write(len(content), partial(self._write_file, chat, content), _HISTORY_SHARE)
        if self._unsaved.pop(chat, None):
            logger.info("The chat %s has been saved.", chat)

    def save(self, chat: str, messages: list[ChatMessage]) -> None:
        """Saves a chat. It raises DiskError only if neither the disk nor the memory for unsaved chats has room."""
        content = encode_chat(SavedChat(messages))
        with self._writing:
            try:
                self._write(chat, content)
            except DiskError as error:
                others = sum(len(each.content) for name, each in self._unsaved.items() if name != chat)
                if others + len(content) > MAX_UNSAVED_BYTES:
                    raise
                if chat not in self._unsaved:
                    logger.warning("%s The chat goes on in memory until it can be saved.", error)
                self._unsaved[chat] = _Unsaved(content, time.time())
                if not self._is_retrying:
                    self._is_retrying = True
                    threading.Thread(target=self._keep_trying, name="nano-unsaved-chats", daemon=True).start()

    def _keep_trying(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._writing:
                for chat, unsaved in self._unsaved.copy().items():
                    with suppress(DiskError):
                        self._write(chat, unsaved.content)
                if not self._unsaved:
                    self._is_retrying = False
                    return

    def delete(self, chat: str) -> None:
        with self._writing, disk_errors(f"delete {self._path(chat)}"):
            if not self._unsaved.pop(chat, None) or os.path.exists(self._path(chat)):
                self._existing_path(chat).unlink(missing_ok=True)
