"""Tokenizes long text in pieces. Tokenizing a text whole takes up to 500 times its size in memory."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from nano.device.shares import borrow_memory, lendable_bytes
from nano.errors import ContextError, TooLarge

Encode = Callable[[str], list[int]]

PIECE = 16_000
"""The characters that are tokenized at a time."""
_OVERLAP = 500
"""The characters on each side of a cut that may bear on its tokens. No token is nearly as long."""
_WORD_END = re.compile(r"(?<=\w)(?=\W)|(?<=\S)(?=\s)")
_CUTS_TRIED = 8
_WORKING_BYTES_PER_BYTE = 500
_BYTES_PER_TOKEN = 40
"""What a token takes in a list."""


class TextTooLong(ContextError):
    """Text that is so far beyond the context that its tokens were not counted to the end."""


def is_far_over(encode: Encode, texts: Iterable[str], limit: int) -> bool:
    """Returns whether the texts have over twice `limit` tokens. The work is bounded by that, and not by their length.

    A blind cut adds a token or two, which the factor of two more than covers. Whitespace at a cut is not counted,
    because templates and some control tokens swallow it.
    """
    pieces = (text[start : start + PIECE].strip() for text in texts for start in range(0, len(text), PIECE))
    counts = itertools.accumulate(len(encode(piece)) for piece in pieces)
    return any(count > 2 * limit for count in counts)


def _is_boundary(encode: Encode, text: str, position: int) -> bool:
    """Returns whether the text after the position leaves the tokens before it as they are."""
    start = position - _OVERLAP
    before = encode(text[start:position])
    return encode(text[start : position + _OVERLAP])[: len(before)] == before


def _cuts(encode: Encode, text: str) -> Iterator[int]:
    """Yields the end of each piece: a word's end about every PIECE characters, if there is one, and the text's end."""
    for near in range(PIECE, len(text) - _OVERLAP, PIECE):
        word_ends = (match.start() for match in _WORD_END.finditer(text, near, near + PIECE // 2))
        boundaries = (end for end in itertools.islice(word_ends, _CUTS_TRIED) if _is_boundary(encode, text, end))
        yield from itertools.islice(boundaries, 1)
    yield len(text)


def memory_to_tokenize(text: str, why_whole: str) -> AbstractContextManager[None]:
    """Borrows what it takes to tokenize a text whole, if it is long. `why_whole` is for the refusal."""
    if len(text) <= 2 * PIECE:
        return nullcontext()
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return borrow_memory(f"Tokenizing {len(text):,} characters {why_whole}", size * _WORKING_BYTES_PER_BYTE)


def encode_in_pieces(encode: Encode, text: str) -> list[int]:
    """Returns the tokens that `encode` would give for the whole text. Raises TooLarge if there is no room for them."""
    tokens: list[int] = []
    room = lendable_bytes() // _BYTES_PER_TOKEN
    for start, end in itertools.pairwise(itertools.chain([0], _cuts(encode, text))):
        # Many tokenizers treat the start of a text specially, so a piece is read after the end of the one before.
        lead = text[max(start - _OVERLAP, 0) : start]
        piece = lead + text[start:end]
        with memory_to_tokenize(piece, "without a break between words"):
            tokens += encode(piece)[len(encode(lead)) :]
        if len(tokens) > room:
            raise TooLarge(f"The text has over {room:,} tokens, which do not fit in memory. Tokenize it in parts.")
    return tokens
