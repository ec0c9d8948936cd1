"""The spec of a whole model."""

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from nano.architectures.spec.decoder import Decoder
from nano.architectures.spec.encoders import AudioEncoder, BidirectionalEncoder, TextEncoder
from nano.architectures.spec.towers import VisionTower

Renames = tuple[tuple[str, str], ...]
"""Pairs of a prefix that some checkpoints give to tensor names, and the one that the spec uses in its place."""


def renamed(name: str, renames: Renames) -> str:
    """Applies the first rename that matches."""
    for theirs, ours in renames:
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


Component: TypeAlias = Decoder | VisionTower | TextEncoder | AudioEncoder | BidirectionalEncoder


C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class ModelSpec:
    """A model's components, in the order in which a bundle stores them."""

    components: tuple[Component, ...]
    renames: Renames = ()
    stand_ins: tuple[tuple[str, str], ...] = ()
    """Pairs of a tensor that a checkpoint may lack, and the tensor that then serves for it."""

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
    def has_whole_input_encoder(self) -> bool:
        """Whether it is like Whisper, BERT or T5, none of which a sample of plain text can calibrate."""
        return bool(self.audio or self.find(BidirectionalEncoder))

    @property
    def text(self) -> Decoder | TextEncoder | BidirectionalEncoder:
        """The component that reads tokens."""
        return self.find(TextEncoder) or self.find(Decoder) or self.find(BidirectionalEncoder) or self.decoder
