"""A prompt as rows that are known by their content, which is what makes reuse of the cache safe."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nano.arrays import Array, to_numpy
from nano.engines.protocol import Engine
from nano.errors import InputError
from nano.prompt.thinking import ThinkingBlock


@dataclass(frozen=True)
class Rows:
    keys: list[int] = field(default_factory=list)
    """A token, or for any other row a negative hash of its bytes."""
    embeddings: dict[int, Array] = field(default_factory=dict)
    """The rows with negative keys."""
    thinking: ThinkingBlock | None = field(default=None, compare=False)
    """The block that may follow, if these rows are a chat's prompt. A slice or a sum has none."""

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.keys + other.keys, self.embeddings | other.embeddings)

    def __getitem__(self, span: slice) -> "Rows":
        keys = self.keys[span]
        return Rows(keys, {key: self.embeddings[key] for key in keys if key < 0})


class Continuation(np.ndarray[Any, Any]):
    """Embeddings that remember the rows before them, so that leaving out `kv_cache=` cannot lose a conversation."""

    preceding: Rows | None = None
    thinking: ThinkingBlock | None = None

    def __array_finalize__(self, original: Any) -> None:
        if isinstance(original, Continuation) and original.shape == self.shape:
            self.preceding = original.preceding
            self.thinking = original.thinking


def _key(row: Array) -> int:
    # Hashed in pieces under 2 KB, because hashlib hands over the GIL for anything longer.
    digest, data = hashlib.blake2b(digest_size=8), row.tobytes()
    for start in range(0, len(data), 2000):
        digest.update(data[start : start + 2000])
    return -1 - (int.from_bytes(digest.digest(), "little") >> 1)


def token_list(tokens: Any, vocab_size: int) -> list[int]:
    """Checks token ids given as a number, a list, or an array or tensor of shape [N] or [1, N]."""
    array = to_numpy(tokens)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"Token ids must be integers, not {array.dtype if array.ndim else type(tokens).__name__}.")
    if array.ndim > 2 or (array.ndim == 2 and len(array) != 1):
        raise InputError(f"Token ids must have shape [N] or [1, N], not {list(array.shape)}.")
    ids: list[int] = array.ravel().tolist()
    if wrong := [token for token in ids if not 0 <= token < vocab_size]:
        raise InputError(f"{wrong[0]} is not a token of this model, whose ids run from 0 to {vocab_size - 1}.")
    return ids


class Embedder:
    """Converts between rows and embeddings. A token's embedding that comes back is recognized as that token."""

    def __init__(self, engine: Engine) -> None:
        self._embed: Callable[[Array], Array] = engine.embed
        self._width, self._possible = engine.limits.width, engine.limits.takes_embeddings
        self._tokens: dict[int, int] = {}  # at most one entry for each token of the vocabulary

    def _check_possible(self) -> None:
        if not self._possible:
            raise InputError("This engine neither gives nor takes embeddings. Use text or token ids, or api='mlc'.")

    def embed(self, rows: Rows) -> Array:
        """float32 [1, rows, width]."""
        self._check_possible()
        tokens = sorted({key for key in rows.keys if key >= 0})
        vectors = dict(zip(tokens, self._embed(np.array(tokens)), strict=True)) if tokens else {}
        self._tokens.update((_key(vector), token) for token, vector in vectors.items())
        vectors |= rows.embeddings
        return np.array([vectors[key] for key in rows.keys], np.float32).reshape(1, len(rows), self._width)

    def recognize(self, embeddings: Array) -> Rows:
        self._check_possible()
        if embeddings.shape[-1:] != (self._width,) or embeddings.shape[:-2] not in ((), (1,)) or embeddings.ndim < 2:
            raise InputError(f"Embeddings must have shape [1, N, {self._width}], not {list(embeddings.shape)}.")
        vectors = np.array(embeddings, np.float32).reshape(-1, self._width)  # a copy, which the caller cannot change
        if not np.isfinite(vectors).all():
            raise InputError("The embeddings hold NaN or infinity.")
        keys = [self._tokens.get(key, key) for key in map(_key, vectors)]
        return Rows(keys, {key: vector.copy() for key, vector in zip(keys, vectors, strict=True) if key < 0})
