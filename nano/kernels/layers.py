"""Traces a layer from its spec: a mixer and a feed-forward part, each added to the residual stream."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nano.architectures.spec import Attention, Mlp
from nano.arrays import ceil_div, round_up
from nano.kernels import operations as op
from nano.kernels.trace import Routine
from nano.kernels.transformer import Transformer
from nano.weights.layout import TILE
from nano.weights.program import PAGE, Buffer


@dataclass(frozen=True)
class OutputProjection:
    """The matrix product with which a part of a layer ends. The caller traces it, and decides where its result goes."""

    matrix: str
    operand: str
    bias: bool


def compute_angles(model: Transformer, run: Routine, with_gain: bool = True) -> None:
    """Computes the cosines and sines of each of the stack's rotary embeddings, once for all the layers."""
    mixers = [layer.mixer for layer in model.stack.layers]
    head_sizes = {mixer.rotary.name: mixer.padded_head_dim for mixer in mixers if mixer.rotary}
    for name, rotary in sorted(model.stack.rotaries.items()):
        pairs = head_sizes[name] // 2
        run.add(
            op.Angles(pairs, rotary.coordinates, rotary.gain if with_gain else 1.0),
            positions=model.positions,
            frequencies=model.buffer(f"{name}.frequencies", Buffer("float32", pairs)),
            axes=model.buffer(f"{name}.axes", Buffer("int32", pairs)),
            out=model.per_row(f"{name}.angles", "float32", 2 * pairs),
        )


def _qkv(model: Transformer, attention: Attention) -> str:
    return model.per_row("qkv", "float32", model.heads(attention).qkv_width)


def project_qkv(model: Transformer, run: Routine, layer: str, attention: Attention) -> None:
    """Computes the queries, keys and values from the component's operand."""
    qkv = _qkv(model, attention)
    model.linear(run, f"{layer}.qkv", model.operand, qkv, attention.qkv_bias)
    if attention.head_norms:
        run.add(op.NormalizeHeads(model.heads(attention), model.stack.norm.eps), qkv=qkv, weight=f"{layer}.head_norms")


def store_kv(model: Transformer, run: Routine, cache: str, attention: Attention) -> None:
    angles = f"{model.name}.{attention.rotary.name}.angles" if attention.rotary else ""
    operation = op.StoreKV(model.heads(attention), rotary=bool(attention.rotary))
    run.add(operation, qkv=_qkv(model, attention), angles=angles, slots=model.slots, cache=cache)


def move_kv(model: Transformer, run: Routine, cache: str, attention: Attention) -> None:
    """Copies cached rows to other slots. Rotations add up, so storing a key with a shift as its position moves it."""
    run.add(op.LoadKV(model.heads(attention)), cache=cache, sources=model.input("sources"), qkv=_qkv(model, attention))
    store_kv(model, run, cache, attention)


def _scale(attention: Attention) -> float:
    return float(attention.scale or attention.head_dim**-0.5)


def _project_out(model: Transformer, run: Routine, layer: str, attention: Attention, attended: str) -> OutputProjection:
    operand = model.for_operand("operand", model.heads(attention).out_width)
    model.prepare(run, attended, f"{layer}.attention_out", operand)
    return OutputProjection(f"{layer}.attention_out", operand, attention.out_bias)


def attend(model: Transformer, run: Routine, layer: str, cache: str, attention: Attention) -> OutputProjection:
    heads = model.heads(attention)
    normalizes = bool(model.score_routine)
    operation = op.Attend(heads, _scale(attention), attention.window, attention.score_cap, normalizes)
    attended = model.per_row("attended", "float32", heads.out_width)
    shared = {"qkv": _qkv(model, attention), "cache": cache, "visible": model.visible}
    if model.score_routine:
        shared["normalizers"] = model.per_row("normalizers", "float32", attention.heads)
    run.add(operation, tables=model.tables, table_starts=model.table_starts, out=attended, **shared)
    if model.score_routine:
        entries, sums = f"{model.name}.entries", f"{model.name}.attention"
        model.score_routine.add(op.AttentionScores(operation), entries=entries, out=sums, **shared)
    return _project_out(model, run, layer, attention, attended)


def _attention(model: Transformer, run: Routine, layer: str, attention: Attention) -> OutputProjection:
    cache = model.kv_cache(layer, attention)
    model.normalize(run, f"{layer}.attention_norm", model.operand, consumer=f"{layer}.qkv")
    project_qkv(model, run, layer, attention)
    store_kv(model, run, cache, attention)
    return attend(model, run, layer, cache, attention)


def _cross_heads(encoder: Transformer, part: str, attention: Attention) -> op.Heads:
    """Returns the heads of a cross-attention. Every step reads its whole cache, so that is int8 if its matrix is."""
    kv_dtype = "float16" if encoder.matrices[f"{part}.kv"].dense else "int8"
    return replace(encoder.heads(attention), kv_dtype=kv_dtype)


def store_cross_kv(encoder: Transformer, run: Routine, part: str, attention: Attention) -> None:
    """Computes one cross-attention's keys and values from the encoder's operand, into a cache of their own."""
    heads = replace(_cross_heads(encoder, part, attention), queries=0)
    projected = encoder.per_row("qkv", "float32", heads.qkv_width)
    cache = encoder.trace.declare(f"{part}.cache", Buffer("uint16", ceil_div(encoder.capacity, PAGE) * heads.page_size))
    encoder.linear(run, f"{part}.kv", encoder.operand, projected, attention.qkv_bias)
    run.add(op.StoreKV(heads, rotary=False), qkv=projected, slots=encoder.slots, cache=cache)


def _cross_attention(model: Transformer, run: Routine, part: str, attention: Attention) -> OutputProjection:
    """Lets every row attend to all that `store_cross_kv` has stored."""
    assert model.encoder
    heads = replace(_cross_heads(model.encoder, part, attention), queries_only=True)
    queries = model.per_row("qkv", "float32", heads.qkv_width)
    attended = model.per_row("attended", "float32", heads.out_width)
    model.normalize(run, f"{part}.norm", model.operand, consumer=f"{part}.queries")
    model.linear(run, f"{part}.queries", model.operand, queries, attention.qkv_bias)
    run.add(
        op.Attend(heads, _scale(attention)),
        qkv=queries,
        cache=f"{part}.cache",
        tables=model.encoder.tables,
        table_starts=model.input("cross_table_starts"),  # which stay zero
        visible=model.input("cross_visible"),
        out=attended,
    )
    return _project_out(model, run, part, attention, attended)


def trace_mlp(model: Transformer, run: Routine, layer: str, mlp: Mlp) -> OutputProjection:
    up, down = f"{layer}.up", f"{layer}.down"
    expanded = model.for_operand("expanded", round_up(mlp.hidden_width, TILE))
    model.normalize(run, f"{layer}.mlp_norm", model.operand, consumer=up)
    model.up_project(run, up, model.operand, down, expanded, mlp.bias, mlp.activation, mlp.gated)
    return OutputProjection(down, expanded, mlp.bias)


_LAYER_PARTS: dict[type, Callable[[Transformer, Routine, str, Any], OutputProjection]] = {
    Attention: _attention,
    Mlp: trace_mlp,
}
"""The tracer of each kind of mixer and feed-forward part. It reads the residual stream, and applies its own norm."""


def add_to_residual(model: Transformer, run: Routine, output: OutputProjection, post_norm: bool = False) -> None:
    if not post_norm:
        model.linear(run, output.matrix, output.operand, model.x, output.bias, accumulate=True)
        return
    branch = model.per_row("branch", "float32", model.width)
    model.linear(run, output.matrix, output.operand, branch, output.bias)
    operation = op.Normalize(model.stack.norm.kind, model.stack.width, model.stack.norm.eps, None, accumulate=True)
    run.add(operation, x=branch, weight=f"{output.matrix}.norm", bias=f"{output.matrix}.norm.bias", out=model.x)


def trace_layer(model: Transformer, run: Routine, number: int) -> None:
    layer = model.stack.layers[number]
    post_norm = bool(layer.post_norms)

    def trace_part(part: object) -> OutputProjection:
        return _LAYER_PARTS[type(part)](model, run, f"{model.name}.{number}", part)

    if layer.parallel:  # the feed-forward part reads the residual stream before the mixer changes it
        feed_forward = trace_part(layer.feed_forward)
        add_to_residual(model, run, trace_part(layer.mixer), post_norm)
    else:
        add_to_residual(model, run, trace_part(layer.mixer), post_norm)
        if cross := layer.cross_attention:
            add_to_residual(model, run, _cross_attention(model, run, f"{model.name}.{number}.cross", cross.attention))
        feed_forward = trace_part(layer.feed_forward)
    add_to_residual(model, run, feed_forward, post_norm)
