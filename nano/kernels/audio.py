"""Traces an audio encoder, as the routine `audio`."""

from nano.architectures.spec import AudioEncoder
from nano.arrays import round_up
from nano.kernels import operations as op
from nano.kernels.layers import trace_layer
from nano.kernels.trace import Routine, Trace
from nano.kernels.transformer import Matrices, Transformer
from nano.weights.layout import TILE
from nano.weights.program import Buffer


def encoder_rows(trace: Trace, encoder: AudioEncoder, matrices: Matrices) -> tuple[Transformer, Routine]:
    """Returns the encoder's buffers, and the place to add operations on its rows."""
    model = Transformer(trace, encoder.name, encoder.stack, matrices, encoder.positions)
    return model, trace.routine(encoder.name, f"{encoder.name}.rows")


def _convolve(model: Transformer, run: Routine, matrix: str, x: str, stride: int, out: str, most_rows: int) -> None:
    """Adds a convolution and its GELU, as a matrix product over each row's neighbourhood."""
    form = model.matrices[matrix]
    unfolded = model.for_operand("expanded", form.columns, most_rows)
    run.add(op.Unfold(form.columns // AudioEncoder.taps, AudioEncoder.taps, stride, form.bits), x=x, out=unfolded)
    model.up_project(run, matrix, unfolded, None, out, bias=True, activation="gelu", gated=False)


def trace_audio_encoder(trace: Trace, encoder: AudioEncoder, matrices: Matrices) -> None:
    """Traces the way from `<name>.features` to the last layer. The decoder adds the rest, which is its own."""
    model, rows = encoder_rows(trace, encoder, matrices)
    model.rounds_attention = not matrices[f"{encoder.name}.0.qkv"].dense  # as its matrices' inputs are
    frames = trace.routine(encoder.name, f"{encoder.name}.frames")
    features = model.buffer("features", Buffer("float32", encoder.frames * round_up(encoder.mel_bins, TILE)))
    hidden = model.buffer("qkv", Buffer("float32", encoder.frames * model.width))  # which no layer needs yet
    _convolve(model, frames, f"{encoder.name}.convolution.0", features, 1, hidden, encoder.frames)
    _convolve(model, rows, f"{encoder.name}.convolution.1", hidden, encoder.stride, model.x, encoder.positions)
    model.lookup(rows, "position_embedding", model.slots, model.x, accumulate=True)
    for number in range(len(encoder.stack.layers)):
        trace_layer(model, rows, number)
