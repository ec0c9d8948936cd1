"""The spec of a decoder."""

from dataclasses import dataclass
from typing import ClassVar

from nano.architectures.spec.draft_heads import DraftHead
from nano.architectures.spec.encoders import Encoder
from nano.architectures.spec.layers import Stack


@dataclass(frozen=True)
class LayerEmbeddings:
    """Gemma 4's embedding for each layer: a row of a table, plus a normalized projection of the decoder's input."""

    width: int
    table: str
    projection: str
    norm: str
    picture_token: int
    """The token whose row of the table stands for a row that is no token."""


@dataclass(frozen=True)
class Decoder:
    """The component that predicts the next token, and keeps a KV cache."""

    name: ClassVar[str] = "decoder"
    stack: Stack
    vocab_size: int
    max_positions: int
    embedding: str
    head: str
    tied: bool
    """Whether the head's weights are the embedding's."""
    head_bias: bool = False
    embedding_scale: float = 1.0
    head_scale: float = 1.0
    """A factor on the input of the head."""
    position_embedding: str | None = None
    logit_cap: float | None = None
    """A soft cap: logits become cap * tanh(logit / cap)."""
    injections: int = 0
    """How many of the first layers are followed by the addition of a tower's inner rows (DeepStack)."""
    encoder: Encoder | None = None
    """The component whose rows its cross-attention reads. That must come before it in the model."""
    layer_embeddings: LayerEmbeddings | None = None
    two_way_pictures: bool = False
    """Whether all rows of a picture see each other. They must then be computed in one step."""
    draft_head: DraftHead | None = None

    @property
    def can_shift(self) -> bool:
        """Whether cached keys can be moved to other positions by rotating them."""
        return not (self.position_embedding or self.encoder or self.stack.has_mrope or self.stack.is_recurrent)
