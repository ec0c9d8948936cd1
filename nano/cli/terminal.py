"""Replies to stdout, statistics to stderr, and lines from the keyboard."""

import json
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

COLORS = {
    name: 30 + number
    for number, name in enumerate(("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"))
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_DOUBLE_PRESS_SECONDS = 2


def paint(text: str, color: str | None) -> str:
    """For a terminal. Control characters go, so that a model's output cannot drive it."""
    if not sys.stdout.isatty():
        return text
    text = _CONTROL_CHARACTERS.sub("", text)
    return f"\x1b[{COLORS[color]}m{text}\x1b[0m" if color and not os.environ.get("NO_COLOR") else text


def note(text: str, end: str = "\n") -> None:
    dim = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    print(f"\x1b[2m{text}\x1b[0m" if dim else text, end=end, file=sys.stderr, flush=True)


def print_reasoning(response: StreamingResponse, streaming: bool) -> None:
    """Prints a reply's thinking to stderr, and returns once its text has begun or it has ended."""
    if not streaming:
        response.join()
    printed, over = 0, False
    changed = threading.Event()
    response.on_change = changed.set
    try:
        while not over:
            changed.clear()
            over = response.stopped or bool(response.text)
            if new := response.reasoning[printed:]:
                note(("" if printed else "Thinking: ") + _CONTROL_CHARACTERS.sub("", new), end="")
                printed += len(new)
            if not over:
                changed.wait()
    finally:
        if printed:
            note("")


def print_reply(response: StreamingResponse, streaming: bool, color: str | None = None) -> None:
    """Ctrl+C stops the reply and is passed on, once what there is of the reply has been printed."""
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
    """Only a complete one, so that a program that reads the output never gets half an answer."""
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
    """Lines until the end of input. At a terminal they can be edited, and Ctrl+C twice in a row leaves."""
    if not is_interactive():
        yield from piped_lines()
        return
    with suppress(ImportError):
        import readline  # which is what gives input() editing and history

        readline.parse_and_bind("set enable-bracketed-paste on")  # so that pasted lines make one message
    # The marks tell readline that the colour codes take no room.
    prompt = re.sub(r"(\x1b\[\d+m)", "\x01\\1\x02", paint(">> ", color)) if sys.stdout.isatty() else ""
    last_press = -float(_DOUBLE_PRESS_SECONDS)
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
