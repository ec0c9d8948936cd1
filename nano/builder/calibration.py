"""Fits a decoder's matrices to samples before they are rounded, as AWQ and SmoothQuant do.

Both rest on x @ W.T == (x / s) @ (W * s).T, with an s for each column. The division costs nothing at run time,
because it is folded into the norm or the matrix that makes x. Columns with large inputs get a large s, and so are
rounded more finely, while the activations lose their outliers.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nano.architectures.spec import Attention, Mlp, ModelSpec
from nano.arrays import Array
from nano.builder.observe import InputStatistics, observe
from nano.builder.samples import Sample
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import TILE
from nano.weights.plan import PAD, TensorPlan
from nano.weights.quantize import round_4bit
from nano.weights.search import search_4bit

_SAMPLED_RUNS = 32
_EXPONENTS = [(0, 0), (0.12, 0.05), (0.16, 0.1), (0.22, 0.15)]
"""The pairs of exponents, on the inputs' mean square and on the weights', from which AWQ chooses."""
_WIDEST_SCALE = 64.0


class _Site(NamedTuple):
    """A matrix whose columns can be scaled."""

    matrix: str
    producer: str | None
    """The tensor that makes the matrix's input, if the inverse of the scales can be folded into it."""
    sources: Array
    """Maps each input column of the matrix to the row of the preceding tensor that produces that input."""


def _attention_sites(attention: Attention, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    yield _Site(f"{layer}.qkv", f"{layer}.attention_norm", np.arange(len(plans[f"{layer}.qkv"].columns)))
    size = attention.padded_head_dim
    head, dimension = np.divmod(np.arange(len(plans[f"{layer}.attention_out"].columns)), size)
    value_head = attention.heads + attention.kv_heads + head // (attention.heads // attention.kv_heads)
    yield _Site(f"{layer}.attention_out", f"{layer}.qkv", value_head * size + dimension)


def _mlp_sites(mlp: Mlp, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    yield _Site(f"{layer}.up", f"{layer}.mlp_norm", np.arange(len(plans[f"{layer}.up"].columns)))
    # A scale passes through a gate's product, but not through an activation.
    tile, lane = np.divmod(np.arange(len(plans[f"{layer}.down"].columns)), TILE)
    yield _Site(f"{layer}.down", f"{layer}.up" if mlp.gated else None, (2 * tile + 1) * TILE + lane)


_LAYER_PARTS: dict[type, Callable[[Any, str, dict[str, TensorPlan]], Iterator[_Site]]] = {
    Attention: _attention_sites,
    Mlp: _mlp_sites,
}
"""The sites of each kind of mixer and feed-forward part."""


def _scales(inputs: Array, weights: Array, exponents: tuple[float, float], sources: Array) -> Array:
    """Returns a scale for each column, from how large its inputs and its weights are.

    Columns that come from one row, as those of heads that share their values do, must have one scale.
    """
    inputs, weights = (np.bincount(sources, v)[sources] / np.bincount(sources)[sources] for v in (inputs, weights))
    logs = exponents[0] * np.log(inputs + 1e-20) - exponents[1] * np.log(weights + 1e-20)
    return np.asarray(np.clip(np.exp(logs - np.median(logs)), 1 / _WIDEST_SCALE, _WIDEST_SCALE), np.float32)


def _awq_scales(weights: Array, inputs: InputStatistics, sources: Array) -> Array:
    def error(scales: Array) -> float:
        return float(np.square(round_4bit(weights * scales).values() / scales - weights).sum(0) @ inputs.power)

    power = np.square(weights).mean(0)
    return min((_scales(inputs.power, power, exponents, sources) for exponents in _EXPONENTS), key=error)


def _smooth_scales(weights: Array, inputs: InputStatistics, sources: Array) -> Array:
    return _scales(inputs.peak, np.abs(weights).max(0), (0.5, 0.5), sources)


def _sample_rows(checkpoint: Checkpoint, plan: TensorPlan) -> Array:
    """Reads runs of 8 rows from all over a matrix, which are enough to judge its columns by."""
    rows = np.arange(len(plan.rows)).reshape(-1, 8)
    chosen = np.unique(np.linspace(0, len(rows) - 1, _SAMPLED_RUNS).astype(int))
    return plan.read_scattered(checkpoint, rows[chosen].ravel())


def _scale(site: _Site, inputs: InputStatistics, checkpoint: Checkpoint, plans: dict[str, TensorPlan]) -> None:
    """Replaces the plans of a site's matrix and producer with scaled ones."""
    plan = plans[site.matrix]
    assert plan.method
    scales = np.ones(len(plan.columns), np.float32)
    if site.producer:
        choose = _awq_scales if plan.method.bits == 4 else _smooth_scales
        real = plan.columns != PAD
        scales[real] = choose(_sample_rows(checkpoint, plan), inputs, site.sources)[real]
        inverse = np.ones(len(plans[site.producer].rows), np.float32)
        inverse[site.sources[real]] = 1 / scales[real]
        for name in plans.keys() & {site.producer, f"{site.producer}.bias"}:
            plans[name] = replace(plans[name], row_scale=inverse)
    if plan.method.bits == 4:
        search = partial(search_4bit, importance=inputs.power / scales**2)
        plan = replace(plan, method=replace(plan.method, round=search))
    plans[site.matrix] = replace(plan, column_scale=scales)


def calibrate(
    checkpoint: Checkpoint,
    tensors: list[TensorPlan],
    spec: ModelSpec,
    samples: list[Sample],
    start_progress: Callable[[int], Callable[[int], None]],
) -> list[TensorPlan]:
    """Returns the same tensors with scales: AWQ's for a matrix of 4 bits, and SmoothQuant's for one of 8.

    `start_progress` takes a total, and returns what to call with each advance.
    """
    plans = {plan.name: plan for plan in tensors}
    advance = start_progress(
        sum(plan.nbytes for plan in tensors if plan.method and re.match(r"decoder\.\d", plan.name))
    )
    observed = observe(checkpoint, plans, spec, samples, advance)
    for number, layer in enumerate(spec.decoder.stack.layers):
        for part in (layer.mixer, layer.feed_forward):
            for site in _LAYER_PARTS[type(part)](part, f"decoder.{number}", plans):
                _scale(site, observed[site.matrix], checkpoint, plans)
    return list(plans.values())
