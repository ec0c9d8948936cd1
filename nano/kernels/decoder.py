"""Traces a decoder, as the routines `step` and `move`."""

import copy

from nano.architectures.spec import AudioEncoder, Decoder, LayerEmbeddings
from nano.architectures.spec.encoders import Encoder
from nano.kernels import operations as op
from nano.kernels.attention import compute_angles, move_kv, store_cross_kv
from nano.kernels.audio import encoder_rows
from nano.kernels.draft_heads import trace_draft_head, trace_tap
from nano.kernels.layers import trace_layer
from nano.kernels.text import bidirectional_rows
from nano.kernels.trace import Routine, Trace
from nano.kernels.transformer import Matrices, Transformer
from nano.weights.plan import head_of
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE, Buffer


def _read_encoder(model: Transformer, encoder: Encoder) -> None:
    """Continues the encoder's routine, so that it ends by storing the keys and values of every cross-attention."""
    if isinstance(encoder, AudioEncoder):
        model.encoder, rows = encoder_rows(model.trace, encoder, model.matrices)
    else:
        model.encoder, rows = bidirectional_rows(model.trace, encoder, model.matrices)
    layers = enumerate(model.stack.layers)
    parts = {f"{model.name}.{n}.cross": layer.cross_attention for n, layer in layers if layer.cross_attention}
    model.encoder.normalize(rows, f"{encoder.name}.final_norm", model.encoder.operand, f"{min(parts)}.kv")
    for name, part in parts.items():
        store_cross_kv(model.encoder, rows, name, part.attention)


def _embed_for_layers(model: Transformer, step: Routine, embeddings: LayerEmbeddings) -> None:
    """Adds the projection of the decoder's input to the rows of the table, which the engine has written."""
    stack = model.stack
    matrix = "decoder.layer_projection"
    heads = op.Heads(len(stack.layers), 0, embeddings.width, embeddings.width)
    projected = model.per_row("qkv", "float32", heads.qkv_width)
    model.layer_inputs = model.per_row("layer_inputs", "float32", heads.qkv_width)
    model.read_residual(step, None, matrix)
    model.linear(step, matrix, model.operand, projected)
    # Dividing the projection by sqrt(width) before its norm comes to the same as this larger epsilon.
    step.add(op.NormalizeHeads(heads, stack.norm.eps * stack.width), qkv=projected, weight=f"{matrix}.norm")
    step.add(op.Add(heads.qkv_width), x=projected, out=model.layer_inputs)


def _embed_and_run_layers(model: Transformer, decoder: Decoder, layers: int) -> None:
    step = model.trace.routine("step", "decoder.rows")
    if decoder.two_way_pictures:
        model.let_rows_see_ahead()
    model.lookup(step, "embedding", model.ids, model.x, scale=decoder.embedding_scale)
    if decoder.position_embedding:
        model.lookup(step, "position_embedding", model.positions, model.x, accumulate=True)
    if decoder.layer_embeddings:
        _embed_for_layers(model, step, decoder.layer_embeddings)
    compute_angles(model, step)
    for number in range(layers):
        trace_tap(model, step, decoder, number)
        trace_layer(model, step, number)
        if number < decoder.injections:
            injected = model.per_row(f"{number}.injected", "float32", model.width)
            step.add(op.Inject(model.width), ids=model.ids, x=injected, out=model.x)


def _run_sharing_layers(model: Transformer, decoder: Decoder, selected: str) -> Transformer:
    """Runs the last layers, which add nothing to the KV cache, on the selected rows alone. Returns their buffers."""
    outputs = model.trace.routine("step", "decoder.outputs")
    tail = copy.copy(model)
    tail.capacity = MAX_OUTPUTS
    tail.score_routine = None
    assert not decoder.two_way_pictures, "The selected rows do not know their own places."
    tail.x = tail.per_row("selected_x", "float32", model.width)
    tail.visible = tail.input("selected_visible")
    tail.table_starts = tail.input("selected_table_starts")
    tail.positions = tail.input("selected_positions")
    outputs.add(op.Gather(model.width), x=model.x, selected=selected, out=tail.x)
    if decoder.layer_embeddings:
        width = len(decoder.stack.layers) * decoder.layer_embeddings.width
        tail.layer_inputs = tail.per_row("selected_layer_inputs", "float32", width)
        outputs.add(op.Gather(width), x=model.layer_inputs, selected=selected, out=tail.layer_inputs)
    compute_angles(tail, outputs)
    for number in range(decoder.stack.caching_layers, len(decoder.stack.layers)):
        trace_layer(tail, outputs, number)
    return tail


def _choose_tokens(model: Transformer, decoder: Decoder, selected: str) -> None:
    """Computes the logits of the rows in `selected`, or without it of the first rows, and their best allowed tokens."""
    head = head_of(decoder)
    vocabulary = model.matrices[head].rows
    logits = model.buffer("logits", Buffer("float32", MAX_OUTPUTS * vocabulary))
    allowed = model.buffer("allowed", Buffer("uint32", MAX_OUTPUTS * vocabulary // 32))
    choices = model.buffer("choices", Buffer("int32", MAX_OUTPUTS, role="result"))
    outputs = model.trace.routine("step", "decoder.outputs")
    model.normalize(outputs, "decoder.final_norm", model.operand, consumer=head, selected=selected)
    model.linear(outputs, head, model.operand, logits, decoder.head_bias)
    outputs.add(op.Argmax(vocabulary), logits=logits, allowed=allowed, choices=choices)


def trace_decoder(trace: Trace, decoder: Decoder, matrices: Matrices) -> None:
    model = Transformer(trace, decoder.name, decoder.stack, matrices, MAX_ROWS, trace.kv_dtype)
    model.paged_caches = {}
    model.buffer("tables", Buffer("int32", 1, per="table_entry", role="input"))
    model.buffer("entries", Buffer("int32", 4, per="table_entry"))
    model.buffer("attention", Buffer("float32", PAGE, per="table_entry"))
    model.score_routine = trace.routine("step", "decoder.weighed")  # the number of pages to score
    if decoder.encoder:
        _read_encoder(model, decoder.encoder)
    _embed_and_run_layers(model, decoder, decoder.stack.caching_layers)
    selected = model.input("selected", MAX_OUTPUTS)
    if decoder.stack.caching_layers < len(decoder.stack.layers):
        _choose_tokens(_run_sharing_layers(model, decoder, selected), decoder, selected="")
    else:
        _choose_tokens(model, decoder, selected)
    trace_draft_head(model, decoder)

    move = trace.routine("move", "decoder.rows")
    compute_angles(model, move, with_gain=False)
    for cache, attention in model.paged_caches.items():
        move_kv(model, move, cache, attention)


def trace_layers(decoder: Decoder, matrices: Matrices, rows: int) -> Trace:
    """Traces a `step` with no logits, for calibration. It runs whole sequences, so its layers share a cache."""
    trace = Trace()
    model = Transformer(trace, decoder.name, decoder.stack, matrices, rows)
    _embed_and_run_layers(model, decoder, len(decoder.stack.layers))
    return trace
