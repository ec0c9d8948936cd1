"""Works out a clip's place in a prompt: which frames fit, at what size, and the keys of their rows."""

import bisect
import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nano.arrays import Array, ceil_div
from nano.errors import ContextError
from nano.media.limits import Size, image_bytes
from nano.media.video.clip import Video, spread
from nano.media.video.frame_source import BATCH_BYTES, MOST_FRAMES, FrameSource
from nano.media.video.layouts import VideoLayout
from nano.prompt.rows import Rows, Tile, key_from_hash
from nano.prompt.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

CONTEXT_SHARE = 0.75
"""The part of the context that the clips of one turn may take. The rest is for the questions and the replies."""


class ClipTooLong(ContextError):
    """A clip of which not even two frames fit its share of the context."""


class Sampling(NamedTuple):
    """The frames of a clip that a model is shown."""

    indices: list[int]
    wanted: int
    """The number of frames that it would be shown if there were room."""
    tokens: int
    view_size: Size


@lru_cache(maxsize=64)
def warn_of_fewer_frames(shown: int, wanted: int, seconds: int, reason: str) -> None:
    """Says that a clip has lost frames. It says so once for all clips that are alike, as a camera's are."""
    logger.warning("A clip of %d s is shown as %d frames in place of %d, %s", seconds, shown, wanted, reason)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Frames that are decoded together, which is the `Media` of their tiles."""

    frames: FrameSource
    indices: Sequence[int]
    layout: VideoLayout
    view_size: Size

    def preprocess(self) -> Iterator[Array]:
        layout = self.layout
        views = self.frames.views(self.indices, lambda image: layout.view(image, self.view_size), self.view_size)
        while views:
            pixels = [layout.normalize(views.pop(0)) for _ in range(layout.frames_per_tile)]
            yield np.stack(pixels) if len(pixels) > 1 else pixels[0]

    def tiles(self) -> Iterator[Tile]:
        """Yields its tiles, whose keys follow from the frames and from all the preprocessing."""
        identities = [self.frames.identity(index) for index in self.indices]
        digest = hashlib.sha256(repr((identities, self.view_size, self.layout.fingerprint)).encode()).digest()
        count = len(self.indices) // self.layout.frames_per_tile
        rows = self.layout.rows(self.view_size)
        keys = range(key_from_hash(digest) - count * rows, key_from_hash(digest))
        for number in range(count):
            yield Tile(self, number, keys[number * rows : (number + 1) * rows], self.frames.is_file)


class ClipLayout:
    """How one model lays out clips in its prompts."""

    def __init__(self, layout: VideoLayout, tokenizer: Vocabulary, context: int, default_detail: str) -> None:
        self.layout = layout
        self._tokenizer = tokenizer
        self._context = context
        self._default_detail = default_detail
        self._samplings: WeakKeyDictionary[Video, dict[tuple[str, int], Sampling]] = WeakKeyDictionary()

    def _markup(self, video: Video, indices: Sequence[int], rows: int) -> str:
        return self.layout.markup([video.frames.times[index] for index in indices], video.duration, rows)

    def _sampled(self, video: Video, max_frames: int, detail: str, room: int) -> Sampling:
        """Samples a clip as the model's processor would, given that limit. It may still be over `room` tokens."""
        layout = self.layout
        total = len(video.frames.times)
        indices = spread(total, max_frames) if video.is_sampled else layout.sample(video, max_frames)
        tiles = ceil_div(len(indices), layout.frames_per_tile)
        text_tokens = len(self._tokenizer.encode(self._markup(video, indices, 0)))
        view_size = layout.view_size(video.size, len(indices), detail, (room - text_tokens) // tiles)
        return Sampling(indices, len(indices), text_tokens + tiles * layout.rows(view_size), view_size)

    def _fitted(self, video: Video, detail: str, room: int) -> Sampling:
        max_frames = video.max_frames or (MOST_FRAMES if video.is_sampled else min(self.layout.max_frames, MOST_FRAMES))
        whole = self._sampled(video, max_frames, detail, room)
        if whole.tokens <= room:
            return whole
        fitting = bisect.bisect_right(
            range(1, whole.wanted), room, key=lambda frames: self._sampled(video, frames, detail, room).tokens
        )
        advice = "raise max_context_len (--max-context-len)."
        if fitting < 2:  # One frame would be no clip.
            fewest = self._sampled(video, min(whole.wanted, 2), detail, room)
            raise ClipTooLong(
                f"A clip takes at least {fewest.tokens} tokens, but has room for {room} in the context of "
                f"{self._context}. To make room, {advice}"
            )
        fitted = self._sampled(video, fitting, detail, room)._replace(wanted=whole.wanted)
        reason = f"to fit the context of {self._context} tokens. For more, cut the clip, or {advice}"
        warn_of_fewer_frames(len(fitted.indices), whole.wanted, round(video.duration), reason)
        return fitted

    def sample(self, video: Video, detail: str | None, clips: int) -> Sampling:
        """Returns the frames that are shown, if so many clips share the room. It raises ContextError if none fit."""
        detail = detail or self._default_detail
        known = self._samplings.setdefault(video, {})
        if (detail, clips) not in known:
            known[detail, clips] = self._fitted(video, detail, int(CONTEXT_SHARE * self._context) // clips)
        return known[detail, clips]

    def place(self, video: Video, detail: str | None, clips: int) -> tuple[str, Rows]:
        """Returns the clip's markup, and the rows that its row tokens stand for. No frame is decoded."""
        layout = self.layout
        indices, _, _, view_size = self.sample(video, detail, clips)
        markup = self._markup(video, indices, layout.rows(view_size))
        indices = indices + indices[-1:] * (-len(indices) % layout.frames_per_tile)
        # Given frames are keyed tile by tile, so that a camera's next clip finds those that it shares with the last.
        batch = layout.frames_per_tile
        if not video.has_given_frames:
            batch *= max(BATCH_BYTES // (batch * image_bytes(view_size)), 1)
        tiles = [
            tile
            for first in range(0, len(indices), batch)
            for tile in _Batch(video.frames, indices[first : first + batch], layout, view_size).tiles()
        ]
        keys = [key for tile in tiles for key in tile.keys]
        return markup, Rows(keys, tiles={key: tile for tile in tiles for key in tile.keys})
