"""Reads a sentencepiece model, which is a protocol buffer.

The library's own reader works only with the newest protobuf, which other packages on a board often hold back.
The field numbers and defaults are those of sentencepiece_model.proto.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from nano.errors import ModelError

SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model")
RESAVE_TOKENIZER = "Load its tokenizer in transformers and save_pretrained() it."
_VARINT, _BYTES = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}
"""The bytes in a value of each of the other wire types."""
_UNIGRAM, _BPE = 1, 2


class PieceKind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Piece(NamedTuple):
    text: str
    score: float
    kind: PieceKind


@dataclass(frozen=True)
class SentencePieceModel:
    """The pieces in the order of their ids, and the settings that decide how a text is cut into them."""

    pieces: list[Piece]
    is_bpe: bool
    """Whether pieces are merged in the order of their scores. Otherwise it is a unigram model."""
    byte_fallback: bool
    character_map: bytes
    """The compiled rules of its Unicode normalization, if it has any."""
    adds_prefix: bool
    """Whether it puts a space before the text."""
    squeezes_spaces: bool

    def texts(self, *kinds: PieceKind) -> list[str]:
        return [piece.text for piece in self.pieces if piece.kind in kinds]


def find_sentencepiece(folder: Path) -> Path | None:
    """Returns the folder's sentencepiece model, if that is its only tokenizer."""
    if (folder / "tokenizer.json").is_file():
        return None
    return next((folder / name for name in SENTENCEPIECE_FILES if (folder / name).is_file()), None)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Returns the integer at a position, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << (7 * count)
        if byte < 128:
            return value, position + count + 1
    raise ValueError("an integer has no end")


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Yields each field's number, with its value as an integer or as bytes."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            value, position = _varint(message, position)
            yield number, value
            continue
        length, start = _varint(message, position) if wire_type == _BYTES else (_FIXED_LENGTHS[wire_type], position)
        position = start + length
        if position > len(message):
            raise ValueError("a field is cut short")
        yield number, message[start:position]


def _piece(message: bytes) -> Piece:
    fields = dict(_fields(message))
    (score,) = struct.unpack("<f", fields.get(2, bytes(4)))
    return Piece(fields[1].decode(), score, PieceKind(fields.get(3, PieceKind.NORMAL)))


def read_sentencepiece(path: Path) -> SentencePieceModel:
    try:
        fields = list(_fields(path.read_bytes()))
        pieces = [_piece(message) for number, message in fields if number == 1]
        trainer, normalizer = (dict(_fields(dict(fields)[number])) for number in (2, 3))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, struct.error):
        raise ModelError(
            f"{path} is damaged, or is not a sentencepiece model. Download it again, with `git lfs pull` in a clone."
        ) from None
    algorithm = trainer.get(3, _UNIGRAM)
    space_is_suffix = trainer.get(24, False)
    escapes_spaces = normalizer.get(5, True)
    if algorithm not in (_UNIGRAM, _BPE) or space_is_suffix or not escapes_spaces:
        raise ModelError(
            f"nano converts only the usual BPE and unigram models of sentencepiece, and {path} is neither."
        )
    return SentencePieceModel(
        pieces=pieces,
        is_bpe=algorithm == _BPE,
        byte_fallback=bool(trainer.get(35, False)),
        character_map=normalizer.get(2, b""),
        adds_prefix=bool(normalizer.get(3, True)),
        squeezes_spaces=bool(normalizer.get(4, True)),
    )
