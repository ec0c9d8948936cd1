"""The specs of the components that read a whole text or sound at once."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from nano.architectures.spec.layers import Stack
from nano.architectures.spec.towers import TokenPooling


@dataclass(frozen=True)
class AudioEncoder:
    """The component that turns a log-mel spectrogram into rows for a decoder's cross-attention."""

    name: ClassVar[str] = "audio"
    taps: ClassVar[int] = 3
    """The number of frames that a convolution reads for each of its results."""
    stride: ClassVar[int] = 2
    """The stride of the second convolution, and so the number of frames for each row."""
    stack: Stack
    mel_bins: int
    positions: int
    convolutions: tuple[str, str]
    position_embedding: str

    @property
    def frames(self) -> int:
        return self.stride * self.positions


@dataclass(frozen=True)
class TextEncoder:
    """The component of CLIP, SigLIP and OWL-ViT that makes one vector of a text."""

    name: ClassVar[str] = "text"
    stack: Stack
    vocab_size: int
    max_positions: int
    embedding: str
    position_embedding: str
    head: TokenPooling
    causal: bool
    """Whether a token sees only those before it. If not, as in SigLIP, every text is padded to `max_positions`."""
    logit_scale_shape: tuple[int, ...]
    """The shape of the checkpoint's `logit_scale`, the learnt temperature for comparing its vectors with pictures'."""


@dataclass(frozen=True)
class PositionTable:
    """A learnt embedding of each position."""

    name: str
    rows: int
    pad_token: int | None = None
    """If set, a pad token has its id as its position, and the other tokens count on from there, as in RoBERTa."""

    @property
    def positions(self) -> int:
        """The most tokens that it has positions for."""
        return self.rows if self.pad_token is None else self.rows - self.pad_token - 1


@dataclass(frozen=True)
class SequenceClassifier:
    """A head that gives a logit for each label, by two matrices with an activation between, from a text's first row."""

    hidden: str
    activation: Literal["tanh", "relu"]
    out: str
    labels: int = 2


@dataclass(frozen=True)
class SpanPredictor:
    """A head that gives each token a logit for being the start of an answer, and one for being its end."""

    out: str


@dataclass(frozen=True)
class BidirectionalEncoder:
    """The component of BERT and T5 that makes a row of each token, which has seen the whole text."""

    name: ClassVar[str] = "encoder"
    end_token: ClassVar[int] = 1
    """The token that ends a text for a decoder to read."""
    start_token: ClassVar[int] = 0
    """The token that such a decoder starts with."""
    stack: Stack
    vocab_size: int
    max_positions: int
    """The most rows in a run, which may belong to several texts."""
    embedding: str | None
    """None stands for the decoder's."""
    position_table: PositionTable | None = None
    type_embedding: str | None = None
    """The table that tells the second text of a pair from the first."""
    token_types: int = 1
    embedding_norm: str | None = None
    head: SequenceClassifier | SpanPredictor | None = None


Encoder: TypeAlias = AudioEncoder | BidirectionalEncoder
"""A component whose rows a decoder's cross-attention can read."""
