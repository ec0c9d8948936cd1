"""Plans the tensors of attention."""

import math
from dataclasses import replace

import numpy as np

from nano.architectures.spec import (
    Attention,
    CrossAttention,
    Decoder,
    PositionBias,
    Stack,
)
from nano.arrays import Array
from nano.weights.method import QuantMethod
from nano.weights.plan.tensors import (
    PAD,
    Plans,
    Sources,
    TensorPlan,
    pad,
    plan_linear,
    plan_norm,
    plan_vector,
    projections,
    span,
)


def _head_order(attention: Attention, rotary_dim: int = 0) -> Array:
    """Returns the order of a head's dimensions.

    RoPE pairs dimension i with i + padded_head_dim / 2, so the rotary dimensions are split between the two halves.
    """
    parts = 1 if attention.head_dim % 2 else 2
    sections = attention.rotary.sections if attention.rotary else 1
    rotated = np.arange(rotary_dim).reshape(sections, parts, -1).swapaxes(0, 1).reshape(parts, -1)
    unrotated = np.arange(rotary_dim, attention.head_dim).reshape(parts, -1)
    return pad(np.concatenate([rotated, unrotated], axis=1), attention.padded_head_dim // parts).ravel()


def _query_order(attention: Attention) -> Array:
    """Returns the order of the dimensions of a query head, and of a key head."""
    return _head_order(attention, 2 * len(attention.rotary.frequencies) if attention.rotary else 0)


def _heads(attention: Attention, numbers: Array, order: Array) -> Array:
    """Returns the indexes of the heads with those numbers, each with its dimensions in `order`."""
    return np.where(order == PAD, PAD, numbers[:, None] * attention.head_dim + order).ravel()


def qkv_rows(attention: Attention) -> Array:
    numbers = np.arange(attention.heads + 2 * attention.kv_heads)
    if attention.qkv_by_head:
        numbers = numbers.reshape(-1, 3).T.ravel()
    queries_and_keys, values = np.split(numbers, [attention.heads + attention.kv_heads])
    rotated_rows = _heads(attention, queries_and_keys, _query_order(attention))
    value_rows = _heads(attention, values, _head_order(attention))
    return pad(np.concatenate([rotated_rows, value_rows]))


def plan_attention_out(name: str, attention: Attention, stack: Stack, method: QuantMethod) -> Plans:
    sources: Sources = {attention.out: (stack.width, attention.heads * attention.head_dim)}
    columns = pad(_heads(attention, np.arange(attention.heads), _head_order(attention)))
    return plan_linear(
        f"{name}.attention_out", sources, span(stack.width), columns, method, attention.out_bias, attention.transposed
    )


def _from_qkv(name: str, attention: Attention, rows: Array, stack: Stack, method: QuantMethod) -> Plans:
    """Plans a matrix of those rows of the query, key and value projections."""
    query_width = attention.heads * attention.head_dim
    key_width = attention.kv_heads * attention.head_dim
    qkv = projections(attention.qkv, [query_width, key_width, key_width], stack.width)
    has_all_biases = attention.qkv_bias and attention.key_bias
    yield from plan_linear(name, qkv, rows, span(stack.width), method, has_all_biases, attention.transposed)
    if attention.qkv_bias and not attention.key_bias:
        queries, _, values = attention.qkv
        biases: Sources = {f"{queries}.bias": (query_width,), f"{values}.bias": (key_width,)}
        is_value = rows >= query_width + key_width
        yield plan_vector(
            f"{name}.bias", biases, np.select([rows < query_width, is_value], [rows, rows - key_width], PAD)
        )


def _gated_qkv(name: str, attention: Attention, stack: Stack, method: QuantMethod) -> Plans:
    """Plans the gates as a matrix of their own. In the checkpoint, each head's gate follows its query."""
    queries = np.arange(attention.heads)
    keys = 2 * attention.heads + np.arange(attention.kv_heads)
    rotated = _heads(attention, np.concatenate([2 * queries, keys]), _query_order(attention))
    values = _heads(attention, keys + attention.kv_heads, _head_order(attention))
    gates = _heads(attention, 2 * queries + 1, _head_order(attention))
    doubled = replace(attention, heads=2 * attention.heads)
    yield from _from_qkv(f"{name}.qkv", doubled, pad(np.concatenate([rotated, values])), stack, method)
    yield from _from_qkv(f"{name}.attention_gate", doubled, pad(gates), stack, method)


def _position_bias(name: str, bias: PositionBias, heads: int) -> TensorPlan:
    """Plans each head's bias for every distance. Near keys have a bucket each, and far ones share by the logarithm."""
    offsets = np.arange(-bias.reach, bias.reach + 1)
    count = bias.buckets // 2 if bias.two_way else bias.buckets
    distances = np.abs(offsets) if bias.two_way else np.maximum(-offsets, 0)
    exact = count // 2
    growth = np.log(np.maximum(distances, 1).astype(np.float32) / exact) / math.log(bias.reach / exact)
    far = np.minimum(exact + (growth * (count - exact)).astype(int), count - 1)
    buckets = np.where(distances < exact, distances, far)
    if bias.two_way:
        buckets[offsets > 0] += count
    rows = buckets * heads + np.arange(heads)[:, None]
    return plan_vector(name, {f"{bias.table}.weight": (bias.buckets, heads)}, rows.ravel())


def plan_attention(name: str, attention: Attention, stack: Stack, method: QuantMethod) -> Plans:
    if attention.shares is not None:
        attention = replace(attention, kv_heads=0)
    if attention.gated:
        yield from _gated_qkv(name, attention, stack, method)
    else:
        yield from _from_qkv(f"{name}.qkv", attention, qkv_rows(attention), stack, method)
    if attention.head_norms:
        norms: Sources = {f"{norm}.weight": (attention.head_dim,) for norm in attention.head_norms}
        rows = _heads(attention, np.arange(len(norms)), _query_order(attention))
        yield plan_vector(f"{name}.head_norms", norms, rows, stack.norm.weight_offset)
    if attention.position_bias:
        yield _position_bias(f"{name}.position_bias", attention.position_bias, attention.heads)
    yield from plan_attention_out(name, attention, stack, method)


def plan_cross_attention(name: str, cross: CrossAttention, stack: Stack, method: QuantMethod) -> Plans:
    """Plans what a step reads of cross-attention: all but the projection of the keys and values."""
    attention = cross.attention
    queries = pad(_heads(attention, np.arange(attention.heads), _head_order(attention)))
    yield from plan_norm(f"{name}.norm", cross.norm, stack)
    yield from _from_qkv(f"{name}.queries", attention, queries, stack, method)
    yield from plan_attention_out(name, attention, stack, method)


def plan_cross_keys_and_values(decoder: Decoder, method: QuantMethod) -> Plans:
    """Plans the projections that run on the encoder's rows, once for each sound or text."""
    for number, layer in enumerate(decoder.stack.layers):
        if layer.cross_attention:
            attention = layer.cross_attention.attention
            heads = attention.heads + np.arange(2 * attention.kv_heads)
            rows = pad(_heads(attention, heads, _head_order(attention)))
            yield from _from_qkv(f"{decoder.name}.{number}.cross.kv", attention, rows, decoder.stack, method)
