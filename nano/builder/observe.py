"""Runs samples through the unquantized model in numpy, and notes how large each input of each matrix gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array, ceil_div
from nano.builder.samples import Sample
from nano.engines.buffers import write_embeddings, write_inputs, write_rotaries
from nano.engines.coordinates import Coordinates
from nano.engines.protocol import Chunk, Want
from nano.engines.tower import Tower
from nano.kernels.forward import trace_layers, trace_model
from nano.kernels.trace import Trace
from nano.runtime.reference import ReferenceRuntime
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import MatrixFormat
from nano.weights.plan import TensorPlan
from nano.weights.program import PAGE

Plans = dict[str, TensorPlan]
Advance = Callable[[int], None]
"""Is called with the size of each matrix that has been used."""


@dataclass(frozen=True)
class Inputs:
    """A number for each of a matrix's columns."""

    power: Array
    """The mean square."""
    peak: Array


def _power(x: Array) -> Array:
    """A few rows, such as each sample's first, are a thousand times the size of the others and must not drown them."""
    squares = np.square(x)
    rows = squares.mean(1) + 1e-20
    return np.asarray(np.minimum(4 * np.median(rows) / rows, 1) @ squares / len(x))


def _formats(plans: Plans) -> dict[str, MatrixFormat]:
    return {name: plan.format for name, plan in plans.items() if plan.format}


class _CheckpointRuntime(ReferenceRuntime):
    """Reads the checkpoint as it goes, a block of rows at a time."""

    def __init__(self, trace: Trace, checkpoint: Checkpoint, plans: Plans, advance: Advance) -> None:
        self._checkpoint, self._plans, self._advance = checkpoint, plans, advance
        super().__init__(trace, lambda name: self.values(name).ravel(), pages=0)

    def values(self, name: str) -> Array:
        return self._plans[name].read(self._checkpoint, 0, len(self._plans[name].rows))

    def reader(self, name: str, form: MatrixFormat) -> Callable[[Array], Array]:
        return partial(self._plans[name].read_scattered, self._checkpoint)

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        self._advance(form.nbytes)
        return super().multiply(x, name, form)


class _Observer(_CheckpointRuntime):
    def __init__(self, trace: Trace, checkpoint: Checkpoint, plans: Plans, advance: Advance) -> None:
        super().__init__(trace, checkpoint, plans, advance)
        self.inputs: dict[str, Inputs] = {}

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        self.inputs[name] = Inputs(_power(x), np.maximum(x.max(0), -x.min(0)))
        return super().multiply(x, name, form)


def unquantized_tower(checkpoint: Checkpoint, plans: Plans, spec: ModelSpec, advance: Advance) -> Tower:
    assert spec.vision
    runtime = _CheckpointRuntime(trace_model(spec, _formats(plans)), checkpoint, plans, advance)
    return Tower(runtime.values, spec.vision, spec.decoder.stack.width, runtime)


def _chunks(samples: Sequence[Sample]) -> list[Chunk]:
    """Gives each sample pages of its own."""
    chunks: list[Chunk] = []
    for sample in samples:
        first_page = sum(len(chunk.pages) for chunk in chunks)
        pages = list(range(first_page, first_page + ceil_div(len(sample.keys), PAGE)))
        chunks.append(Chunk(sample.keys, sample.embeddings, pages, 0, range(len(sample.keys)), Want(0)))
    return chunks


def observe(
    checkpoint: Checkpoint, plans: Plans, spec: ModelSpec, samples: Sequence[Sample], advance: Advance
) -> dict[str, Inputs]:
    """Runs all the samples through the decoder in one step."""
    stack, chunks = spec.decoder.stack, _chunks(samples)
    pages = chunks[-1].pages[-1] + 1
    observer = _Observer(trace_layers(spec, _formats(plans), pages * PAGE), checkpoint, plans, advance)
    coordinates = Coordinates(pages * PAGE) if stack.rotary and stack.rotary.axes else None
    inputs: dict[str, list[int]] = {name: [] for name in ("ids", "positions", "slots", "visible", "table_starts")}
    for chunk in chunks:
        write_embeddings(observer, spec, chunk, first=len(inputs["ids"]))
        inputs["ids"] += [max(key, -1) for key in chunk.keys]
        inputs["positions"] += coordinates.of(chunk, stored_fields=np.empty(0)) if coordinates else chunk.positions
        inputs["slots"] += chunk.slots()
        inputs["visible"] += range(1, len(chunk.keys) + 1)
        inputs["table_starts"] += [chunk.pages[0]] * len(chunk.keys)
    write_rotaries(observer, "decoder", stack)
    write_inputs(observer, "decoder", rows=[len(inputs["ids"])], tables=np.arange(pages), **inputs)
    observer.run("step")
    return observer.inputs
