"""Traces a decoder, as the routines `step` and `move`."""

from nano.architectures.spec import AudioEncoder, Decoder
from nano.kernels import operations as op
from nano.kernels.audio import encoder_rows
from nano.kernels.layers import compute_angles, move_kv, store_cross_kv, trace_layer
from nano.kernels.trace import Trace
from nano.kernels.transformer import Matrices, Transformer
from nano.weights.plan import head_of
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE, Buffer


def _read_encoder(model: Transformer, encoder: AudioEncoder) -> None:
    """Continues the encoder's routine, so that it ends by storing the keys and values of every cross-attention."""
    model.encoder, rows = encoder_rows(model.trace, encoder, model.matrices)
    layers = enumerate(model.stack.layers)
    parts = {f"{model.name}.{n}.cross": layer.cross_attention for n, layer in layers if layer.cross_attention}
    model.encoder.normalize(rows, f"{encoder.name}.final_norm", model.encoder.operand, f"{min(parts)}.kv")
    for name, part in parts.items():
        store_cross_kv(model.encoder, rows, name, part.attention)


def _embed_and_run_layers(model: Transformer, decoder: Decoder) -> None:
    step = model.trace.routine("step", "decoder.rows")
    model.lookup(step, "embedding", model.ids, model.x, scale=decoder.embedding_scale)
    if decoder.position_embedding:
        model.lookup(step, "position_embedding", model.positions, model.x, accumulate=True)
    compute_angles(model, step)
    for number in range(len(decoder.stack.layers)):
        trace_layer(model, step, number)
        if number < decoder.injections:
            injected = model.per_row(f"{number}.injected", "float32", model.width)
            step.add(op.Inject(model.width), ids=model.ids, x=injected, out=model.x)


def _choose_tokens(model: Transformer, decoder: Decoder) -> None:
    """Computes the logits of the selected rows, and the best allowed token of each."""
    head = head_of(decoder)
    vocabulary = model.matrices[head].rows
    selected = model.input("selected", MAX_OUTPUTS)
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
    _embed_and_run_layers(model, decoder)
    _choose_tokens(model, decoder)

    move = trace.routine("move", "decoder.rows")
    compute_angles(model, move, with_gain=False)
    for cache, attention in model.paged_caches.items():
        move_kv(model, move, cache, attention)


def trace_layers(decoder: Decoder, matrices: Matrices, rows: int) -> Trace:
    """Traces a `step` with no logits, for calibration. It runs whole sequences, so its layers share a cache."""
    trace = Trace()
    _embed_and_run_layers(Transformer(trace, decoder.name, decoder.stack, matrices, rows), decoder)
    return trace
