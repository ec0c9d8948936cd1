"""The specs of a stack, its layers, and their parts."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from nano.arrays import round_up

Activation = Literal["silu", "gelu", "gelu_tanh", "quick_gelu", "relu"]


@dataclass(frozen=True)
class Norm:
    """The kind of normalization that a stack uses throughout."""

    kind: Literal["rms", "layer"]
    eps: float
    weight_offset: float = 0.0
    """A constant that is added to the checkpoint's norm weights, as in Gemma."""
    follows: bool = False
    """Whether each part's norm is applied to the residual stream after the part has joined it, as in BERT."""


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
    sections: int = 1
    """The number of equal parts of the rotary dimensions, each of which pairs its own first half with its second."""

    @property
    def coordinates(self) -> int:
        return max(self.axes, default=0) + 1


@dataclass(frozen=True)
class PositionBias:
    """T5's relative position bias: each head adds a learnt number to a score, by how far the key is from the query."""

    table: str
    buckets: int
    reach: int
    """The distance from which on all keys fall into the last bucket."""
    two_way: bool
    """Whether half of the buckets are for keys that come after the query."""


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
    value_norm: bool = False
    """Whether each value head gets an RMS norm that has no weights. It needs `head_norms`."""
    gated: bool = False
    """Whether each head's query is followed by a gate in its projection. The gate's sigmoid scales the output."""
    shares: int | None = None
    """The earlier layer whose keys and values it reads. Its `qkv` and `head_norms` then name only the queries'."""
    position_bias: PositionBias | None = None

    @property
    def padded_head_dim(self) -> int:
        """The size of a head once it is padded with zeros to whole vectors."""
        return round_up(self.head_dim, 16)

    def parameters(self, width: int) -> int:
        """Counts the weights of its matrices in a stack of that width."""
        query_matrices = 3 if self.gated else 2
        key_matrices = 2 if self.shares is None else 0
        return (query_matrices * self.heads + key_matrices * self.kv_heads) * self.head_dim * width


@dataclass(frozen=True)
class ShortConvolution:
    """LFM2's mixer. It projects a row to B, C and x, and gives C times a causal depthwise convolution of B times x."""

    taps: int
    projection: str
    convolution: str
    out: str
    bias: bool = False

    def parameters(self, width: int) -> int:
        return 4 * width * width


@dataclass(frozen=True)
class GatedDelta:
    """Qwen3.5's mixer: linear attention by the gated delta rule, after a causal depthwise convolution.

    Each value head has a state of [key_size, value_size], which takes the place of a KV cache.
    """

    key_heads: int
    value_heads: int
    key_size: int
    value_size: int
    taps: int
    root: str
    """The module that holds its weights, under the names that transformers gives them."""

    @property
    def value_width(self) -> int:
        return self.value_heads * self.value_size

    @property
    def qkv_width(self) -> int:
        return 2 * self.key_heads * self.key_size + self.value_width

    def parameters(self, width: int) -> int:
        return (self.qkv_width + 2 * self.value_width + 2 * self.value_heads) * width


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


@dataclass(frozen=True)
class Experts:
    """A mixture of experts. A router chooses a few of many gated MLPs for each row, and weights their results."""

    count: int
    chosen: int
    router: str
    expert: Mlp
    """The shape of every expert. Its names hold {expert}."""
    renormalize: bool = True
    """Whether the weights of the chosen experts are scaled to add up to 1."""
    shared: Mlp | None = None
    """A further expert of the same shape, which every row uses."""
    shared_gate: str = ""
    """The projection whose sigmoid is the shared expert's weight."""

    @property
    def stored(self) -> int:
        """The number of experts, with the shared one."""
        return self.count + bool(self.shared)

    @property
    def active(self) -> int:
        """The number of experts that a row uses, with the shared one."""
        return self.chosen + bool(self.shared)

    def parameters(self, width: int) -> int:
        return self.stored * (self.expert.parameters(width) + width)


Mixer: TypeAlias = Attention | ShortConvolution | GatedDelta
"""The part of a layer through which rows see each other."""


FeedForward: TypeAlias = Mlp | Experts
"""The part of a layer that works on each row alone."""


@dataclass(frozen=True)
class CrossAttention:
    """The part of a decoder's layer that attends to an encoder's rows, between the mixer and the feed-forward part."""

    norm: str
    attention: Attention


@dataclass(frozen=True)
class LayerInputGate:
    """The last part of Gemma 4's layers, which gates the layer's own embedding of the token and adds it."""

    width: int
    activation: Activation
    gate: str
    projection: str
    norm: str


@dataclass(frozen=True)
class Layer:
    """A residual layer."""

    mixer_norm: str | None
    """None stands for a mixer that reads the residual stream as it is."""
    mixer: Mixer
    feed_forward_norm: str
    feed_forward: FeedForward
    post_norms: tuple[str, ...] = ()
    """The norms of the mixer's output and of the feed-forward part's, applied before each joins the residual."""
    parallel: bool = False
    """Whether the feed-forward part reads the layer's input, and not the mixer's result."""
    cross_attention: CrossAttention | None = None
    input_gate: LayerInputGate | None = None
    scalar: str | None = None
    """A number by which the residual stream is multiplied at the layer's end."""

    @property
    def attention(self) -> Attention:
        """The mixer of a layer that is known to have attention."""
        assert isinstance(self.mixer, Attention)
        return self.mixer

    @property
    def mlp(self) -> Mlp:
        """The feed-forward part of a layer that is known to be dense."""
        assert isinstance(self.feed_forward, Mlp)
        return self.feed_forward


@dataclass(frozen=True)
class Stack:
    """A component's layers, and the norm after them."""

    width: int
    norm: Norm
    layers: tuple[Layer, ...]
    final_norm: str | None

    @property
    def attentions(self) -> list[Attention]:
        return [layer.mixer for layer in self.layers if isinstance(layer.mixer, Attention)]

    @property
    def is_recurrent(self) -> bool:
        """Whether any layer keeps a state in place of a KV cache."""
        return len(self.attentions) < len(self.layers)

    @property
    def experts(self) -> Experts | None:
        """The first of its mixtures of experts, which all have the same sizes."""
        return next((layer.feed_forward for layer in self.layers if isinstance(layer.feed_forward, Experts)), None)

    @property
    def window(self) -> int:
        """The widest of its sliding windows, or 0 if it has none."""
        return max((attention.window or 0 for attention in self.attentions), default=0)

    @property
    def caching_layers(self) -> int:
        """The number of layers before those at the end that only read other layers' keys and values."""
        count = len(self.layers)
        while count and isinstance(mixer := self.layers[count - 1].mixer, Attention) and mixer.shares is not None:
            count -= 1
        return count

    @property
    def rotaries(self) -> dict[str, Rotary]:
        """The rotary embeddings that its layers use, by name."""
        return {each.rotary.name: each.rotary for each in self.attentions if each.rotary}

    @property
    def coordinates(self) -> int:
        """The number of coordinates in a position."""
        return max((rotary.coordinates for rotary in self.rotaries.values()), default=1)

    @property
    def has_position_bias(self) -> bool:
        return any(attention.position_bias for attention in self.attentions)

    @property
    def has_mrope(self) -> bool:
        """Whether its rotary dimensions follow the time, row and column of a position separately."""
        return any(rotary.axes for rotary in self.rotaries.values())

    @property
    def parameters(self) -> int:
        """The number of weights in its layers' matrices."""
        return sum(part.parameters(self.width) for layer in self.layers for part in (layer.mixer, layer.feed_forward))
