"""Plans a decoder's tensors."""

from nano.architectures.spec import (
    Decoder,
)
from nano.weights.method import DENSE
from nano.weights.plan.attention import plan_cross_keys_and_values
from nano.weights.plan.layers import plan_stack
from nano.weights.plan.tensors import Plans, Sources, plan_matrix, plan_vector, span
from nano.weights.schemes import Scheme


def head_of(decoder: Decoder) -> str:
    """Returns the name of the matrix that gives the logits."""
    return "decoder.embedding" if decoder.tied else "decoder.head"


def plan_decoder(decoder: Decoder, scheme: Scheme) -> Plans:
    width = decoder.stack.width
    yield from plan_cross_keys_and_values(decoder, scheme.vision)
    yield from plan_stack(decoder.name, decoder.stack, scheme.layers)
    yield from plan_matrix("decoder.embedding", decoder.embedding, (decoder.vocab_size, width), scheme.head)
    if not decoder.tied:
        yield from plan_matrix("decoder.head", decoder.head, (decoder.vocab_size, width), scheme.head)
    if decoder.head_bias:
        bias: Sources = {f"{decoder.head}.bias": (decoder.vocab_size,)}
        yield plan_vector(f"{head_of(decoder)}.bias", bias, span(decoder.vocab_size))
    if decoder.position_embedding:
        shape = (decoder.max_positions, width)
        yield from plan_matrix("decoder.position_embedding", decoder.position_embedding, shape, DENSE)
