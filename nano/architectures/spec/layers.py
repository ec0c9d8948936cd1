"""The specs of a stack, its layers, and their parts."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from nano.arrays import round_up

Activation = Literal["silu", "gelu", "gelu_tanh", "quick_gelu"]


@dataclass(frozen=True)
class Norm:
    """The kind of normalization that a stack uses throughout."""

    kind: Literal["rms", "layer"]
    eps: float
    weight_offset: float = 0.0
    """A constant that is added to the checkpoint's norm weights, as in Gemma."""


@dataclass(frozen=True)
class Rotary:
    """A rotary position embedding (RoPE)."""

    frequencies: tuple[float, ...]
    """Radians per position for each pair of rotary dimensions. The rest of a head is not rotated."""
    gain: float = 1.0
    """A factor on the rotary dimensions, which transformers calls the attention factor."""
    axes: tuple[int, ...] = ()
    """The coordinate that each pair follows, if a position has several (M-RoPE)."""
    name: str = "rotary"
    """The name of its buffers. Embeddings that differ within one stack need different names."""

    @property
    def coordinates(self) -> int:
        return max(self.axes, default=0) + 1


@dataclass(frozen=True)
class Attention:
    """A mixer of softmax attention over a KV cache."""

    heads: int
    kv_heads: int
    head_dim: int
    qkv: tuple[str, ...]
    """The query, key and value projections, or one projection that holds all three."""
    out: str
    qkv_bias: bool = False
    key_bias: bool = True
    """Whether `qkv_bias` goes for the keys too."""
    out_bias: bool = False
    head_norms: tuple[str, ...] = ()
    """The RMS norms of each query head and of each key head, if it has them."""
    rotary: Rotary | None = None
    window: int | None = None
    """The size of the sliding window, if it sees only the latest rows."""
    scale: float | None = None
    """The factor on the scores. None stands for 1 / sqrt(head_dim)."""
    score_cap: float | None = None
    """A soft cap: scores become cap * tanh(score / cap)."""
    qkv_by_head: bool = False
    """Whether the fused projection has the first head's query, key and value, then the second's, and so on."""
    transposed: bool = False
    """Whether the checkpoint has its matrices as [inputs, outputs]."""

    @property
    def padded_head_dim(self) -> int:
        """The size of a head once it is padded with zeros to whole vectors."""
        return round_up(self.head_dim, 16)

    def parameters(self, width: int) -> int:
        """Counts the weights of its matrices in a stack of that width."""
        return 2 * (self.heads + self.kv_heads) * self.head_dim * width


@dataclass(frozen=True)
class Mlp:
    """A dense feed-forward part."""

    hidden_width: int
    activation: Activation
    up: tuple[str, ...]
    """The gate projection, if there is one, and then the up projection. One matrix may hold both."""
    down: str
    gated: bool = False
    bias: bool = False
    transposed: bool = False
    """Whether the checkpoint has its matrices as [inputs, outputs]."""

    def parameters(self, width: int) -> int:
        """Counts the weights of its matrices in a stack of that width."""
        matrices = 3 if self.gated else 2
        return matrices * self.hidden_width * width


Mixer: TypeAlias = Attention
"""The part of a layer through which rows see each other."""


FeedForward: TypeAlias = Mlp
"""The part of a layer that works on each row alone."""


@dataclass(frozen=True)
class CrossAttention:
    """The part of a decoder's layer that attends to an encoder's rows, between the mixer and the feed-forward part."""

    norm: str
    attention: Attention


@dataclass(frozen=True)
class Layer:
    """A pre-norm residual layer."""

    mixer_norm: str
    mixer: Mixer
    feed_forward_norm: str
    feed_forward: FeedForward
    post_norms: tuple[str, ...] = ()
    """The norms of the mixer's output and of the feed-forward part's, applied before each joins the residual."""
    parallel: bool = False
    """Whether the feed-forward part reads the layer's input, and not the mixer's result."""
    cross_attention: CrossAttention | None = None


@dataclass(frozen=True)
class Stack:
    """A component's layers, and the norm after them."""

    width: int
    norm: Norm
    layers: tuple[Layer, ...]
    final_norm: str | None

    @property
    def rotaries(self) -> dict[str, Rotary]:
        """The rotary embeddings that its layers use, by name."""
        return {layer.mixer.rotary.name: layer.mixer.rotary for layer in self.layers if layer.mixer.rotary}

    @property
    def coordinates(self) -> int:
        """The number of coordinates in a position."""
        return max((rotary.coordinates for rotary in self.rotaries.values()), default=1)

    @property
    def has_mrope(self) -> bool:
        """Whether its rotary dimensions follow the time, row and column of a position separately."""
        return any(rotary.axes for rotary in self.rotaries.values())

    @property
    def parameters(self) -> int:
        """The number of weights in its layers' matrices."""
        return sum(part.parameters(self.width) for layer in self.layers for part in (layer.mixer, layer.feed_forward))
