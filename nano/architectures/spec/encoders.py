"""The specs of the components that read a whole text or sound at once."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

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


Encoder: TypeAlias = AudioEncoder
"""A component whose rows a decoder's cross-attention can read."""
