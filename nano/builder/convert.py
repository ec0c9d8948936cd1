"""Writes a bundle's weights, a few rows at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from nano.arrays import round_up
from nano.device.cpu import default_threads
from nano.errors import ModelError
from nano.weights.bundle import Entry
from nano.weights.checkpoint import Checkpoint
from nano.weights.imported import ImportedMatrix
from nano.weights.layout import TILE, pack, pack_dense
from nano.weights.plan import TensorPlan
from nano.weights.plan.decoder import RowTable
from nano.weights.row_table import pack_rows

_VALUES_AT_ONCE = 1 << 19
_ALIGNMENT = 64
_MOST_THREADS = 4


def lay_out(plans: list[TensorPlan]) -> dict[str, Entry]:
    """Returns where each tensor lies in the weights file."""
    entries = {}
    offset = 0
    for plan in plans:
        entries[plan.name] = Entry(offset, plan.nbytes, plan.format)
        offset = round_up(offset + plan.nbytes, _ALIGNMENT)
    return entries


def check_shapes(checkpoint: Checkpoint, plans: list[TensorPlan]) -> None:
    for plan in plans:
        for name, shape in plan.sources.items():
            checkpoint.expect(name, shape)


def _piece(checkpoint: Checkpoint, plan: TensorPlan, rows: range) -> bytes:
    """Returns some rows of a tensor, quantized and packed."""
    values = plan.read(checkpoint, rows.start, rows.stop)
    if plan.method is None:
        return values.tobytes()
    if max(values.max(), -values.min()) > np.finfo(np.float16).max:
        raise ModelError(f"{' or '.join(plan.sources)} holds values too large for float16. Use api='hf'.")
    if isinstance(plan, RowTable):
        return pack_rows(values, plan.rounded).tobytes()
    return pack(plan.method.round(values), plan.method.bits) if plan.method.round else pack_dense(values)


def _pieces(checkpoint: Checkpoint, plan: TensorPlan) -> Iterator[bytes]:
    if isinstance(plan, ImportedMatrix):
        yield from plan.pieces(checkpoint)
        return
    step = round_up(math.ceil(_VALUES_AT_ONCE / len(plan.columns)), TILE)
    threads = min(default_threads(), _MOST_THREADS)
    spans = [range(start, start + step) for start in range(0, len(plan.rows), step)]
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(spans), 4 * threads):  # so that pieces cannot pile up behind a slow disk
            yield from pool.map(partial(_piece, checkpoint, plan), spans[first : first + 4 * threads])


def write_weights(checkpoint: Checkpoint, plans: list[TensorPlan], path: Path, advance: Callable[[int], None]) -> None:
    """Writes the weights file, and calls `advance` with the size of each piece."""
    entries = lay_out(plans)
    with path.open("wb") as file:
        for plan in plans:
            file.seek(entries[plan.name].offset)
            for piece in _pieces(checkpoint, plan):
                advance(file.write(piece))
