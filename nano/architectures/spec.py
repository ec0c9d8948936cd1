"""The description of a model: named components, each with a stack of layer specs.

Fields that name a weight hold its name in the checkpoint. A component's own name begins the names of its tensors and
buffers in a bundle, and so is part of the stored format.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias, TypeVar

from nano.arrays import round_up

Activation = Literal["silu", "gelu", "gelu_tanh", "quick_gelu"]

Renames = tuple[tuple[str, str], ...]
"""Pairs of a prefix that some checkpoints give to tensor names, and the one that the spec uses in its place."""


def renamed(name: str, renames: Renames) -> str:
    """Applies the first rename that matches."""
    for theirs, ours in renames:
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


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


@dataclass(frozen=True)
class Projector:
    """A head that maps a tower's rows to a decoder's: one linear layer, or two with an activation between them."""

    pools: ClassVar[bool] = False
    last: str
    out_width: int
    bias: bool = False
    first: str | None = None
    hidden_width: int = 0
    activation: Activation = "gelu"
    norm: str | None = None


@dataclass(frozen=True)
class TokenPooling:
    """A head that projects one row, which stands for the whole input: a class token, or a text's last token."""

    pools: ClassVar[bool] = True
    projection: str
    out_width: int
    bias: bool = False


@dataclass(frozen=True)
class AttentionPooling:
    """SigLIP's head: a learnt probe attends to all the patches, and the result goes through an MLP."""

    pools: ClassVar[bool] = True
    probe: str
    attention: Attention
    """Its `qkv` names the `in_proj` of torch's MultiheadAttention, to which `_weight` and `_bias` are added."""
    mlp_norm: str
    mlp: Mlp
    out_width: int


@dataclass(frozen=True)
class DetectionHead:
    """OWL-ViT's head, which predicts a box and a class embedding for each patch.

    Both are read from the patch's row, multiplied by the class token's and normalized.
    """

    pools: ClassVar[bool] = False
    norm: str
    class_embedding: str
    logit_shift: str
    logit_scale: str
    box_layers: tuple[str, str, str]
    """The linear layers of the MLP that predicts a box."""
    out_width: int
    """The size of a class embedding, which is compared with a text's vector."""


Head: TypeAlias = Projector | TokenPooling | AttentionPooling | DetectionHead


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
    position_embedding: str | None = None
    logit_cap: float | None = None
    """A soft cap: logits become cap * tanh(logit / cap)."""
    injections: int = 0
    """How many of the first layers are followed by the addition of a tower's inner rows (DeepStack)."""
    encoder: AudioEncoder | None = None
    """The component whose rows its cross-attention reads. That must come before it in the model."""

    @property
    def can_shift(self) -> bool:
        """Whether cached keys can be moved to other positions by rotating them."""
        return all(layer.mixer.rotary for layer in self.stack.layers) and not self.stack.has_mrope


@dataclass(frozen=True)
class VisionTower:
    """A vision transformer. Its head makes rows for a decoder's prompt, one vector for the picture, or boxes."""

    view: Literal["tiles", "square", "native"]
    """How it sees a picture: as square tiles, as one square, or in the picture's own shape."""
    stack: Stack
    image_size: int
    """The side of the square that the position embedding covers. A native view has at most as many patches."""
    patch_size: int
    patch_embedding: str
    position_embedding: str
    head: Head
    merge: int = 1
    """The side of the squares of patches that each become one row of the prompt."""
    frames: int = 1
    """The number of video frames that a patch spans. A picture is repeated to fill them."""
    class_embedding: str | None = None
    """CLIP's class token, which comes before the patches. Such a tower has no bias for its patches."""
    first_norm: str | None = None
    skipped_rows: int = 0
    """The number of leading rows that the decoder does not get."""
    taps: tuple[tuple[int, Projector], ...] = ()
    """Inner layers whose rows are projected too. The nth is added after the decoder's nth layer."""

    @property
    def feeds_decoder(self) -> bool:
        return isinstance(self.head, Projector)

    @property
    def detects(self) -> bool:
        return isinstance(self.head, DetectionHead)

    @property
    def name(self) -> str:
        return "vision" if self.feeds_decoder else "image"

    @property
    def routine(self) -> str:
        """The name of the routine that runs it."""
        return "encode" if self.feeds_decoder else "image"

    @property
    def is_siglip(self) -> bool:
        return self.class_embedding is None

    @property
    def patches(self) -> int:
        return (self.image_size // self.patch_size) ** 2

    @property
    def positions(self) -> int:
        """The number of rows in the position embedding."""
        return self.patches + 1 if self.class_embedding else self.patches

    @property
    def has_probe(self) -> bool:
        return isinstance(self.head, AttentionPooling)

    @property
    def rows(self) -> int:
        """The most rows that it runs on: the patches, after one row for a class token or a probe."""
        return self.patches + 1 if self.class_embedding or self.has_probe else self.patches

    @property
    def rows_per_tile(self) -> int:
        """The most rows that its head gives for one tile."""
        if self.detects:
            return self.patches
        return 1 if self.head.pools else self.rows // self.merge**2 - self.skipped_rows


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


Component: TypeAlias = Decoder | VisionTower | TextEncoder | AudioEncoder
C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class ModelSpec:
    """A model's components, in the order in which a bundle stores them."""

    components: tuple[Component, ...]
    renames: Renames = ()

    def find(self, kind: type[C]) -> C | None:
        """Returns the first component of that kind, if there is one."""
        return next((component for component in self.components if isinstance(component, kind)), None)

    @property
    def decoder(self) -> Decoder:
        """The decoder of a model that generates text."""
        decoder = self.find(Decoder)
        assert decoder
        return decoder

    @property
    def vision(self) -> VisionTower | None:
        return self.find(VisionTower)

    @property
    def audio(self) -> AudioEncoder | None:
        return self.find(AudioEncoder)

    @property
    def is_detector(self) -> bool:
        return bool(self.vision and self.vision.detects)

    @property
    def text(self) -> Decoder | TextEncoder:
        """The component that reads tokens."""
        return self.find(TextEncoder) or self.decoder
