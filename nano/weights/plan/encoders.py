"""Plans the tensors of text and audio encoders."""

import numpy as np

from nano.architectures.spec import (
    AudioEncoder,
    BidirectionalEncoder,
    SequenceClassifier,
    TextEncoder,
)
from nano.weights.method import DENSE, QuantMethod
from nano.weights.plan.layers import plan_stack
from nano.weights.plan.tensors import Plans, pad, plan_linear, plan_matrix, plan_norm, plan_vector, span
from nano.weights.plan.towers import plan_token_pooling
from nano.weights.schemes import Scheme


def plan_text_encoder(encoder: TextEncoder, scheme: Scheme) -> Plans:
    name = encoder.name
    width = encoder.stack.width
    yield from plan_matrix(f"{name}.embedding", encoder.embedding, (encoder.vocab_size, width), scheme.vision)
    yield from plan_matrix(
        f"{name}.position_embedding", encoder.position_embedding, (encoder.max_positions, width), DENSE
    )
    yield from plan_stack(name, encoder.stack, scheme.vision)
    yield from plan_token_pooling(encoder.head, encoder, scheme.vision)
    yield plan_vector("logit_scale", {"logit_scale": encoder.logit_scale_shape}, np.arange(1))


def plan_bidirectional_encoder(encoder: BidirectionalEncoder, scheme: Scheme) -> Plans:
    name = encoder.name
    width = encoder.stack.width
    if encoder.embedding:
        yield from plan_matrix(f"{name}.embedding", encoder.embedding, (encoder.vocab_size, width), scheme.vision)
    if table := encoder.position_table:
        yield from plan_matrix(f"{name}.position_embedding", table.name, (table.rows, width), DENSE)
    if encoder.type_embedding:
        yield from plan_matrix(f"{name}.type_embedding", encoder.type_embedding, (encoder.token_types, width), DENSE)
    if encoder.embedding_norm:
        yield from plan_norm(f"{name}.embedding_norm", encoder.embedding_norm, encoder.stack)
    yield from plan_stack(name, encoder.stack, scheme.vision)
    head = encoder.head
    if isinstance(head, SequenceClassifier):
        yield from plan_matrix(f"{name}.head.hidden", head.hidden, (width, width), DENSE, bias=True)
        yield from plan_matrix(f"{name}.head.out", head.out, (head.labels, width), DENSE, bias=True)
    elif head:
        yield from plan_matrix(f"{name}.head.out", head.out, (2, width), DENSE, bias=True)


def _convolution(name: str, source: str, shape: tuple[int, int, int], method: QuantMethod) -> Plans:
    """Plans weights of [outputs, channels, taps] as a matrix, whose columns are each tap's channels in turn."""
    outputs, channels, taps = shape
    columns = pad(np.arange(channels * taps).reshape(channels, taps).T).ravel()
    return plan_linear(name, {source: shape}, span(outputs), columns, method, bias=True)


def plan_audio_encoder(encoder: AudioEncoder, scheme: Scheme) -> Plans:
    name = encoder.name
    width = encoder.stack.width
    first, second = encoder.convolutions
    yield from _convolution(f"{name}.convolution.0", first, (width, encoder.mel_bins, encoder.taps), DENSE)
    yield from _convolution(f"{name}.convolution.1", second, (width, width, encoder.taps), scheme.vision)
    yield from plan_matrix(f"{name}.position_embedding", encoder.position_embedding, (encoder.positions, width), DENSE)
    yield from plan_stack(name, encoder.stack, scheme.vision)
