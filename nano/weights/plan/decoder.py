"""Plans a decoder's tensors."""

from dataclasses import dataclass, replace

import numpy as np

from nano.architectures.spec import (
    Decoder,
    LayerEmbeddings,
)
from nano.weights.method import DENSE
from nano.weights.plan.attention import plan_cross_keys_and_values
from nano.weights.plan.draft_heads import plan_draft_head
from nano.weights.plan.layers import plan_stack
from nano.weights.plan.tensors import Plans, Sources, TensorPlan, plan_matrix, plan_norm, plan_vector, span
from nano.weights.row_table import LAYER_EMBEDDINGS, row_bytes
from nano.weights.schemes import Scheme


@dataclass(frozen=True)
class RowTable(TensorPlan):
    """The plan of a table in the layout of `weights/row_table.py`. It is no matrix, since no kernel reads it."""

    @property
    def rounded(self) -> bool:
        return self.method != DENSE

    @property
    def format(self) -> None:
        return None

    @property
    def nbytes(self) -> int:
        return len(self.rows) * row_bytes(len(self.columns), self.rounded)


def _layer_embeddings(decoder: Decoder, embeddings: LayerEmbeddings, scheme: Scheme) -> Plans:
    """Plans the table and the projection, with the constant factors folded in. Their sum is divided by sqrt(2)."""
    stack = decoder.stack
    width = len(stack.layers) * embeddings.width
    table: Sources = {f"{embeddings.table}.weight": (decoder.vocab_size, width)}
    factors = np.full(width, (embeddings.width / 2) ** 0.5, np.float32)
    rows = np.arange(decoder.vocab_size)
    yield RowTable(LAYER_EMBEDDINGS, table, rows, span(width), scheme.head, column_scale=factors)
    yield from plan_matrix("decoder.layer_projection", embeddings.projection, (width, stack.width), scheme.head)
    (norm,) = plan_norm("decoder.layer_projection.norm", embeddings.norm, stack, embeddings.width)
    yield replace(norm, row_scale=np.full(len(norm.rows), 0.5**0.5, np.float32))


def head_of(decoder: Decoder) -> str:
    """Returns the name of the matrix that gives the logits."""
    return "decoder.embedding" if decoder.tied else "decoder.head"


def plan_decoder(decoder: Decoder, scheme: Scheme) -> Plans:
    width = decoder.stack.width
    yield from plan_cross_keys_and_values(decoder, scheme.vision)
    if decoder.layer_embeddings:
        yield from _layer_embeddings(decoder, decoder.layer_embeddings, scheme)
    for plan in plan_stack(decoder.name, decoder.stack, scheme.layers):
        is_scaled = plan.name == "decoder.final_norm" and decoder.head_scale != 1
        yield replace(plan, row_scale=np.full(len(plan.rows), decoder.head_scale, np.float32)) if is_scaled else plan
    yield from plan_matrix("decoder.embedding", decoder.embedding, (decoder.vocab_size, width), scheme.head)
    if not decoder.tied:
        yield from plan_matrix("decoder.head", decoder.head, (decoder.vocab_size, width), scheme.head)
    if decoder.head_bias:
        bias: Sources = {f"{decoder.head}.bias": (decoder.vocab_size,)}
        yield plan_vector(f"{head_of(decoder)}.bias", bias, span(decoder.vocab_size))
    if decoder.position_embedding:
        shape = (decoder.max_positions, width)
        yield from plan_matrix("decoder.position_embedding", decoder.position_embedding, shape, DENSE)
    yield from plan_draft_head(decoder, scheme)
