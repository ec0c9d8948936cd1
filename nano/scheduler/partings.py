"""Finds where later prompts are likely to part from this one. A recurrent model keeps its state at those lengths."""

from collections.abc import Collection

from nano.cache.media import picture_spans
from nano.prompt.rows import Rows

_LATEST_PICTURES = 3
_LONGEST_OPENING = 32
"""The most tokens with which a template opens a reply, after the end of the last turn."""


def _picture_ends(rows: Rows) -> list[int]:
    """Returns the length after each picture's last tile."""
    ends: dict[object, int] = {}
    for span in picture_spans(rows.keys):
        tile = rows.tiles.get(rows.keys[span.start])
        if tile or len(span) > 1:  # A single row without a tile is an embedding from the caller.
            ends[id(tile.media) if tile else span] = span.stop
    return sorted(ends.values())


def likely_partings(rows: Rows, turn_ends: Collection[int]) -> set[int]:
    """Returns the lengths after the system prompt, after the latest pictures, and before the last question and reply.

    A reply's opening tokens are left out, because templates that strip old reasoning write them differently later.
    """
    ends = [row + 1 for row, key in enumerate(rows.keys[:-1]) if key in turn_ends]
    partings = {*ends[:1], *ends[-2:], *_picture_ends(rows)[-_LATEST_PICTURES:]}
    if not ends or len(rows) - ends[-1] > _LONGEST_OPENING:
        partings.add(len(rows) - 1)  # This is no chat. The same prompt again needs only its last row's logits.
    return partings
