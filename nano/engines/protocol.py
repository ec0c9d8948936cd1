"""What the scheduler asks of an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.cache.sequence import Sequence as CachedSequence
from nano.cache.states import StateSlots
from nano.cache.windows import WindowPages
from nano.weights.program import PAGE

MAX_RECURRENT_SEQUENCES = 4
"""How many sequences of a recurrent model run at once. As many again are kept, and each state takes megabytes."""


@dataclass(frozen=True)
class OutputRequest:
    """Says what a step returns for the last `rows` rows of a chunk."""

    rows: int
    logits: bool = False
    """Whether to return the logits, as float32 [rows, vocabulary]. Otherwise it is only each row's argmax."""
    allowed: Array | None = None
    """The tokens that the argmax may choose, as uint32 words with token t in bit t % 32 of word t // 32."""

    def answer(self, logits: Array) -> Array:
        """Returns what is wanted, given those rows' logits. It is for an engine that has no argmax of its own."""
        if self.logits:
            return logits
        if self.allowed is not None:
            allowed = np.unpackbits(self.allowed.view(np.uint8), count=logits.shape[1], bitorder="little")
            logits = np.where(allowed, logits, -np.inf)
        return np.asarray(logits.argmax(-1))


@dataclass(frozen=True)
class Chunk:
    """The new rows of one sequence in a step."""

    keys: list[int]
    """Each row's key is a token id, or a negative hash to look up in `embeddings` and then in `media_slots`."""
    embeddings: Mapping[int, Array]
    pages: Sequence[int]
    """All of the sequence's pages, with room for the new rows."""
    start: int
    """How many rows are in those pages already."""
    positions: Sequence[int]
    want: OutputRequest
    sequence: CachedSequence = field(default_factory=CachedSequence)
    """The handle by which an engine that keeps a state for each sequence knows this one."""
    attention: Array | None = None
    """A sum for each row so far, to which the compiled engine adds the attention that it gets from the new rows."""
    media_slots: Mapping[int, int] = field(default_factory=dict)
    """Maps the key of each row that is in the engine's media store to its slot there."""
    states: StateSlots | None = None
    """Where a recurrent model's states are. By default there is one, in the first slot, which the chunk updates."""
    lookahead: int = 0
    """How many of its last rows are there only to be seen by the earlier rows of their picture. `want` ends before."""

    def slots(self) -> list[int]:
        """Returns the cache slot of each new row."""
        return [self.pages[row // PAGE] * PAGE + row % PAGE for row in range(self.start, self.start + len(self.keys))]


class DraftHeadEngine(Protocol):
    """Runs a trained draft head between two steps. Any cache that it has lies in the decoder's pages."""

    def hidden_states(self, rows: int) -> Array:
        """Returns the head's input for each row of the step that has just ended, before anything else runs."""

    def follow(self, chunks: Sequence[Chunk], hidden: Array) -> None:
        """Adds rows to the head's cache. Each row's key is the token that follows it."""

    def propose(self, pages: Sequence[int], row: int, hidden: Array, token: int, count: int) -> list[int]:
        """Returns up to `count` tokens that may come after `token`, which follows that row."""


@dataclass(frozen=True)
class Limits:
    """An engine's sizes and abilities."""

    width: int
    """The number of floats in an embedding."""
    vocab_size: int
    context: int
    pages: int
    rows: int
    """The most rows in one step."""
    outputs: int
    """The most rows that one step may be asked about."""
    can_shift: bool
    """Whether a Move may change a row's position."""
    takes_embeddings: bool = True
    media_rows: int = 0
    """The number of slots in the media store. It is 0 for a model that has no vision tower."""
    page_size: int = PAGE
    """The number of rows in a page of the KV cache."""
    states: int = 0
    """The number of slots for a recurrent model's states, if the cache is to keep checkpoints in them."""
    windows: WindowPages | None = None
    """The pages of the layers with a sliding window, if those keep only their window."""
    two_way_pictures: bool = False
    """Whether all rows of a picture see each other, and so must be in one step."""
    draft_head: DraftHeadEngine | None = None


@runtime_checkable
class MediaEncoder(Protocol):
    """An engine that can run a vision tower, and keep its output rows in a store on the device.

    The caller decides which slots of the store are free. Steps leave the latest tile's results as they are.
    """

    def encode_tile(self, pixels: Array) -> None:
        """Runs the tower on normalized float32 [height, width, 3], and reads nothing back."""

    def store_tile(self, slots: Sequence[int]) -> None:
        """Copies the latest tile's prompt rows into the store: one distinct slot under `media_rows` for each."""

    def read_tile(self) -> Array:
        """Returns the latest tile's prompt rows, as float32 [rows, width]."""

    def read_hidden_state(self) -> Array:
        """Returns the tower's last hidden state for the latest tile."""

    def read_media(self, slots: Sequence[int]) -> Array:
        """Returns stored rows, as `read_tile` gave them."""


@runtime_checkable
class SerializableCache(Protocol):
    """An engine whose cache pages can be saved and restored."""

    identity: str
    """A string that is equal for all engines that can take each other's pages. Saved caches hold it."""

    def page_bytes(self, with_window: bool) -> int:
        """Returns the size of a page, with or without the layers that have a sliding window."""

    def read_page(self, page: int) -> bytes:
        """Returns a page's contents. They lack the sliding-window layers if the page has lost its window page."""

    def write_page(self, page: int, data: bytes) -> None: ...

    def state_bytes(self) -> int: ...

    def read_state(self, slot: int) -> bytes: ...

    def write_state(self, slot: int, data: bytes) -> None: ...


class Engine(Protocol):
    """Runs steps of a decoder over a paged KV cache. Only `embed` may be called from more than one thread."""

    limits: Limits

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        """Writes the chunks' rows to the cache, and returns what each wants."""

    def move(self, moves: Sequence[Move]) -> None:
        """Copies rows between cache slots. No move may read a slot that an earlier one wrote."""

    def embed(self, tokens: Array) -> Array:
        """Returns the tokens' embeddings as float32 [tokens, width], exactly as a step would use them."""

    def close(self) -> None: ...
