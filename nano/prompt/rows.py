"""A prompt as rows that are known by their content, which is what makes reuse of the cache safe."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from nano.arrays import Array, to_numpy
from nano.errors import InputError
from nano.prompt.thinking import ThinkingBlock


class Media(Protocol):
    """An input that an encoder turns into rows, such as a picture."""

    def preprocess(self) -> Iterator[Array]:
        """Decodes it, and yields the encoder's input for each of its tiles."""


@dataclass(frozen=True, eq=False)
class Tile:
    """The part of a picture that one run of the vision tower encodes."""

    media: Media
    number: int
    """Its place among the tiles of `media`."""
    keys: range
    """The keys of its rows. They follow from the input, so they are known before anything is encoded."""
    from_file: bool = False
    """Whether `media` must be decoded first, which can wait for memory and take seconds."""


@dataclass(frozen=True)
class Rows:
    """A model's input. A row is one position in it: a token, a piece of a picture, or an embedding from the caller."""

    keys: list[int] = field(default_factory=list)
    """A token's id, or a negative hash for any other row."""
    embeddings: dict[int, Array] = field(default_factory=dict)
    """The rows that the caller gave as numbers, by their keys."""
    tiles: dict[int, Tile] = field(default_factory=dict, compare=False)
    """The tile from which each of the other negative keys can be encoded."""
    thinking: ThinkingBlock | None = field(default=None, compare=False)
    """The thinking block that may follow, if these rows are a chat's prompt. A slice or a sum has none."""

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.keys + other.keys, self.embeddings | other.embeddings, self.tiles | other.tiles)

    def __getitem__(self, span: slice) -> "Rows":
        keys = self.keys[span]
        embeddings = {key: self.embeddings[key] for key in keys if key in self.embeddings}
        tiles = {key: self.tiles[key] for key in keys if key in self.tiles}
        return Rows(keys, embeddings, tiles)


def key_from_hash(digest: bytes) -> int:
    """Returns a negative key, which no token can have, from the first eight bytes of a hash."""
    return -1 - (int.from_bytes(digest[:8], "little") >> 1)


def token_list(tokens: Any, vocab_size: int) -> list[int]:
    """Checks token ids given as a number, a list, or an array or tensor of shape [N] or [1, N], and lists them."""
    array = to_numpy(tokens)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"Token ids must be integers, not {array.dtype if array.ndim else type(tokens).__name__}.")
    if array.ndim > 2 or (array.ndim == 2 and len(array) != 1):
        raise InputError(f"Token ids must have shape [N] or [1, N], not {list(array.shape)}.")
    ids: list[int] = array.ravel().tolist()
    for token in ids:
        if not 0 <= token < vocab_size:
            raise InputError(f"{token} is not a token of this model, whose ids run from 0 to {vocab_size - 1}.")
    return ids
