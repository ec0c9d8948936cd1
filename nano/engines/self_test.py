"""A short run through every kind of kernel, whose results the builder works out in numpy and stores in the bundle."""

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array
from nano.cache.prefix import Move
from nano.engines.clip import ClipEngine
from nano.engines.compiled import CompiledEngine
from nano.engines.coordinates import FIELDS
from nano.engines.protocol import Chunk, Engine, Want
from nano.errors import DeviceError

GPU_TOLERANCE = 0.05
"""Of the relative error. The GPU rounds activations to float16, and numpy does not."""

_PREFILLED, _BATCHED, _LENGTH = 40, 52, 53
_PAGES, _SPARE_PAGE, _SHIFT = [2, 0, 3, 1], 4, 7
_SAMPLES = 256

# These steps have the sizes that choose each of the GPU's kernels. Each name is for these rows' logits.
_ROWS = {
    "prefill": range(_PREFILLED - 1, _PREFILLED),
    "a short step": range(_PREFILLED, _BATCHED),
    "batched decode after a move": range(_BATCHED - 1, _LENGTH),
}


def _tokens(engine: Engine) -> list[int]:
    return [(row * 7919 + 13) % engine.limits.vocab_size for row in range(_LENGTH)]


def _sample(rows: Array) -> list[float]:
    """Without each row's mean, which in logits is large, means nothing, and would hide real errors."""
    values = (rows - rows.mean(-1, keepdims=True)).ravel()
    return [float(value) for value in values[np.linspace(0, values.size - 1, _SAMPLES).astype(int)]]


def _pixels(size: int) -> Array:
    y, x, channel = np.indices((size, size, 3))
    return np.asarray(np.sin(x / (11 + 5 * channel)) * np.cos(y / 17 + channel), np.float32)


def _picture(engine: CompiledEngine, spec: ModelSpec) -> dict[str, list[float]]:
    if not (tower := spec.vision):
        return {}
    native = tower.view == "native"
    engine.encode_tile(
        _pixels(min(tower.image_size, 8 * tower.patch_size * tower.merge) if native else tower.image_size)
    )
    slots = range(len(engine.read_tile()))
    engine.store_tile(slots)
    rows = engine.read_media(slots)
    return {"the vision tower": _sample(rows[:, :-FIELDS] if native else rows)}


def clip_results(engine: ClipEngine) -> dict[str, list[float]]:
    tokens = [(row * 7919 + 13) % engine.spec.vocab_size for row in range(engine.spec.max_positions)]
    return {
        "the image tower": _sample(engine.embed_pixels(_pixels(engine.spec.image_size))),
        "the text tower": _sample(engine.embed_tokens(tokens)),
    }


def compare(found: dict[str, list[float]], known: dict[str, list[float]], tolerance: float) -> None:
    for name, expected in known.items():
        error = np.linalg.norm(np.subtract(found[name], expected)) / max(float(np.linalg.norm(expected)), 1e-20)
        if not error <= tolerance:
            raise DeviceError(f"{name} is off by {error:.0%}")


def _chunk(engine: Engine, pages: list[int], start: int, stop: int, want: Want, shift: int = 0) -> Chunk:
    return Chunk(_tokens(engine)[start:stop], {}, pages, start, range(start + shift, stop + shift), want)


def known_results(reference: CompiledEngine, spec: ModelSpec) -> dict[str, list[float]]:
    """In a single step, because the reference spends its time unpacking weights."""
    first = _PREFILLED - 1
    (logits,) = reference.step([_chunk(reference, _PAGES, 0, _LENGTH, Want(_LENGTH - first, logits=True))])
    known = {name: _sample(logits[rows.start - first : rows.stop - first]) for name, rows in _ROWS.items()}
    return known | _picture(reference, spec)


def check(engine: CompiledEngine, spec: ModelSpec, known: dict[str, list[float]], tolerance: float) -> None:
    """Overwrites the first pages, so it must run before the cache is used. The error is a clause."""
    (prefill,) = engine.step([_chunk(engine, _PAGES, 0, _PREFILLED, Want(1, logits=True))])
    (short,) = engine.step([_chunk(engine, _PAGES, _PREFILLED, _BATCHED, Want(_BATCHED - _PREFILLED, logits=True))])

    # Rotary attention sees only distances, so shifting every position must change nothing.
    moved, shift = [_SPARE_PAGE, *_PAGES[1:]], _SHIFT if engine.limits.can_shift else 0
    before, after = (_chunk(engine, pages, 0, _BATCHED, Want(0)).slots() for pages in (_PAGES, moved))
    engine.move([Move(source, destination, shift) for source, destination in zip(before, after, strict=True)])
    wants = [Want(1, logits=True), Want(1, logits=True), Want(1)]
    rows = (_BATCHED - 1, _BATCHED, _BATCHED)
    *decoded, choice = engine.step(
        [_chunk(engine, moved, n, n + 1, want, shift) for n, want in zip(rows, wants, strict=True)]
    )

    found = dict(zip(_ROWS, map(_sample, (prefill, short, np.concatenate(decoded))), strict=True))
    compare(found | _picture(engine, spec), known, tolerance)
    if choice[0] != decoded[-1].argmax():
        raise DeviceError("it chose a token that does not have the highest score")
