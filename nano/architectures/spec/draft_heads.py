"""The specs of the trained heads that guess a decoder's later tokens from its hidden states."""

from dataclasses import dataclass
from typing import TypeAlias

from nano.architectures.spec.layers import Stack

MAX_DRAFTS = 3


@dataclass(frozen=True)
class DraftLayer:
    """A head with one layer and a KV cache: multi-token prediction (MTP), EAGLE or EAGLE-3.

    Its row n joins the embedding of token n + 1 to the decoder's hidden state n, and predicts token n + 2.
    For further tokens, its own output takes the place of the hidden state.
    """

    stack: Stack
    projection: str
    """The matrix that makes the layer's input of those two. With `taps`, it makes the hidden state of those."""
    vocab_size: int
    projection_bias: bool = False
    input_norms: tuple[str, ...] = ()
    """The norms of the embedding and of the hidden state, if they get any."""
    taps: tuple[int, ...] = ()
    """The decoder's layers whose inputs EAGLE-3 reads. Its attention then takes the joined row as it is."""
    normalizes_residual: bool = False
    """Whether EAGLE-3's residual stream starts from the hidden state after its norm, and not before."""
    head: str | None = None
    """Its own matrix for the logits, if it does not use the decoder's."""
    token_offsets: str | None = None
    """What is added to each token's number in a smaller vocabulary of its own, to give the decoder's."""


@dataclass(frozen=True)
class MedusaHeads:
    """Medusa: for each later token, a residual block on the decoder's hidden state and a matrix for the logits."""

    root: str
    count: int


DraftHead: TypeAlias = DraftLayer | MedusaHeads
