"""What a typed line or a --prompt stands for: itself, a picture, or the prompts in a file."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from nano.errors import InputError
from nano.files import names_file, read_json, read_text, user_path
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
    value: str
    kind: Literal["typed", "text", "picture", "command"] = "typed"
    """What was typed may still be the URL of a picture. Text from a file is only ever text."""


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
    """A terminal quotes or escapes the path of a file that is dropped on it."""
    return path[1:-1] if len(path) > 2 and path[0] == path[-1] in "'\"" else path.replace("\\ ", " ")


def _classify(text: str) -> Prompt:
    name = unquote(text.strip())
    if re.fullmatch(r"/[A-Za-z]+(\s.*)?|reset|clear", text.strip()) and not os.path.isfile(name):
        return Prompt(text.strip(), "command")
    return Prompt(name, "picture") if names_picture(name) else Prompt(text)


def expand(text: str) -> list[Prompt]:
    prompt, name = _classify(text), unquote(text.strip())
    if prompt.kind != "typed" or not names_file(name, (".json", ".txt")):
        return [prompt]
    if name.lower().endswith(".json"):
        return _from_json(user_path(name))
    if not (text := read_text(user_path(name)).strip()):
        raise InputError(f"{name} is empty.")
    return [Prompt(text, "text")]


def expand_flags(values: list[str]) -> list[Prompt]:
    if not all(value.strip() for value in values):
        raise InputError("A --prompt is empty.")
    samples = [Prompt(question) for question in SAMPLE_QUESTIONS]
    return [prompt for value in values for prompt in (samples if value in ("default", "defaults") else expand(value))]


def expand_questions(values: list[str]) -> list[str]:
    """For a command whose pictures come from cameras."""
    expanded = expand_flags(values)
    if any(prompt.kind == "picture" for prompt in expanded):
        raise InputError("Prompts are text here. Give pictures with --video-input.")
    return [prompt.value for prompt in expanded]


def piped_lines() -> Iterator[str]:
    """The lines of a stdin that is not a terminal, as they arrive. `check_line` finds those that are not UTF-8."""
    # Unbuffered, because a thread that waits in a buffered read makes Python abort at exit.
    for line in io.FileIO(sys.stdin.fileno(), closefd=False) if sys.stdin else ():
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in line:
            raise InputError("The input is not UTF-8 text. Save it with the UTF-8 encoding.")
        yield from line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n").split("\r")


def check_line(line: str) -> str:
    if re.search("[\udc80-\udcff]", line):
        raise InputError("A line of the input is not UTF-8 text. Save it with the UTF-8 encoding.")
    return line
