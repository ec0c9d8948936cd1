"""A short run through each of a model's components, which launches every kernel that the model can use.

The builder works out the results in numpy and stores them in the bundle, so their names and the inputs are part of the
bundle format. A bundle from an earlier release has fewer results, and is checked against those that it has.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nano.architectures.spec import AudioEncoder, BidirectionalEncoder, Decoder, ModelSpec, TextEncoder, VisionTower
from nano.arrays import Array
from nano.engines.audio import AudioEncoderRunner
from nano.engines.bidirectional import BidirectionalRunner, Tokens
from nano.engines.compiled import CompiledEngine
from nano.engines.self_test_decoder import Outputs, device_outputs, reference_outputs, tokens_for
from nano.engines.self_test_tower import tower_outputs
from nano.engines.text import TextEncoderRunner
from nano.errors import DeviceError

GPU_TOLERANCE = 0.05
"""The largest relative error that a GPU may have. It rounds activations to float16, and numpy does not."""


Results = dict[str, list[float]]
"""A sample of the values from each part of the test, by a name that an error message can use."""


_SAMPLES = 256


_INT8 = ", with the int8 cache"


_UNKNOWN_INT8_LOSS = 0.1
"""What the int8 cache may cost in a bundle that has results for the float16 cache alone."""


_SHORT_TEXTS = (5, 24)


_BATCHES = ((5,), (3, 9), (4, 21), (7, 19, 70))
"""The lengths of the texts in each run of a bidirectional encoder."""


_SOUND_ROWS = (3, 12, 300)
"""The lengths of the sounds. The decoder's part of the test attends to the last."""


def _sample(rows: Array) -> list[float]:
    """Samples the rows without their means. That of logits is large, means nothing, and would hide real errors."""
    values = (rows - rows.mean(-1, keepdims=True)).ravel()
    return [float(value) for value in values[np.linspace(0, values.size - 1, _SAMPLES).astype(int)]]


def _error(values: list[float], expected: list[float]) -> float:
    return float(np.linalg.norm(np.subtract(values, expected)) / max(float(np.linalg.norm(expected)), 1e-20))


def _text_encoder_outputs(engine: CompiledEngine, encoder: TextEncoder) -> Outputs:
    name = f"the {encoder.name} tower"
    lengths = {name: encoder.max_positions}
    if encoder.causal:  # Otherwise every text is padded to the full length.
        lengths |= {f"{name} on {count} tokens": count for count in _SHORT_TEXTS if count < encoder.max_positions}
    runner = engine.runner(TextEncoderRunner)
    return {name: runner.encode(tokens_for(count, encoder.vocab_size)) for name, count in lengths.items()}


def _bidirectional_outputs(engine: CompiledEngine, encoder: BidirectionalEncoder) -> Outputs:
    runner = engine.runner(BidirectionalRunner)
    outputs = {}
    for lengths in _BATCHES:
        ids = [tokens_for(min(length, encoder.max_positions), encoder.vocab_size) for length in lengths]
        texts = [Tokens(each, [place % 2 for place in range(len(each))]) for each in ids]
        rows = [each for batch in runner.batches(texts) for each in runner.encode(batch)]
        outputs[f"the encoder on {sum(lengths)} tokens"] = np.concatenate(rows)
    if engine.spec.find(Decoder):  # whose part of the test attends to this text
        runner.encode_for_decoder(ids[-1])
    return outputs


def _audio_encoder_outputs(engine: CompiledEngine, encoder: AudioEncoder) -> Outputs:
    runner = engine.runner(AudioEncoderRunner)
    outputs = {}
    for rows in sorted({min(rows, encoder.positions) for rows in _SOUND_ROWS}):
        mel_bin, frame = np.indices((encoder.mel_bins, rows * encoder.stride))
        runner.encode(np.asarray(np.sin(frame / 7 + mel_bin / 5) * np.cos(frame / 23 - mel_bin / 11), np.float32))
        outputs[f"the {encoder.name} encoder on {rows} rows"] = runner.read_hidden_state()
    return outputs


_OUTPUTS: dict[type, Callable[[CompiledEngine, Any], Outputs]] = {
    Decoder: reference_outputs,
    VisionTower: tower_outputs,
    TextEncoder: _text_encoder_outputs,
    AudioEncoder: _audio_encoder_outputs,
    BidirectionalEncoder: _bidirectional_outputs,
}
"""How the reference runs each kind of component. A device runs all but a decoder in the same way."""


def known_results(reference: CompiledEngine, spec: ModelSpec) -> Results:
    """Returns the results that `check` expects, from an engine that runs in numpy."""
    known: Results = {}
    for component in spec.components:
        known |= {name: _sample(rows) for name, rows in _OUTPUTS[type(component)](reference, component).items()}
    return known


def known_int8_results(reference: CompiledEngine, decoder: Decoder) -> Results:
    """Returns the further results that an engine with the int8 cache needs, from a reference that has one too."""
    return {name + _INT8: _sample(rows) for name, rows in reference_outputs(reference, decoder).items()}


def _compare(found: Iterable[Outputs], known: Results, tolerance: float, int8: bool = False) -> None:
    for outputs in found:
        for name, rows in outputs.items():
            if name not in known:
                continue
            expected = known[name]
            allowed = tolerance
            if int8 and name + _INT8 in known:
                # The least difference can tip a value into the next level, so two runs may be as far apart as int8
                # is from float16.
                expected = known[name + _INT8]
                allowed += _error(expected, known[name])
            elif int8:
                allowed += _UNKNOWN_INT8_LOSS
            error = _error(_sample(rows), expected)
            if not error <= allowed:
                raise DeviceError(f"{name}{_INT8 + ',' if int8 else ''} is off by {error:.0%}")


def check(engine: CompiledEngine, spec: ModelSpec, known: Results, tolerance: float, int8: bool = False) -> None:
    """Raises a DeviceError, worded as a clause, if the engine gets a result wrong. `int8` is its KV cache's dtype.

    It overwrites the first pages and media slots, so it must run before they are used.
    """
    for component in spec.components:
        if isinstance(component, Decoder):
            # A shift would round the int8 keys a second time, which the reference does not do.
            _compare(device_outputs(engine, component, tolerance, may_shift=not int8), known, tolerance, int8)
        else:
            _compare([_OUTPUTS[type(component)](engine, component)], known, tolerance)
