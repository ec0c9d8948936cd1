"""The spec of a whole model."""

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from nano.architectures.spec.decoder import Decoder
from nano.architectures.spec.encoders import AudioEncoder, TextEncoder
from nano.architectures.spec.towers import VisionTower

Renames = tuple[tuple[str, str], ...]
"""Pairs of a prefix that some checkpoints give to tensor names, and the one that the spec uses in its place."""


def renamed(name: str, renames: Renames) -> str:
    """Applies the first rename that matches."""
    for theirs, ours in renames:
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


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
