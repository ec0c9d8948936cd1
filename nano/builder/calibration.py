"""Fits the matrices of a decoder, or of a detector's tower, to samples before they are rounded.

AWQ and SmoothQuant both rest on x @ W.T == (x / s) @ (W * s).T, with an s for each column. The division costs
nothing at run time, because it is folded into the norm or the matrix that makes x. Columns with large inputs get a
large s, and so are rounded more finely, while the activations lose their outliers.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nano.architectures.spec import Attention, Experts, GatedDelta, Mlp, ModelSpec, ShortConvolution, Stack, VisionTower
from nano.arrays import Array
from nano.builder.observe import InputMoments, InputStatistics, observe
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
    siblings: tuple[str, ...] = ()
    """The other matrices that read the same input, and so need the same scales."""


def _site(matrix: str, producer: str | None, plans: dict[str, TensorPlan], *siblings: str) -> _Site:
    """Returns a site whose inputs are in the order of its producer's rows."""
    return _Site(matrix, producer, np.arange(len(plans[matrix].columns)), siblings)


def _attention_sites(attention: Attention, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    gate = [f"{layer}.attention_gate"] if attention.gated else []
    yield _site(f"{layer}.qkv", f"{layer}.attention_norm", plans, *gate)
    size = attention.padded_head_dim
    head, dimension = np.divmod(np.arange(len(plans[f"{layer}.attention_out"].columns)), size)
    value_head = attention.heads + attention.kv_heads + head // (attention.heads // attention.kv_heads)
    # A scale does not pass through a norm of the values, and values that other layers read must stay as they are.
    owns_values = not attention.value_norm and attention.shares is None
    yield _Site(f"{layer}.attention_out", f"{layer}.qkv" if owns_values else None, value_head * size + dimension)


def _convolution_sites(mixer: ShortConvolution, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    yield _site(f"{layer}.qkv", f"{layer}.attention_norm", plans)
    width = len(plans[f"{layer}.attention_out"].columns)
    yield _Site(f"{layer}.attention_out", f"{layer}.qkv", width + np.arange(width))  # C, which multiplies the result


def _delta_sites(mixer: GatedDelta, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    yield _site(f"{layer}.qkv", f"{layer}.attention_norm", plans, f"{layer}.attention_gate", f"{layer}.delta_gates")
    yield _Site(f"{layer}.attention_out", f"{layer}.head_norms", np.arange(mixer.value_width) % mixer.value_size)


def _expert_sites(experts: Experts, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    """Leaves out the second matrix, since each expert's inputs there are its own and the samples are too few."""
    yield _site(f"{layer}.experts.up", f"{layer}.mlp_norm", plans, f"{layer}.router")


def _mlp_sites(mlp: Mlp, layer: str, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    yield _site(f"{layer}.up", f"{layer}.mlp_norm", plans)
    # A scale passes through a gate's product, but not through an activation.
    tile, lane = np.divmod(np.arange(len(plans[f"{layer}.down"].columns)), TILE)
    yield _Site(f"{layer}.down", f"{layer}.up" if mlp.gated else None, (2 * tile + 1) * TILE + lane)


_LAYER_PARTS: dict[type, Callable[[Any, str, dict[str, TensorPlan]], Iterator[_Site]]] = {
    Attention: _attention_sites,
    ShortConvolution: _convolution_sites,
    GatedDelta: _delta_sites,
    Mlp: _mlp_sites,
    Experts: _expert_sites,
}
"""The sites of each kind of mixer and feed-forward part."""


def _sites(component: str, stack: Stack, plans: dict[str, TensorPlan]) -> Iterator[_Site]:
    for number, layer in enumerate(stack.layers):
        for part in (layer.mixer, layer.feed_forward):
            yield from _LAYER_PARTS[type(part)](part, f"{component}.{number}", plans)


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


def _fold(site: _Site, chosen: Array, plans: dict[str, TensorPlan]) -> Array:
    """Divides the rows of a site's producer by the chosen scales, and returns the scales for its matrix's columns."""
    assert site.producer
    real = plans[site.matrix].columns != PAD
    inverse = np.ones(len(plans[site.producer].rows), np.float32)
    inverse[site.sources[real]] = 1 / chosen[real]
    for name in plans.keys() & {site.producer, f"{site.producer}.bias"}:
        plans[name] = replace(plans[name], row_scale=inverse)
    return np.where(real, chosen, np.float32(1))


def _scale(site: _Site, inputs: InputStatistics, checkpoint: Checkpoint, plans: dict[str, TensorPlan]) -> None:
    """Replaces the plans of a site's matrix and producer with scaled ones."""
    plan = plans[site.matrix]
    assert plan.method
    scales = np.ones(len(plan.columns), np.float32)
    if site.producer:
        choose = _awq_scales if plan.method.bits == 4 else _smooth_scales
        scales = _fold(site, choose(_sample_rows(checkpoint, plan), inputs, site.sources), plans)
    for name in (site.matrix, *site.siblings):
        method = plans[name].method
        if method and method.bits == 4:
            method = replace(method, round=partial(search_4bit, importance=inputs.power / scales**2))
        plans[name] = replace(plans[name], method=method, column_scale=scales)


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
    for site in _sites(spec.decoder.name, spec.decoder.stack, plans):
        _scale(site, observed[site.matrix], checkpoint, plans)
    return list(plans.values())


def _shift_bias(name: str, rows: Array, amounts: Array, plans: dict[str, TensorPlan]) -> None:
    bias = plans[f"{name}.bias"]
    shift = np.zeros(len(bias.rows), np.float32) if bias.shift is None else bias.shift.copy()
    shift[rows] += amounts
    plans[bias.name] = replace(bias, shift=shift)


def _standardize(site: _Site, inputs: InputMoments, checkpoint: Checkpoint, plans: dict[str, TensorPlan]) -> None:
    """Centres a matrix's inputs, and evens out their spread with that of its weights. Its bias restores their mean."""
    assert site.producer
    plan = plans[site.matrix]
    real = plan.columns != PAD
    weights = plan.read(checkpoint, 0, len(plan.rows))
    _shift_bias(site.producer, site.sources[real], -inputs.mean[real], plans)
    _shift_bias(site.matrix, np.arange(len(weights)), weights @ inputs.mean, plans)
    chosen = _scales(inputs.variance, np.square(weights).mean(0), (0.25, 0.25), site.sources)
    plans[site.matrix] = replace(plan, column_scale=_fold(site, chosen, plans))


def calibrate_tower(
    checkpoint: Checkpoint, tensors: list[TensorPlan], tower: VisionTower, observed: dict[str, InputMoments]
) -> list[TensorPlan]:
    """Returns the same tensors with shifts and scales, which take the outliers out of the tower's activations."""
    plans = {plan.name: plan for plan in tensors}
    for site in _sites(tower.name, tower.stack, plans):
        if site.producer:
            _standardize(site, observed[site.matrix], checkpoint, plans)
    return list(plans.values())
