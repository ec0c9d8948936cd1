"""Plans a bundle's tensors: which there are, and which rows and columns of the checkpoint each is made of.

Projections that share an input are fused into one matrix, and every size is padded with zeros to whole vectors.
The tensors' names and their order are part of the bundle format.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nano.architectures.spec import (
    Attention,
    AttentionPooling,
    AudioEncoder,
    Component,
    CrossAttention,
    Decoder,
    DetectionHead,
    Mlp,
    ModelSpec,
    Projector,
    Stack,
    TextEncoder,
    TokenPooling,
    VisionTower,
)
from nano.arrays import Array, round_up
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import TILE, MatrixFormat
from nano.weights.method import DENSE, QuantMethod
from nano.weights.schemes import Scheme

PAD = -1
"""The index of a row or column that is all zeros."""

_MOST_INDEXES = 12_000_000
"""A plan has an index for each row and column, so its size is limited too. Llama 3.1 405B has 11 million."""

Sources = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class TensorPlan:
    """Says how one of a bundle's tensors is gathered from a checkpoint, and how it is then quantized."""

    name: str
    sources: Sources
    """The checkpoint's tensors and their shapes, thought of as stacked on top of each other."""
    rows: Array
    """For each row, its index in that stack, or PAD."""
    columns: Array
    method: QuantMethod | None
    """The quantization of a matrix, or None for a float32 vector."""
    transposed: bool = False
    """Whether its one source lies in the checkpoint as [columns, rows]."""
    plus: float = 0.0
    """A constant that is added to the checkpoint's values."""
    row_scale: Array | None = None
    """Factors by which calibration undoes the `column_scale` of the matrix that reads this tensor's output."""
    column_scale: Array | None = None
    """Factors by which calibration multiplies a matrix's columns."""
    shift: Array | None = None
    """What calibration adds to each row of a bias, before `row_scale`."""

    @property
    def format(self) -> MatrixFormat | None:
        return self.method.format(len(self.rows), len(self.columns)) if self.method else None

    @property
    def nbytes(self) -> int:
        return self.format.nbytes if self.format else 4 * len(self.rows)

    def _height(self, shape: tuple[int, ...]) -> int:
        """Returns the number of rows in a source. A vector is a column of a vector here, but a row of a matrix."""
        row_dimensions = 1 if self.method else 0
        return shape[0] if len(shape) > row_dimensions else 1

    def read(self, checkpoint: Checkpoint, start: int, stop: int) -> Array:
        """Returns the float32 values of a range of rows."""
        wanted = self.rows[start:stop]
        values = np.zeros((len(wanted), len(self.columns)), np.float32)
        first = 0
        for name, shape in self.sources.items():
            if self.transposed:
                values[wanted != PAD] = checkpoint.rows(name, 0, *shape)[:, wanted[wanted != PAD]][self.columns].T
                break
            height = self._height(shape)
            here = (wanted >= first) & (wanted < first + height)
            if here.any():
                rows = wanted[here] - first
                found = checkpoint.rows(name, rows.min(), rows.max() + 1, math.prod(shape) // height)
                values[here] = found[rows - rows.min()].take(self.columns, axis=1) + np.float32(self.plus)
            first += height
        values[:, self.columns == PAD] = 0
        if self.shift is not None:
            values += self.shift[start:stop, None]
        if self.row_scale is not None:
            values *= self.row_scale[start:stop, None]
        if self.column_scale is not None:
            values *= self.column_scale
        return values

    def read_scattered(self, checkpoint: Checkpoint, rows: Array) -> Array:
        """Returns the float32 values of any rows, with one read for each run of neighbours."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        pieces = [self.read(checkpoint, run[0], run[-1] + 1) for run in runs]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


Plans = Iterator[TensorPlan]


def _pad(indexes: Array, length: int | None = None) -> Array:
    """Pads the last axis with PAD, by default to whole tiles."""
    extra = (length or round_up(indexes.shape[-1], TILE)) - indexes.shape[-1]
    return np.pad(indexes, [(0, 0)] * (indexes.ndim - 1) + [(0, extra)], constant_values=PAD)


def _span(size: int) -> Array:
    """Returns the indexes from 0 to `size` in order, padded to whole tiles."""
    return _pad(np.arange(size))


def _vector(name: str, sources: Sources, rows: Array, plus: float = 0.0) -> TensorPlan:
    return TensorPlan(name, sources, rows, np.arange(1), None, plus=plus)


def _linear(
    name: str,
    sources: Sources,
    rows: Array,
    columns: Array,
    method: QuantMethod,
    bias: bool = False,
    transposed: bool = False,
) -> Plans:
    weights = {f"{source}.weight": shape[::-1] if transposed else shape for source, shape in sources.items()}
    yield TensorPlan(name, weights, rows, columns, method, transposed)
    if bias:
        yield _vector(f"{name}.bias", {f"{source}.bias": shape[:1] for source, shape in sources.items()}, rows)


def _matrix(name: str, source: str, shape: tuple[int, ...], method: QuantMethod, bias: bool = False) -> Plans:
    """Plans a matrix that keeps the order of the checkpoint's rows and columns."""
    return _linear(name, {source: shape}, _span(shape[0]), _span(math.prod(shape[1:])), method, bias)


def _norm(name: str, source: str, stack: Stack, width: int | None = None) -> Plans:
    width = width or stack.width
    yield _vector(name, {f"{source}.weight": (width,)}, _span(width), stack.norm.weight_offset)
    if stack.norm.kind == "layer":
        yield _vector(f"{name}.bias", {f"{source}.bias": (width,)}, _span(width))


def _projections(names: tuple[str, ...], heights: list[int], width: int) -> Sources:
    """Returns the shapes of projections that the checkpoint has either apart, or fused under one name."""
    if len(names) == 1:
        heights = [sum(heights)]
    return {name: (height, width) for name, height in zip(names, heights, strict=True)}


def _head_order(attention: Attention, rotary_dim: int = 0) -> Array:
    """Returns the order of a head's dimensions.

    RoPE pairs dimension i with i + padded_head_dim / 2, so the rotary dimensions are split between the two halves.
    """
    parts = 1 if attention.head_dim % 2 else 2
    rotated = np.arange(rotary_dim).reshape(parts, -1)
    unrotated = np.arange(rotary_dim, attention.head_dim).reshape(parts, -1)
    return _pad(np.concatenate([rotated, unrotated], axis=1), attention.padded_head_dim // parts).ravel()


def _query_order(attention: Attention) -> Array:
    """Returns the order of the dimensions of a query head, and of a key head."""
    return _head_order(attention, 2 * len(attention.rotary.frequencies) if attention.rotary else 0)


def _heads(attention: Attention, numbers: Array, order: Array) -> Array:
    """Returns the indexes of the heads with those numbers, each with its dimensions in `order`."""
    return np.where(order == PAD, PAD, numbers[:, None] * attention.head_dim + order).ravel()


def _qkv_rows(attention: Attention) -> Array:
    numbers = np.arange(attention.heads + 2 * attention.kv_heads)
    if attention.qkv_by_head:
        numbers = numbers.reshape(-1, 3).T.ravel()
    queries_and_keys, values = np.split(numbers, [attention.heads + attention.kv_heads])
    rotated_rows = _heads(attention, queries_and_keys, _query_order(attention))
    value_rows = _heads(attention, values, _head_order(attention))
    return _pad(np.concatenate([rotated_rows, value_rows]))


def _attention_out(name: str, attention: Attention, stack: Stack, method: QuantMethod) -> Plans:
    sources: Sources = {attention.out: (stack.width, attention.heads * attention.head_dim)}
    columns = _pad(_heads(attention, np.arange(attention.heads), _head_order(attention)))
    return _linear(
        f"{name}.attention_out", sources, _span(stack.width), columns, method, attention.out_bias, attention.transposed
    )


def _from_qkv(name: str, attention: Attention, rows: Array, stack: Stack, method: QuantMethod) -> Plans:
    """Plans a matrix of those rows of the query, key and value projections."""
    query_width = attention.heads * attention.head_dim
    key_width = attention.kv_heads * attention.head_dim
    qkv = _projections(attention.qkv, [query_width, key_width, key_width], stack.width)
    has_all_biases = attention.qkv_bias and attention.key_bias
    yield from _linear(name, qkv, rows, _span(stack.width), method, has_all_biases, attention.transposed)
    if attention.qkv_bias and not attention.key_bias:
        queries, _, values = attention.qkv
        biases: Sources = {f"{queries}.bias": (query_width,), f"{values}.bias": (key_width,)}
        is_value = rows >= query_width + key_width
        yield _vector(f"{name}.bias", biases, np.select([rows < query_width, is_value], [rows, rows - key_width], PAD))


def _attention(name: str, attention: Attention, stack: Stack, method: QuantMethod) -> Plans:
    yield from _from_qkv(f"{name}.qkv", attention, _qkv_rows(attention), stack, method)
    if attention.head_norms:
        norms: Sources = {f"{norm}.weight": (attention.head_dim,) for norm in attention.head_norms}
        rows = _heads(attention, np.arange(2), _query_order(attention))
        yield _vector(f"{name}.head_norms", norms, rows, stack.norm.weight_offset)
    yield from _attention_out(name, attention, stack, method)


def _cross_attention(name: str, cross: CrossAttention, stack: Stack, method: QuantMethod) -> Plans:
    """Plans what a step reads of cross-attention: all but the projection of the keys and values."""
    attention = cross.attention
    queries = _pad(_heads(attention, np.arange(attention.heads), _head_order(attention)))
    yield from _norm(f"{name}.norm", cross.norm, stack)
    yield from _from_qkv(f"{name}.queries", attention, queries, stack, method)
    yield from _attention_out(name, attention, stack, method)


def _cross_keys_and_values(decoder: Decoder, method: QuantMethod) -> Plans:
    """Plans the projections that run on the encoder's rows, once for each sound."""
    for number, layer in enumerate(decoder.stack.layers):
        if layer.cross_attention:
            attention = layer.cross_attention.attention
            heads = attention.heads + np.arange(2 * attention.kv_heads)
            rows = _pad(_heads(attention, heads, _head_order(attention)))
            yield from _from_qkv(f"{decoder.name}.{number}.cross.kv", attention, rows, decoder.stack, method)


def _mlp(name: str, mlp: Mlp, stack: Stack, method: QuantMethod) -> Plans:
    parts = 2 if mlp.gated else 1
    up = _projections(mlp.up, [mlp.hidden_width] * parts, stack.width)
    down: Sources = {mlp.down: (stack.width, mlp.hidden_width)}
    # A gate's tile lies just before the tile that it multiplies, so that one task has both.
    up_rows = _pad(np.arange(parts * mlp.hidden_width).reshape(parts, -1))
    up_rows = up_rows.reshape(parts, -1, TILE).swapaxes(0, 1).ravel()
    residual = _span(stack.width)
    yield from _linear(f"{name}.up", up, up_rows, residual, method, mlp.bias, mlp.transposed)
    yield from _linear(f"{name}.down", down, residual, _span(mlp.hidden_width), method, mlp.bias, mlp.transposed)


_LAYER_PARTS: dict[type, Callable[[str, Any, Stack, QuantMethod], Plans]] = {Attention: _attention, Mlp: _mlp}
"""The planner of each kind of mixer and feed-forward part."""


def _stack(name: str, stack: Stack, method: QuantMethod) -> Plans:
    for number, layer in enumerate(stack.layers):
        prefix = f"{name}.{number}"
        yield from _norm(f"{prefix}.attention_norm", layer.mixer_norm, stack)
        yield from _LAYER_PARTS[type(layer.mixer)](prefix, layer.mixer, stack, method)
        if layer.cross_attention:
            yield from _cross_attention(f"{prefix}.cross", layer.cross_attention, stack, method)
        yield from _norm(f"{prefix}.mlp_norm", layer.feed_forward_norm, stack)
        yield from _LAYER_PARTS[type(layer.feed_forward)](prefix, layer.feed_forward, stack, method)
        for matrix, norm in zip(("attention_out", "down"), layer.post_norms, strict=False):
            yield from _norm(f"{prefix}.{matrix}.norm", norm, stack)
    if stack.final_norm:
        yield from _norm(f"{name}.final_norm", stack.final_norm, stack)


def head_of(decoder: Decoder) -> str:
    """Returns the name of the matrix that gives the logits."""
    return "decoder.embedding" if decoder.tied else "decoder.head"


def _decoder(decoder: Decoder, scheme: Scheme) -> Plans:
    width = decoder.stack.width
    yield from _cross_keys_and_values(decoder, scheme.vision)
    yield from _stack(decoder.name, decoder.stack, scheme.layers)
    yield from _matrix("decoder.embedding", decoder.embedding, (decoder.vocab_size, width), scheme.head)
    if not decoder.tied:
        yield from _matrix("decoder.head", decoder.head, (decoder.vocab_size, width), scheme.head)
    if decoder.head_bias:
        bias: Sources = {f"{decoder.head}.bias": (decoder.vocab_size,)}
        yield _vector(f"{head_of(decoder)}.bias", bias, _span(decoder.vocab_size))
    if decoder.position_embedding:
        shape = (decoder.max_positions, width)
        yield from _matrix("decoder.position_embedding", decoder.position_embedding, shape, DENSE)


def _projector(head: Projector, tower: VisionTower, method: QuantMethod, part: str = "projector") -> Plans:
    name = f"{tower.name}.{part}"
    inputs = tower.merge**2 * tower.stack.width
    columns = _pad(np.arange(inputs).reshape(-1, tower.stack.width)).ravel()
    if head.norm:
        yield from _norm(f"{name}.norm", head.norm, tower.stack, inputs)
    if head.first:
        first: Sources = {head.first: (head.hidden_width, inputs)}
        yield from _linear(f"{name}.first", first, _span(head.hidden_width), columns, method, head.bias)
        inputs = head.hidden_width
        columns = _span(head.hidden_width)
    yield from _linear(name, {head.last: (head.out_width, inputs)}, _span(head.out_width), columns, method, head.bias)


def _token_pooling(head: TokenPooling, encoder: VisionTower | TextEncoder, method: QuantMethod) -> Plans:
    """Plans the projection, which runs on a single row and so is never quantized."""
    shape = (head.out_width, encoder.stack.width)
    return _matrix(f"{encoder.name}.projection", head.projection, shape, DENSE, head.bias)


def _attention_pooling(head: AttentionPooling, tower: VisionTower, method: QuantMethod) -> Plans:
    name = f"{tower.name}.head"
    width = tower.stack.width
    (in_proj,) = head.attention.qkv
    qkv_rows = _qkv_rows(head.attention)
    yield TensorPlan(f"{tower.name}.probe", {head.probe: (1, 1, width)}, _span(1), _span(width), DENSE)
    yield TensorPlan(f"{name}.qkv", {f"{in_proj}_weight": (3 * width, width)}, qkv_rows, _span(width), method)
    yield _vector(f"{name}.qkv.bias", {f"{in_proj}_bias": (3 * width,)}, qkv_rows)
    yield from _attention_out(name, head.attention, tower.stack, method)
    yield from _norm(f"{name}.mlp_norm", head.mlp_norm, tower.stack)
    yield from _mlp(name, head.mlp, tower.stack, method)


def _detection_head(head: DetectionHead, tower: VisionTower, method: QuantMethod) -> Plans:
    """Plans the class head as one matrix, whose last two rows are the logits' shift and scale, and the box head."""
    name = tower.name
    width = tower.stack.width
    yield from _norm(f"{name}.head_norm", head.norm, tower.stack)
    classes = {head.class_embedding: head.out_width, head.logit_shift: 1, head.logit_scale: 1}
    sources: Sources = {source: (height, width) for source, height in classes.items()}
    yield from _linear(f"{name}.class_head", sources, _span(head.out_width + 2), _span(width), DENSE, bias=True)
    for number, (source, height) in enumerate(zip(head.box_layers, (width, width, 4), strict=True)):
        yield from _matrix(f"{name}.box_head.{number}", source, (height, width), DENSE, bias=True)


_HEADS: dict[type, Callable[[Any, VisionTower, QuantMethod], Plans]] = {
    Projector: _projector,
    TokenPooling: _token_pooling,
    AttentionPooling: _attention_pooling,
    DetectionHead: _detection_head,
}


def _class_token_and_first_norm(tower: VisionTower) -> Plans:
    """Plans the class token as a table where a kernel looks it up, and as a vector where the host adds it."""
    width = tower.stack.width
    if tower.class_embedding and not tower.feeds_decoder:
        yield TensorPlan(f"{tower.name}.class", {tower.class_embedding: (width,)}, _span(1), _span(width), DENSE)
    elif tower.class_embedding:
        yield _vector(f"{tower.name}.class", {tower.class_embedding: (width,)}, _span(width))
    if tower.first_norm:
        yield from _norm(f"{tower.name}.first_norm", tower.first_norm, tower.stack)


def _vision_tower(tower: VisionTower, scheme: Scheme) -> Plans:
    name = tower.name
    width = tower.stack.width
    frames = (tower.frames,) if tower.view == "native" else ()
    patches = (width, 3, *frames, tower.patch_size, tower.patch_size)
    yield from _matrix(f"{name}.patch_embedding", tower.patch_embedding, patches, DENSE, bias=tower.is_siglip)
    yield from _matrix(f"{name}.position_embedding", tower.position_embedding, (tower.positions, width), DENSE)
    parts = [_class_token_and_first_norm(tower), _stack(name, tower.stack, scheme.vision)]
    if not tower.feeds_decoder:  # the bundle format has these two the other way round
        parts.reverse()
    for part in parts:
        yield from part
    yield from _HEADS[type(tower.head)](tower.head, tower, scheme.vision)
    for number, (_, projector) in enumerate(tower.taps):
        yield from _projector(projector, tower, scheme.vision, f"tap{number}")


def _text_encoder(encoder: TextEncoder, scheme: Scheme) -> Plans:
    name = encoder.name
    width = encoder.stack.width
    yield from _matrix(f"{name}.embedding", encoder.embedding, (encoder.vocab_size, width), scheme.vision)
    yield from _matrix(f"{name}.position_embedding", encoder.position_embedding, (encoder.max_positions, width), DENSE)
    yield from _stack(name, encoder.stack, scheme.vision)
    yield from _token_pooling(encoder.head, encoder, scheme.vision)
    yield _vector("logit_scale", {"logit_scale": encoder.logit_scale_shape}, np.arange(1))


def _convolution(name: str, source: str, shape: tuple[int, int, int], method: QuantMethod) -> Plans:
    """Plans weights of [outputs, channels, taps] as a matrix, whose columns are each tap's channels in turn."""
    outputs, channels, taps = shape
    columns = _pad(np.arange(channels * taps).reshape(channels, taps).T).ravel()
    return _linear(name, {source: shape}, _span(outputs), columns, method, bias=True)


def _audio_encoder(encoder: AudioEncoder, scheme: Scheme) -> Plans:
    name = encoder.name
    width = encoder.stack.width
    first, second = encoder.convolutions
    yield from _convolution(f"{name}.convolution.0", first, (width, encoder.mel_bins, encoder.taps), DENSE)
    yield from _convolution(f"{name}.convolution.1", second, (width, width, encoder.taps), scheme.vision)
    yield from _matrix(f"{name}.position_embedding", encoder.position_embedding, (encoder.positions, width), DENSE)
    yield from _stack(name, encoder.stack, scheme.vision)


_COMPONENTS: dict[type, Callable[[Any, Scheme], Plans]] = {
    Decoder: _decoder,
    VisionTower: _vision_tower,
    TextEncoder: _text_encoder,
    AudioEncoder: _audio_encoder,
}


def _count_indexes(component: Component) -> int:
    """Returns roughly how many distinct rows and columns a component's matrices have."""
    width = component.stack.width
    count = 0
    for layer in component.stack.layers:
        heads = layer.mixer.heads + 2 * layer.mixer.kv_heads
        count += width + heads * layer.mixer.padded_head_dim + layer.feed_forward.hidden_width
    if isinstance(component, VisionTower):
        patch = 3 * component.frames * component.patch_size**2
        projectors = (1 + len(component.taps)) * component.merge**2 * width
        return count + patch + component.positions + projectors + component.head.out_width
    if isinstance(component, AudioEncoder):
        return count + component.taps * (component.mel_bins + width) + component.positions
    positions = component.max_positions if component.position_embedding else 0
    outputs = component.head.out_width if isinstance(component, TextEncoder) else 0
    return count + component.vocab_size + positions + outputs


def plan_tensors(spec: ModelSpec, scheme: Scheme) -> list[TensorPlan]:
    """Plans all of a model's tensors, in the order that a step reads them, so that prefetching runs on across them."""
    if sum(map(_count_indexes, spec.components)) > _MOST_INDEXES:
        raise ModelError("config.json describes a model that is far too large to run. Check its sizes.")
    scheme = scheme.for_model(spec)
    return [plan for component in spec.components for plan in _COMPONENTS[type(component)](component, scheme)]
