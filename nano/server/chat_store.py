"""The server's conversations: a folder of saved chats, each named by its id."""

import logging
import re
import textwrap
from pathlib import Path

from nano.chat.message import ChatMessage
from nano.chat.storage import first_question, load_messages, save_messages
from nano.errors import InputError
from nano.files import remove_partials
from nano.server.hub import Json

logger = logging.getLogger(__name__)

MAX_CHATS = 1000
MAX_BYTES = 64_000_000
_TITLE_CHARACTERS = 60
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


class ChatStore:
    """Lists, loads, saves and deletes the chats in a folder.

    Its methods block. Any thread may call them, but only one at a time for each chat.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._titles: dict[tuple[str, float], str] = {}
        """The titles of the last listing, by chat id and modification time."""
        folder.mkdir(exist_ok=True)
        remove_partials(folder)

    def _path(self, chat: str) -> Path:
        return self._folder / f"{chat}.json"

    def _existing_path(self, chat: str) -> Path:
        if not _ID.fullmatch(chat) or not self._path(chat).is_file():
            raise InputError("There is no such chat. It may have been deleted.")
        return self._path(chat)

    def _title(self, chat: str) -> str:
        try:
            question = " ".join(first_question(self._path(chat))[:1000].split())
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
        chats: list[Json] = [{"chat": chat, "title": title, "updated": at} for (chat, at), title in titles.items()]
        return sorted(chats, key=lambda each: -each["updated"])

    def check_room(self, chat: str) -> None:
        """Raises InputError if there are too many chats, or this one is too large. Nothing is deleted to make room."""
        if not self._path(chat).exists() and len(list(self._folder.glob("*.json"))) >= MAX_CHATS:
            raise InputError(f"There are {MAX_CHATS} saved chats. Delete one to start another.")
        if self._path(chat).exists() and self._path(chat).stat().st_size > MAX_BYTES:
            raise InputError(f"This chat is over {MAX_BYTES // 10**6} MB. Start a new one.")

    def load(self, chat: str) -> list[ChatMessage]:
        return load_messages(self._existing_path(chat))

    def save(self, chat: str, messages: list[ChatMessage]) -> None:
        save_messages(self._path(chat), messages)

    def delete(self, chat: str) -> None:
        self._existing_path(chat).unlink(missing_ok=True)
