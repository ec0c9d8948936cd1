"""Reads the tool calls in a reply, whole and as it streams."""

import json
import random
import zlib

from benchmarks.fuzz import harvest
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import check_message, expect
from nano.prompt.call_text import written
from nano.prompt.calls import MARKERS, ToolCall, parse, read_python_calls
from nano.server.openai.tools import FreeReader, Function
from tests.prompt.test_call_forms import PIECES, REPLIES, WRITERS

WORDS = sorted({*harvest.keywords("nano/prompt/calls/*.py"), *(piece for piece in PIECES if len(piece) < 30)})
_TYPES = {"distance": {"type": "number"}, "note": {"type": "string"}, "fast": {"enum": [True, "a", 1]}}
_FUNCTIONS = [Function(name="move", parameters={"properties": _TYPES}), Function(name="a")]
_SPECS = [function.spec for function in _FUNCTIONS]
_CUTS = 12


def seeds() -> list[bytes]:
    texts = harvest.strings("tests/prompt/*.py", "tests/chat/*.py", "tests/server/*.py")
    replies = [text for text in texts if any(mark in text for mark in (*MARKERS, '{"name"'))]
    return [text.encode() for text in (*replies, *(f"On it.\n{reply}" for reply in REPLIES.values()))]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    text = data.decode()
    if mutator.random.random() < 0.7:
        return mutator.text(text).encode()
    calls = parse(text).calls or [ToolCall("move", {"distance": 2})]
    name, arguments, _ = mutator.random.choice(calls)
    arguments = mutator.value(arguments)
    write = mutator.random.choice(list(WRITERS.values()))
    call = write(name or "a", arguments if isinstance(arguments, dict) else {"note": arguments})
    return (mutator.random.choice(("", text)) + call).encode(errors="backslashreplace")


def _check_calls(calls: list[ToolCall]) -> None:
    for call in calls:
        if call.problem:
            check_message(call.problem)
            continue
        again = written(call.name, json.dumps(call.arguments, allow_nan=False, ensure_ascii=False))
        again.encode()
        expect(parse(again).calls == [call], "A call that is written again is read as another", call)


def _check_streaming(text: str, words: str, seed: int) -> None:
    """Whatever has been shown must stay, and the server's reader must end as it would with the whole reply."""
    cuts = sorted(random.Random(seed).sample(range(len(text) + 1), min(_CUTS, len(text))))
    reader = FreeReader(_FUNCTIONS, parallel=True)
    shown = ""
    for cut in (*cuts, len(text)):
        so_far = parse(text[:cut], complete=False).text
        expect(so_far.startswith(shown), "Streamed text is taken back", (text[:cut], shown))
        shown = so_far
        sent = reader.read(text[:cut], None).content
        expect(words.startswith(sent), "The server streams what the whole reply does not say", (text[:cut], sent))
    expect(words.startswith(shown), "Streamed and whole text differ", (shown, words))
    whole = FreeReader(_FUNCTIONS, parallel=True).read(text, "stop")
    expect(reader.read(text, "stop") == whole, "Streamed and whole calls differ")


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    words, calls = parse(text, specs=_SPECS)
    expect(text.startswith(words), "The words are not the reply's")
    _check_calls(calls[:8] + read_python_calls(text)[:8])
    _check_streaming(text, words, zlib.crc32(data))
