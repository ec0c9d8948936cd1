"""A short run through each of a model's components, to check a device's kernels.

The builder works out the results in numpy and stores them in the bundle, so their names and the inputs below are part
of the bundle format. It runs every kind of kernel except the one that adds up attention scores for eviction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nano.architectures.spec import Decoder, ModelSpec, TextEncoder, VisionTower
from nano.arrays import Array
from nano.cache.prefix import Move
from nano.engines.compiled import CompiledEngine
from nano.engines.encoders import TextEncoderRunner
from nano.engines.protocol import Chunk, OutputRequest
from nano.errors import DeviceError

GPU_TOLERANCE = 0.05
"""The largest relative error that a GPU may have. It rounds activations to float16, and numpy does not."""

Results = dict[str, list[float]]
"""A sample of the values from each part of the test, by a name that an error message can use."""

_SAMPLES = 256
_PREFILLED = 40
_BATCHED = 52
_LENGTH = 53
_PAGES = [2, 0, 3, 1]
_SPARE_PAGE = 4
_SHIFT = 7
_DECODER_ROWS = {
    "prefill": range(_PREFILLED - 1, _PREFILLED),
    "a short step": range(_PREFILLED, _BATCHED),
    "batched decode after a move": range(_BATCHED - 1, _LENGTH),
}
"""The rows whose logits each of the decoder's steps gives. The steps have the sizes that choose each GPU kernel."""


def _tokens(count: int, vocab_size: int) -> list[int]:
    return [(row * 7919 + 13) % vocab_size for row in range(count)]


def _pixels(size: int) -> Array:
    y, x, channel = np.indices((size, size, 3))
    return np.asarray(np.sin(x / (11 + 5 * channel)) * np.cos(y / 17 + channel), np.float32)


def _sample(rows: Array) -> list[float]:
    """Samples the rows without their means. That of logits is large, means nothing, and would hide real errors."""
    values = (rows - rows.mean(-1, keepdims=True)).ravel()
    return [float(value) for value in values[np.linspace(0, values.size - 1, _SAMPLES).astype(int)]]


def _compare(found: Results, known: Results, tolerance: float) -> None:
    for name, values in found.items():
        expected = known[name]
        error = np.linalg.norm(np.subtract(values, expected)) / max(float(np.linalg.norm(expected)), 1e-20)
        if not error <= tolerance:
            raise DeviceError(f"{name} is off by {error:.0%}")


def _chunk(decoder: Decoder, pages: list[int], start: int, stop: int, want: OutputRequest, shift: int = 0) -> Chunk:
    tokens = _tokens(_LENGTH, decoder.vocab_size)[start:stop]
    return Chunk(tokens, {}, pages, start, range(start + shift, stop + shift), want)


def _decoder_results(engine: CompiledEngine, decoder: Decoder) -> Results:
    """Computes all the rows in one step, because numpy spends its time unpacking weights."""
    first = _PREFILLED - 1
    (logits,) = engine.step([_chunk(decoder, _PAGES, 0, _LENGTH, OutputRequest(_LENGTH - first, logits=True))])
    return {name: _sample(logits[rows.start - first : rows.stop - first]) for name, rows in _DECODER_ROWS.items()}


def _check_decoder(engine: CompiledEngine, decoder: Decoder, known: Results, tolerance: float) -> None:
    """Computes the same rows by a prefill, a short step, a move and a batched decode."""
    (prefill,) = engine.step([_chunk(decoder, _PAGES, 0, _PREFILLED, OutputRequest(1, logits=True))])
    (short,) = engine.step(
        [_chunk(decoder, _PAGES, _PREFILLED, _BATCHED, OutputRequest(_BATCHED - _PREFILLED, logits=True))]
    )

    # Rotary attention sees only distances, so shifting every position must change nothing.
    shift = _SHIFT if decoder.can_shift else 0
    moved = [_SPARE_PAGE, *_PAGES[1:]]
    before = _chunk(decoder, _PAGES, 0, _BATCHED, OutputRequest(0)).slots()
    after = _chunk(decoder, moved, 0, _BATCHED, OutputRequest(0)).slots()
    engine.move([Move(source, destination, shift) for source, destination in zip(before, after, strict=True)])
    batch = [
        (_BATCHED - 1, OutputRequest(1, logits=True)),
        (_BATCHED, OutputRequest(1, logits=True)),
        (_BATCHED, OutputRequest(1)),
    ]
    *decoded, choice = engine.step([_chunk(decoder, moved, row, row + 1, want, shift) for row, want in batch])

    samples = map(_sample, (prefill, short, np.concatenate(decoded)))
    _compare(dict(zip(_DECODER_ROWS, samples, strict=True)), known, tolerance)
    if choice[0] != decoded[-1].argmax():
        raise DeviceError("it chose a token that does not have the highest score")


def _tower_results(engine: CompiledEngine, tower: VisionTower) -> Results:
    side = tower.image_size
    if tower.view == "native":
        side = min(side, 8 * tower.patch_size * tower.merge)
    engine.encode_tile(_pixels(side))
    rows = engine.read_tile()
    if not tower.head.pools:  # a step gets its rows by way of the media store
        engine.store_tile(range(len(rows)))
        rows = engine.read_media(range(len(rows)))
    without_fields = rows[:, : tower.head.out_width * (1 + len(tower.taps))]
    return {f"the {tower.name} tower": _sample(without_fields)}


def _text_encoder_results(engine: CompiledEngine, encoder: TextEncoder) -> Results:
    vector = engine.runner(TextEncoderRunner).encode(_tokens(encoder.max_positions, encoder.vocab_size))
    return {f"the {encoder.name} tower": _sample(vector)}


_RESULTS: dict[type, Callable[[CompiledEngine, Any], Results]] = {
    Decoder: _decoder_results,
    VisionTower: _tower_results,
    TextEncoder: _text_encoder_results,
}
_CHECKS: dict[type, Callable[[CompiledEngine, Any, Results, float], None]] = {Decoder: _check_decoder}
"""The checks that reach a component's results in another way. Any other component is run as the reference was."""


def known_results(reference: CompiledEngine, spec: ModelSpec) -> Results:
    """Returns the results that `check` expects, from an engine that runs in numpy."""
    known: Results = {}
    for component in spec.components:
        known |= _RESULTS[type(component)](reference, component)
    return known


def check(engine: CompiledEngine, spec: ModelSpec, known: Results, tolerance: float) -> None:
    """Raises a DeviceError, worded as a clause, if the engine gets a result wrong.

    It overwrites the first pages and media slots, so it must run before they are used.
    """
    for component in spec.components:
        kind = type(component)
        if kind in _CHECKS:
            _CHECKS[kind](engine, component, known, tolerance)
        else:
            _compare(_RESULTS[kind](engine, component), known, tolerance)
