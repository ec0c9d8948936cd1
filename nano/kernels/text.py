"""Traces a text encoder, with its head, as one routine."""

from nano.architectures.spec import TextEncoder
from nano.kernels.layers import trace_layer
from nano.kernels.towers import pool_token
from nano.kernels.trace import Trace
from nano.kernels.transformer import Matrices, Transformer


def trace_text_encoder(trace: Trace, encoder: TextEncoder, matrices: Matrices) -> None:
    model = Transformer(trace, encoder.name, encoder.stack, matrices, encoder.max_positions)
    rows = trace.routine(encoder.name, f"{encoder.name}.rows")
    model.lookup(rows, "embedding", model.ids, model.x)
    model.lookup(rows, "position_embedding", model.slots, model.x, accumulate=True)
    for number in range(len(encoder.stack.layers)):
        trace_layer(model, rows, number)
    pool_token(model, rows, encoder, encoder.head)
