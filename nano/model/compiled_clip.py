"""Embeds pictures and text with the two components of a compiled CLIP or SigLIP model."""

from PIL import Image

from nano.architectures.families import read_clip_spec
from nano.arrays import Array
from nano.engines.text import TextEncoderRunner
from nano.model.compiled_encoders import CompiledEncoders
from nano.model.options import LoadOptions
from nano.weights.source import CheckpointSource


class CompiledClip(CompiledEncoders):
    """The `Towers` of a CLIP or SigLIP model on the compiled engine."""

    def __init__(self, source: CheckpointSource, options: LoadOptions) -> None:
        super().__init__(source, options, read_clip_spec)
        self.logit_scale = self._engine.runner(TextEncoderRunner).logit_scale

    def embed_image(self, image: Image.Image) -> Array:
        self._engine.encode_tile(self._square.cut(image))
        return self._engine.read_tile().ravel()
