"""Traces attention: its projections, its rotary embedding, and its use of the KV cache."""

from dataclasses import replace

from nano.architectures.spec import Attention
from nano.arrays import ceil_div
from nano.kernels import operations as op
from nano.kernels.trace import Routine
from nano.kernels.transformer import OutputProjection, Transformer
from nano.weights.program import PAGE, Buffer


def compute_angles(model: Transformer, run: Routine, with_gain: bool = True) -> None:
    """Computes the cosines and sines of each of the stack's rotary embeddings, once for all the layers."""
    head_sizes = {each.rotary.name: each.padded_head_dim for each in model.stack.attentions if each.rotary}
    for name, rotary in sorted(model.stack.rotaries.items()):
        pairs = head_sizes[name] // 2
        run.add(
            op.Angles(pairs, rotary.coordinates, rotary.gain if with_gain else 1.0),
            positions=model.positions,
            frequencies=model.buffer(f"{name}.frequencies", Buffer("float32", pairs)),
            axes=model.buffer(f"{name}.axes", Buffer("int32", pairs)),
            out=model.per_row(f"{name}.angles", "float32", 2 * pairs),
        )


def _own_heads(model: Transformer, attention: Attention) -> op.Heads:
    """Returns the heads that a layer computes itself. One that shares another's keys and values has only queries."""
    heads = model.heads(attention)
    return heads if attention.shares is None else replace(heads, keys=0)


def _qkv(model: Transformer, attention: Attention) -> str:
    return model.per_row("qkv", "float32", _own_heads(model, attention).qkv_width)


def project_qkv(model: Transformer, run: Routine, layer: str, attention: Attention) -> None:
    """Computes the queries, keys and values from the component's operand."""
    qkv = _qkv(model, attention)
    model.linear(run, f"{layer}.qkv", model.operand, qkv, attention.qkv_bias)
    if attention.head_norms:
        heads = _own_heads(model, attention)
        operation = op.NormalizeHeads(heads, model.stack.norm.eps, values=attention.value_norm and heads.keys > 0)
        run.add(operation, qkv=qkv, weight=f"{layer}.head_norms")


def store_kv(model: Transformer, run: Routine, cache: str, attention: Attention) -> None:
    angles = f"{model.name}.{attention.rotary.name}.angles" if attention.rotary else ""
    operation = op.StoreKV(_own_heads(model, attention), rotary=bool(attention.rotary))
    run.add(
        operation, qkv=_qkv(model, attention), angles=angles, slots=model.addresses("slots", attention), cache=cache
    )


def move_kv(model: Transformer, run: Routine, cache: str, attention: Attention) -> None:
    """Copies cached rows to other slots. Rotations add up, so storing a key with a shift as its position moves it."""
    model.input("sources")
    sources = model.addresses("sources", attention)
    run.add(op.LoadKV(model.heads(attention)), cache=cache, sources=sources, qkv=_qkv(model, attention))
    store_kv(model, run, cache, attention)


def _scale(attention: Attention) -> float:
    return float(attention.scale or attention.head_dim**-0.5)


def _project_out(model: Transformer, run: Routine, layer: str, attention: Attention, attended: str) -> OutputProjection:
    matrix = f"{layer}.attention_out"
    if attention.gated:
        operand = model.gate(run, attended, f"{model.name}.gate", "sigmoid", matrix)
    else:
        operand = model.for_operand("operand", model.heads(attention).out_width)
        model.prepare(run, attended, matrix, operand)
    return OutputProjection(matrix, operand, attention.out_bias)


def attend(model: Transformer, run: Routine, layer: str, cache: str, attention: Attention) -> OutputProjection:
    heads = replace(model.heads(attention), queries_only=attention.shares is not None)
    reach = attention.position_bias.reach if attention.position_bias else 0
    scores = None if reach else model.score_routine
    own_at = model.own_at if reach or attention.window else 0
    operation = op.Attend(heads, _scale(attention), attention.window, attention.score_cap, bool(scores), own_at, reach)
    attended = model.per_row("attended", "float32", heads.out_width)
    shared = {"qkv": _qkv(model, attention), "cache": cache, "visible": model.visible}
    if scores:
        shared["normalizers"] = model.per_row("normalizers", "float32", attention.heads)
    tables = model.addresses("tables", attention)
    bias = f"{layer}.position_bias"
    run.add(operation, tables=tables, table_starts=model.table_starts, bias=bias, out=attended, **shared)
    if scores:
        entries = model.addresses("entries", attention)
        scores.add(op.AttentionScores(operation), entries=entries, out=f"{model.name}.attention", **shared)
    return _project_out(model, run, layer, attention, attended)


def trace_attention(
    model: Transformer, run: Routine, layer: str, attention: Attention, norm: str | None
) -> OutputProjection:
    cache = model.kv_cache(layer, attention)
    if attention.gated:
        matrix = f"{layer}.attention_gate"
        _, operand = model.read_residual(run, norm, f"{layer}.qkv", matrix)
        gate = model.per_row("gate", "float32", model.heads(attention).out_width)
        model.linear(run, matrix, operand, gate, attention.qkv_bias)
    else:
        model.read_residual(run, norm, f"{layer}.qkv")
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


def trace_cross_attention(model: Transformer, run: Routine, part: str, attention: Attention) -> OutputProjection:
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
