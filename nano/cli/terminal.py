"""Prints replies to stdout and statistics to stderr, and reads lines from the keyboard."""

import json
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nano.backends.response import StreamingResponse
from nano.cli.prompts import piped_lines
from nano.model.facade import read_whole

COLORS = {"black": 30, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36, "white": 37}
"""The ANSI code of each colour."""
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_DOUBLE_PRESS_SECONDS = 2


def paint(text: str, color: str | None) -> str:
    """Returns the text in colour if stdout is a terminal, and unchanged otherwise.

    For a terminal it also removes control characters, so that a model's output cannot send it commands.
    """
    if not sys.stdout.isatty():
        return text
    text = _CONTROL_CHARACTERS.sub("", text)
    return f"\x1b[{COLORS[color]}m{text}\x1b[0m" if color and not os.environ.get("NO_COLOR") else text


def note(text: str, end: str = "\n") -> None:
    """Prints text to stderr, dimmed if that is a terminal. A file's name or a model's thinking cannot drive that."""
    text = _CONTROL_CHARACTERS.sub("", text)
    dim = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    print(f"\x1b[2m{text}\x1b[0m" if dim else text, end=end, file=sys.stderr, flush=True)


def print_reasoning(response: StreamingResponse, streaming: bool) -> None:
    """Prints a reply's thinking to stderr, and returns once its text has begun or it has ended."""
    if not streaming:
        response.join()
    printed = 0
    changed = threading.Event()
    response.on_change = changed.set
    try:
        while True:
            changed.clear()
            thinking_is_over = response.stopped or bool(response.text)  # Read first, so that no reasoning is missed.
            new = response.reasoning[printed:]
            if new:
                label = "" if printed else "Thinking: "
                note(label + _CONTROL_CHARACTERS.sub("", new), end="")
                printed += len(new)
            if thinking_is_over:
                return
            changed.wait()
    finally:
        if printed:
            note("")


def print_reply(response: StreamingResponse, streaming: bool, color: str | None = None) -> None:
    """Prints a reply. On Ctrl+C it stops the reply, prints what there is of it, and raises KeyboardInterrupt again."""
    try:
        try:
            print_reasoning(response, streaming)
            for text in response:
                print(paint(text, color), end="", flush=True)
        except KeyboardInterrupt:
            response.stop()
            print(paint("".join(response), color), end="")
            raise
    finally:
        response.stop()
        print(flush=True)


def print_typed_reply(response: StreamingResponse, color: str | None = None) -> None:
    """Prints a typed reply only once it is complete, so that a program that reads it never gets half an answer."""
    try:
        print_reasoning(response, streaming=True)
    except KeyboardInterrupt:
        response.stop()
        raise
    print(paint(read_whole(response, typed=True).text, color), flush=True)


def _print_probabilities(probabilities: dict[str, Any], field: str = "") -> None:
    """Prints a line for the choices, or one for each field of a schema."""
    if all(isinstance(shares, dict) for shares in probabilities.values()):
        for name, shares in probabilities.items():
            _print_probabilities(shares, f"{name}: ")
    else:
        note(field + ", ".join(f"{value}: {share:.1%}" for value, share in probabilities.items()))


def print_stats(response: StreamingResponse) -> None:
    """Prints a reply's scores, probabilities, token counts and speed to stderr."""
    for record in response.score_records():
        note(json.dumps(record))
    _print_probabilities(response.probabilities or {})
    if response.reasoning_truncated:
        note("The thinking was ended at its budget. --max-thinking-tokens raises that.")
    stats = response.stats
    ending = {"length": ", cut off at the length limit", "cancelled": ", stopped"}.get(response.finish_reason or "", "")
    note(
        f"[prompt: {stats.input_tokens} new tokens, {stats.cached_tokens} cached, "
        f"{stats.embed_time + stats.prefill_time:.2f} s | "
        f"reply: {stats.output_tokens} tokens, {stats.decode_rate:.1f} tokens/s{ending}]"
    )


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def read_lines(color: str | None) -> Iterator[str]:
    """Yields lines until the end of input. At a terminal they can be edited, and Ctrl+C twice in a row leaves."""
    if not is_interactive():
        yield from piped_lines()
        return
    with suppress(ImportError):
        import readline  # Importing it gives input() editing and history.

        readline.parse_and_bind("set enable-bracketed-paste on")  # so that pasted lines make one message
    # \x01 and \x02 tell readline that the colour codes between them take no room.
    prompt = re.sub(r"(\x1b\[\d+m)", "\x01\\1\x02", paint(">> ", color)) if sys.stdout.isatty() else ""
    last_press = -math.inf
    while True:
        try:
            if not prompt:
                print(">> ", end="", file=sys.stderr, flush=True)
            line = input(prompt)
        except EOFError:
            note("")
            return
        except KeyboardInterrupt:
            if time.monotonic() - last_press < _DOUBLE_PRESS_SECONDS:
                note("")
                raise
            last_press = time.monotonic()
            note("\nPress Ctrl+C again, or Ctrl+D, to leave.")
        else:
            yield line
