"""The specs of a vision tower and its heads."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from nano.architectures.spec.layers import Activation, Attention, Mlp, Stack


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
