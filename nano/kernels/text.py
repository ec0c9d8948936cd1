"""Traces the encoders of text, each as one routine."""

from nano.architectures.spec import BidirectionalEncoder, TextEncoder
from nano.arrays import ceil_div
from nano.kernels import operations as op
from nano.kernels.layers import trace_layer
from nano.kernels.towers import pool_token
from nano.kernels.trace import Routine, Trace
from nano.kernels.transformer import Matrices, Transformer
from nano.weights.program import KEY_BLOCK, MAX_TEXTS, PAGE, Buffer


def trace_text_encoder(trace: Trace, encoder: TextEncoder, matrices: Matrices) -> None:
    model = Transformer(trace, encoder.name, encoder.stack, matrices, encoder.max_positions)
    rows = trace.routine(encoder.name, f"{encoder.name}.rows")
    model.lookup(rows, "embedding", model.ids, model.x)
    model.lookup(rows, "position_embedding", model.slots, model.x, accumulate=True)
    for number in range(len(encoder.stack.layers)):
        trace_layer(model, rows, number)
    pool_token(model, rows, encoder, encoder.head)


def bidirectional_rows(trace: Trace, encoder: BidirectionalEncoder, matrices: Matrices) -> tuple[Transformer, Routine]:
    """Returns the encoder's buffers, and the place to add operations on its rows."""
    model = Transformer(trace, encoder.name, encoder.stack, matrices, encoder.max_positions)
    return model, trace.routine(encoder.name, f"{encoder.name}.rows")


def _make_room_for_texts(model: Transformer) -> None:
    """Enlarges the KV cache, since each text starts on a new page, and attention reads on to the end of a block."""
    pages = ceil_div(model.capacity, PAGE) + MAX_TEXTS + KEY_BLOCK // PAGE
    model.input("tables", pages)
    model.buffer("cache", Buffer("uint16", pages * model.heads(model.stack.attentions[0]).page_size))


def trace_bidirectional_encoder(trace: Trace, encoder: BidirectionalEncoder, matrices: Matrices) -> None:
    """Traces the way from the tokens to the last layer. A decoder adds any final norm, and a head runs on the host."""
    model, rows = bidirectional_rows(trace, encoder, matrices)
    _make_room_for_texts(model)
    if encoder.stack.has_position_bias:
        model.let_rows_see_ahead()
    embedding = f"{encoder.name}.embedding" if encoder.embedding else "decoder.embedding"
    rows.add(op.Lookup(matrices[embedding]), ids=model.ids, table=embedding, out=model.x)
    if encoder.position_table:
        model.lookup(rows, "position_embedding", model.positions, model.x, accumulate=True)
    if encoder.type_embedding:
        model.lookup(rows, "type_embedding", model.input("types"), model.x, accumulate=True)
    if encoder.embedding_norm:
        model.normalize(rows, f"{encoder.name}.embedding_norm", model.x, consumer=None)
    for number in range(len(encoder.stack.layers)):
        trace_layer(model, rows, number)
