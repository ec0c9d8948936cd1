"""Runs samples through the unquantized model in numpy, and notes how large each input of each matrix gets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array, ceil_div
from nano.builder.samples import Sample
from nano.cache.states import StateSlots
from nano.engines.buffers import write_embeddings, write_inputs, write_rotaries
from nano.engines.coordinates import Coordinates
from nano.engines.layer_embeddings import table_rows, write_layer_numbers
from nano.engines.protocol import Chunk, OutputRequest
from nano.engines.step_inputs import step_inputs
from nano.engines.towers import TowerRunner
from nano.kernels.decoder import trace_layers
from nano.kernels.forward import trace_model
from nano.kernels.trace import Trace
from nano.runtime.reference import ReferenceRuntime
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import MatrixFormat
from nano.weights.plan import TensorPlan
from nano.weights.program import PAGE
from nano.weights.row_table import LAYER_EMBEDDINGS

Plans = dict[str, TensorPlan]
Advance = Callable[[int], None]
"""A function that is called with the size of each matrix that has been used."""


@dataclass(frozen=True)
class InputStatistics:
    """How large a matrix's inputs were, with a number for each of its columns."""

    power: Array
    """The mean square."""
    peak: Array
    """The largest magnitude."""


@dataclass(frozen=True)
class InputMoments:
    """The mean and the variance of each of a matrix's inputs."""

    mean: Array
    variance: Array


def _power(x: Array) -> Array:
    """Returns each column's mean square, with outlying rows weighted down.

    A few rows, such as each sample's first, are a thousand times the size of the others and must not drown them.
    """
    squares = np.square(x)
    rows = squares.mean(1) + 1e-20
    return np.asarray(np.minimum(4 * np.median(rows) / rows, 1) @ squares / len(x))


def _formats(plans: Plans) -> dict[str, MatrixFormat]:
    return {name: plan.format for name, plan in plans.items() if plan.format}


class _CheckpointRuntime(ReferenceRuntime):
    """A numpy runtime over the unquantized checkpoint, which it reads as it goes, a block of rows at a time."""

    def __init__(self, trace: Trace, checkpoint: Checkpoint, plans: Plans, advance: Advance) -> None:
        self._checkpoint = checkpoint
        self._plans = plans
        self._advance = advance
        super().__init__(trace, lambda name: self.values(name).ravel(), pages=0)

    def values(self, name: str) -> Array:
        return self._plans[name].read(self._checkpoint, 0, len(self._plans[name].rows))

    def reader(self, name: str, form: MatrixFormat) -> Callable[[Array], Array]:
        return partial(self._plans[name].read_scattered, self._checkpoint)

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        self._advance(form.nbytes)
        return super().multiply(x, name, form)


class _Observer(_CheckpointRuntime):
    """Records the statistics of each matrix's inputs."""

    def __init__(self, trace: Trace, checkpoint: Checkpoint, plans: Plans, advance: Advance) -> None:
        super().__init__(trace, checkpoint, plans, advance)
        self.inputs: dict[str, InputStatistics] = {}

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        self._record(x, name)
        return super().multiply(x, name, form)

    def multiply_by_experts(self, x: Array, choices: Array, name: str, form: MatrixFormat, experts: int) -> Array:
        """Records all the experts' inputs together, since most experts see only a few rows of the samples."""
        self._record(x, name)
        self._advance(experts * form.nbytes)
        return super().multiply_by_experts(x, choices, name, form, experts)

    def _record(self, x: Array, name: str) -> None:
        self.inputs[name] = InputStatistics(_power(x), np.maximum(x.max(0), -x.min(0)))


def unquantized_tower(checkpoint: Checkpoint, plans: Plans, spec: ModelSpec, advance: Advance) -> TowerRunner:
    assert spec.vision
    runtime = _CheckpointRuntime(trace_model(spec, _formats(plans)), checkpoint, plans, advance)
    return TowerRunner(spec.vision, runtime.values, runtime)


class _MomentObserver(_CheckpointRuntime):
    """Records the moments of each matrix's inputs in each run."""

    def __init__(self, trace: Trace, checkpoint: Checkpoint, plans: Plans, advance: Advance) -> None:
        super().__init__(trace, checkpoint, plans, advance)
        self.runs: dict[str, list[InputMoments]] = defaultdict(list)

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        mean = x.mean(0)
        self.runs[name].append(InputMoments(mean, _power(x - mean)))
        return super().multiply(x, name, form)


def _combined(runs: Sequence[InputMoments]) -> InputMoments:
    means = np.stack([run.mean for run in runs])
    return InputMoments(means.mean(0), np.mean([run.variance for run in runs], 0) + means.var(0))


def observe_tower(
    checkpoint: Checkpoint, plans: Plans, spec: ModelSpec, tiles: Iterable[Array], advance: Advance
) -> dict[str, InputMoments]:
    """Runs the vision tower on each tile."""
    assert spec.vision
    observer = _MomentObserver(trace_model(spec, _formats(plans)), checkpoint, plans, advance)
    tower = TowerRunner(spec.vision, observer.values, observer)
    for tile in tiles:
        tower.encode(tile)
    return {name: _combined(runs) for name, runs in observer.runs.items()}


def _chunks(samples: Sequence[Sample]) -> list[Chunk]:
    """Returns a chunk for each sample, with pages of its own."""
    chunks: list[Chunk] = []
    for sample in samples:
        first_page = sum(len(chunk.pages) for chunk in chunks)
        pages = list(range(first_page, first_page + ceil_div(len(sample.keys), PAGE)))
        chunk = Chunk(sample.keys, sample.embeddings, pages, 0, range(len(sample.keys)), OutputRequest(0))
        chunks.append(replace(chunk, states=StateSlots(None, {})))
    return chunks


def observe(
    checkpoint: Checkpoint, plans: Plans, spec: ModelSpec, samples: Sequence[Sample], advance: Advance
) -> dict[str, InputStatistics]:
    """Runs all the samples through the decoder in one step."""
    decoder = spec.decoder
    chunks = _chunks(samples)
    pages = chunks[-1].pages[-1] + 1
    observer = _Observer(trace_layers(decoder, _formats(plans), pages * PAGE), checkpoint, plans, advance)
    coordinates = Coordinates(pages * PAGE) if decoder.stack.has_mrope else None
    inputs = step_inputs(decoder, chunks, pages * PAGE)
    del inputs["selected"]
    inputs["tables"] = list(range(pages))  # The samples' pages lie in order, and numpy needs no whole blocks of them.
    inputs["table_starts"] = [chunk.pages[0] for chunk in chunks for _ in chunk.keys]
    positions = inputs["positions"] = []
    first = 0
    for chunk in chunks:
        write_embeddings(observer, decoder, chunk, first)
        positions += coordinates.of(chunk, stored_fields=np.empty(0)) if coordinates else chunk.positions
        first += len(chunk.keys)
    if decoder.layer_embeddings:
        write_layer_numbers(observer, decoder)
        rows = plans[LAYER_EMBEDDINGS].read_scattered(checkpoint, table_rows(decoder, inputs["ids"]))
        observer.write("decoder.layer_inputs", rows.ravel())
    write_rotaries(observer, "decoder", decoder.stack)
    write_inputs(observer, "decoder", rows=[first], **inputs)
    observer.run("step")
    return observer.inputs
