"""Converts between rows and embeddings, for callers who want the numbers themselves. Chats never need them."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.decoding.reply_size import embedding_array
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.prompt.pictures import PictureLayout
from nano.prompt.rows import Rows, Tile, key_from_hash
from nano.prompt.thinking import ThinkingBlock
from nano.scheduler.loop import Scheduler

_HASHED_AT_ONCE = 2000
"""hashlib releases the GIL for more than 2 KB, and winning it back would take longer than the hash."""


class ChatEmbeddings(np.ndarray[Any, Any]):
    """The array that `embed_chat` returns.

    It remembers the rows before it, so that a caller who leaves out `kv_cache=` does not lose the conversation.
    """

    preceding: Rows | None = None
    thinking: ThinkingBlock | None = None

    def __array_finalize__(self, original: Any) -> None:
        if isinstance(original, ChatEmbeddings) and original.shape == self.shape:
            self.preceding = original.preceding
            self.thinking = original.thinking


def content_key(embedding: Array) -> int:
    """Returns the key of a row that is known only by its numbers."""
    data = embedding.tobytes()
    digest = hashlib.blake2b(digest_size=8)
    for start in range(0, len(data), _HASHED_AT_ONCE):
        digest.update(data[start : start + _HASHED_AT_ONCE])
    return key_from_hash(digest.digest())


class Embedder:
    """Hands out embeddings, and recognizes them when they come back, so that they match the cache as before."""

    def __init__(self, scheduler: Scheduler, pictures: PictureLayout | None) -> None:
        self._scheduler = scheduler
        self._limits = scheduler.engine.limits
        self.width = self._limits.width
        self.pictures = pictures
        # Both tables go from a content key to the key of the row that was handed out.
        self._tokens: dict[int, int] = {}  # It has at most one entry for each token of the vocabulary.
        self._picture_rows: OrderedDict[int, int] = OrderedDict()
        self._picture_rows_lock = threading.Lock()

    def embed(self, rows: Rows) -> Array:
        """Returns float32 [1, rows, width]. It encodes any tile that is not in the media store."""
        self._check_possible()
        embeddings = embedding_array(len(rows), self.width)
        vectors = self._embed_tokens(rows) | self._embed_tiles(rows) | rows.embeddings
        for position, key in enumerate(rows.keys):
            embeddings[position] = vectors[key]
        return embeddings[None]

    def embed_with_hidden_state(self, picture: Picture, detail: str | None) -> tuple[Array, Array]:
        """Runs the tower on a picture. Returns its rows, and the tower's last hidden state for each tile."""
        assert self.pictures
        encoded = self._encode(self.pictures.place(picture, detail).tiles, with_hidden_state=True)
        _, rows, hidden_states = zip(*encoded, strict=True)
        return np.concatenate(rows)[None], np.stack(hidden_states)

    def recognize(self, embeddings: Array) -> Rows:
        """Checks embeddings from a caller, and returns them as rows."""
        self._check_possible()
        if embeddings.shape[-1:] != (self.width,) or embeddings.shape[:-2] not in ((), (1,)) or embeddings.ndim < 2:
            raise InputError(f"Embeddings must have shape [1, N, {self.width}], not {list(embeddings.shape)}.")
        vectors = np.array(embeddings, np.float32).reshape(-1, self.width)  # The caller cannot change this copy.
        if not np.isfinite(vectors).all():
            raise InputError("The embeddings hold NaN or infinity.")
        keys = [self._key_of(vector) for vector in vectors]
        return Rows(keys, {key: vector.copy() for key, vector in zip(keys, vectors, strict=True) if key < 0})

    def _key_of(self, embedding: Array) -> int:
        """Returns the key of the token or the picture's row that was handed out as this, or else its content key."""
        content = content_key(embedding)
        if content in self._tokens:
            return self._tokens[content]
        return self._picture_rows.get(content, content)

    def _check_possible(self) -> None:
        if not self._limits.takes_embeddings:
            raise InputError("This engine neither gives nor takes embeddings. Use text or token ids, or api='mlc'.")
        self._scheduler.queue.check_open()

    def _embed_tokens(self, rows: Rows) -> dict[int, Array]:
        tokens = sorted({key for key in rows.keys if key >= 0})
        if not tokens:
            return {}
        vectors = dict(zip(tokens, self._scheduler.engine.embed(np.array(tokens)), strict=True))
        self._tokens.update((content_key(vector), token) for token, vector in vectors.items())
        return vectors

    def _embed_tiles(self, rows: Rows) -> dict[int, Array]:
        vectors: dict[int, Array] = {}
        missing = []
        for tile in dict.fromkeys(rows.tiles.values()):
            stored = self._scheduler.call(partial(self._scheduler.encoder.read_stored, tile))
            if stored is None:
                missing.append(tile)
            else:
                vectors.update(zip(tile.keys, stored, strict=True))
        for tile, encoded, _ in self._encode(missing, with_hidden_state=False):
            vectors.update(zip(tile.keys, encoded, strict=True))
        self._remember_picture_rows(vectors)
        return vectors

    def _encode(self, tiles: Iterable[Tile], with_hidden_state: bool) -> Iterator[tuple[Tile, Array, Any]]:
        """Yields each tile with its rows and its hidden state. Other requests' steps run between the tiles."""
        encode = self._scheduler.encoder.encode_and_read
        for media, group in groupby(tiles, lambda tile: tile.media):
            wanted = {tile.number: tile for tile in group}
            for number, pixels in enumerate(media.preprocess()):
                if number not in wanted:
                    continue
                rows, hidden_state = self._scheduler.call(partial(encode, wanted[number], pixels, with_hidden_state))
                yield wanted[number], rows, hidden_state

    def _remember_picture_rows(self, vectors: dict[int, Array]) -> None:
        """Notes the keys of a picture's rows. Forgetting one is safe: it then only misses the cache."""
        with self._picture_rows_lock:
            for key, vector in vectors.items():
                content = content_key(vector)
                self._picture_rows[content] = key
                self._picture_rows.move_to_end(content)
            while len(self._picture_rows) > 2 * self._limits.context:
                self._picture_rows.popitem(last=False)
