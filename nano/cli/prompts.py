"""Works out what a typed line or a --prompt stands for: text, a command, a picture or the prompts in a file."""

import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from nano.arguments import is_valid_unicode
from nano.errors import InputError
from nano.files import names_file, read_json, read_text, user_path
from nano.media.other_files import names_video
from nano.media.picture_files import names_picture

SAMPLE_QUESTIONS = (
    "What can a small robot do with one camera?",
    "Name three sensors that measure distance.",
    "Which of those works best outdoors?",
    "What is 12 times 12?",
    "Explain a PID controller in two sentences.",
    "Write a Python function that clamps a number to a range.",
    "Why does a battery drain faster in the cold?",
    "Translate 'the door is open' into French.",
    "Write a short poem about a warehouse at night.",
    "Sum up our conversation.",
)


class Prompt(NamedTuple):
    """One input from the user, and how to treat it."""

    value: str
    kind: Literal["typed", "text", "picture", "command"] = "typed"
    """A "typed" value may still be the URL of a picture. A "text" value, from a file, is never opened."""


def _from_json(path: Path) -> list[Prompt]:
    entries = read_json(path)
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} must hold a list of prompts, each a string or {{"text": ...}}.')
    prompts = []
    for number, entry in enumerate(entries, 1):
        text = entry.get("text") if isinstance(entry, dict) else entry
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'Prompt {number} in {path} must be some text, as a string or {{"text": ...}}.')
        is_picture = isinstance(entry, str) and names_picture(text)
        prompts.append(Prompt(text, "picture" if is_picture else "text"))
    return prompts


def unquote(path: str) -> str:
    """Removes the quotes or escapes that a terminal puts in the path of a file that is dropped on it."""
    return path[1:-1] if len(path) > 2 and path[0] == path[-1] in "'\"" else path.replace("\\ ", " ")


def _classify(text: str) -> Prompt:
    name = unquote(text.strip())
    if re.fullmatch(r"/[A-Za-z]+(\s.*)?|reset|clear", text.strip()) and not os.path.isfile(name):
        return Prompt(text.strip(), "command")
    return Prompt(name, "picture") if names_picture(name) else Prompt(text)


def named_clip(prompt: Prompt) -> str | None:
    """Returns the path or URL of the video file that a typed prompt names, if it is only that."""
    name = unquote(prompt.value.strip())
    return name if prompt.kind == "typed" and names_video(name) else None


def expand(text: str) -> list[Prompt]:
    """Returns the prompts that one line stands for. The path of a .txt or .json file stands for what it holds."""
    prompt = _classify(text)
    name = unquote(text.strip())
    if prompt.kind != "typed" or not names_file(name, (".json", ".txt")):
        return [prompt]
    if name.lower().endswith(".json"):
        return _from_json(user_path(name))
    content = read_text(user_path(name)).strip()
    if not content:
        raise InputError(f"{name} is empty.")
    return [Prompt(content, "text")]


def expand_flags(values: list[str]) -> list[Prompt]:
    """Returns the prompts that the values of --prompt stand for. "default" stands for the sample questions."""
    if not all(value.strip() for value in values):
        raise InputError("A --prompt is empty.")
    prompts = []
    for value in values:
        if value in ("default", "defaults"):
            prompts += [Prompt(question) for question in SAMPLE_QUESTIONS]
        else:
            prompts += expand(value)
    return prompts


def expand_questions(values: list[str]) -> list[str]:
    """Expands --prompt as text only, for a command whose pictures come from cameras."""
    expanded = expand_flags(values)
    if any(prompt.kind == "picture" for prompt in expanded):
        raise InputError("Prompts are text here. Give pictures with --video-input.")
    return [prompt.value for prompt in expanded]


def piped_lines() -> Iterator[str]:
    """Yields the lines of a piped stdin as they arrive.

    Bytes that are not UTF-8 become lone surrogates, as they do in `input()` and `sys.argv`. `check_line` refuses those,
    so that one bad line does not end the input.
    """
    if not sys.stdin:
        return
    # Unbuffered, because a thread that waits in a buffered read makes Python abort at exit.
    for line in io.FileIO(sys.stdin.fileno(), closefd=False):
        if b"\0" in line:  # binary data or UTF-16, in which no later line is usable either
            raise InputError("The input is not UTF-8 text. Save it with the UTF-8 encoding.")
        yield from line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n").split("\r")


def check_line(line: str) -> str:
    """Returns the line, or raises InputError if its bytes were not UTF-8."""
    if not is_valid_unicode(line):
        raise InputError("A line of the input is not UTF-8 text. Save it with the UTF-8 encoding.")
    return line
