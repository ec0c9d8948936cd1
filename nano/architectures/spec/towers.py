"""The specs of a vision tower and its heads."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from nano.architectures.spec.layers import Activation, Attention, Mlp, Norm, Stack
from nano.arrays import ceil_div

View = Literal["tiles", "square", "padded", "native", "gemma3", "gemma4", "lfm2"]
"""How a tower is shown a picture: as square tiles, as one square, as one square that padding has filled out, in the
picture's own shape, or in the way of one family."""

PositionRule = Literal["fixed", "nearest", "linear", "antialiased", "by_axis"]
"""How a tile gets its position embeddings. The table is used as it is, is resampled to the tile's grid in one of three
ways, or has rows for x and rows for y, which are added up."""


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
    """The norm of its input. The empty name stands for one without weights."""
    own_norm: Norm | None = None
    """The kind of that norm, if it is not the stack's."""
    bare: bool = False
    """Whether `last` names a matrix of [inputs, outputs], and not a linear layer."""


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
class VisionTower:
    """A vision transformer. Its head makes rows for a decoder's prompt, one vector for the picture, or boxes."""

    view: View
    stack: Stack
    image_size: int
    """The side of its largest square tile. A tile of another shape has at most as many patches."""
    patch_size: int
    patch_embedding: str
    position_embedding: str
    head: Head
    merge: int = 1
    """The side of the squares of patches that each become one row of the prompt."""
    merging: Literal["concatenate", "average", "downsample"] = "concatenate"
    """How a square becomes a row. "downsample" is VILA's concatenation, which pads an uneven grid with zeros and
    takes the squares column by column."""
    frames: int = 1
    """The number of video frames that a patch spans. A picture is repeated to fill them."""
    class_embedding: str | None = None
    """CLIP's class token, which comes before the patches. Such a tower has no bias for its patches."""
    first_norm: str | None = None
    skipped_rows: int = 0
    """The number of leading rows that the decoder does not get."""
    taps: tuple[tuple[int, Projector], ...] = ()
    """Inner layers whose rows are projected too. The nth is added after the decoder's nth layer."""
    position_rule: PositionRule = "fixed"
    position_side: int = 0
    """The patches along a side of the position embedding, if they are not those of `image_size`."""
    flat_patches: bool = False
    """Whether the patch embedding is a linear layer over a patch's pixels in reading order, and not a convolution."""
    patch_bias: bool = True
    """Whether the patch embedding has a bias. Beside a class token it never does."""
    clamped: bool = False
    """Whether it has Gemma 4's layers, in which every matrix has bounds on its inputs and on its outputs."""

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
    def has_patch_bias(self) -> bool:
        return self.is_siglip and self.patch_bias

    @property
    def side(self) -> int:
        """The patches along a side of its largest square tile."""
        return self.image_size // self.patch_size

    @property
    def patches(self) -> int:
        return self.side**2

    @property
    def positions(self) -> int:
        """The number of rows in a bundle's position embedding."""
        if self.position_rule == "by_axis":  # The longest tile is one merged square wide.
            return 2 * min(self.position_side, self.patches // self.merge)
        patches = (self.position_side or self.side) ** 2
        return patches + 1 if self.class_embedding else patches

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
        if self.merging == "downsample":
            return ceil_div(self.side, self.merge) ** 2
        return 1 if self.head.pools else self.rows // self.merge**2 - self.skipped_rows
