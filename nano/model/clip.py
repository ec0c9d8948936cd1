"""`ClipModel`, which embeds pictures and text as vectors in one space. docs/clip.md is its manual."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.errors import ContextError, InputError, ModelError
from nano.media.pictures import apply_to
from nano.model.compiled_clip import CompiledClip
from nano.model.encoder_model import OPTIONS as OPTIONS
from nano.model.encoder_model import EncoderModel, parse_encoder_options
from nano.model.loaders import open_clip
from nano.model.options import LoadOptions
from nano.model.sharing import Shared
from nano.prompt.encoder_inputs import MAX_CHARACTERS_PER_TOKEN
from nano.weights.source import CheckpointSource

DEFAULT_MODEL = "google/siglip-base-patch16-224"


class Towers(Protocol):
    """The text encoder and the image encoder of a CLIP-like model. Their vectors are not normalized."""

    dimensions: int
    max_tokens: int
    logit_scale: float

    @property
    def max_side(self) -> int | None:
        """The longest side beyond which a larger picture shows the tower nothing more, or None if that is not known."""

    def tokenize(self, text: str) -> list[int]: ...

    def embed_tokens(self, tokens: list[int]) -> Array: ...

    def embed_image(self, image: Image.Image) -> Array: ...

    def close(self) -> None: ...


def full_name(model: str | os.PathLike[str], revision: str | None = None) -> str:
    """Returns a name for the model that means the same from any working directory, and includes any revision."""
    if isinstance(model, str) and model.startswith(open_clip.PREFIX):
        if revision:
            raise InputError("OpenCLIP loads its models by itself, and takes no revision. Leave it out.")
        return model
    source = CheckpointSource.parse(model, revision=revision)
    return str(source.folder or source.name)


def parse_options(given: dict[str, Any]) -> LoadOptions:
    """Checks the load options of a CLIP model, which takes only those in OPTIONS."""
    return parse_encoder_options("CLIP", given)


class ClipModel(EncoderModel):
    """A CLIP or SigLIP model. Any number of threads may use one at the same time.

    Its vectors have length 1, so the dot product of two is their cosine similarity.
    """

    _shared: ClassVar[Shared["ClipModel"]] = Shared(EncoderModel._is_open)

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **options: Any) -> None:
        parsed = parse_options(options)
        self.name = full_name(model, parsed.revision)
        self._towers: Towers
        if self.name.startswith(open_clip.PREFIX):
            self._towers = open_clip.OpenClip(self.name, parsed)
        else:
            self._towers = CompiledClip(CheckpointSource.parse(self.name, options.get("api_token")), parsed)
        self.dimensions = self._towers.dimensions
        self.max_tokens = self._towers.max_tokens
        super().__init__(self._towers.close)

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str] = DEFAULT_MODEL, use_cache: bool = False, **options: Any
    ) -> "ClipModel":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        if not use_cache:
            return ClipModel(model, **options)
        key = (full_name(model), parse_options(options))
        return ClipModel._shared.get(key, lambda: ClipModel(model, **options))

    def _embed(self, tower: Callable[[Any], Array], input: Any) -> Array:
        with self._turn():
            vector = tower(input)
        length = np.linalg.norm(vector)
        if not 0 < length < np.inf:
            raise ModelError(f"The output of {self.name} is not finite. Its weights are out of range.")
        return np.asarray(vector / length, np.float32)

    def tokenize(self, text: str) -> list[int]:
        """Returns the text's token ids. Text that is too long for the model is refused, and never truncated."""
        if not isinstance(text, str) or not text.strip():
            raise InputError("The text to embed must be a string, and not empty.")
        if len(text) <= MAX_CHARACTERS_PER_TOKEN * self.max_tokens:
            tokens = self._towers.tokenize(text)
            if len(tokens) <= self.max_tokens:
                return tokens
        raise ContextError(f"The text is over the {self.max_tokens} tokens that {self.name} reads. Shorten it.")

    def embed_text(self, text: str) -> Array:
        """Returns the text's vector, as float32 [dimensions]."""
        return self._embed(self._towers.embed_tokens, self.tokenize(text))

    def embed_image(self, image: Any) -> Array:
        """Returns the vector of a path, URL, PIL image or array, as float32 [dimensions]."""
        return apply_to(image, lambda pixels: self._embed(self._towers.embed_image, pixels))

    def probabilities(self, image: Array, texts: Array) -> Array:
        """Returns how likely each text is to describe the picture, if exactly one does. It takes their vectors."""
        logits = self._towers.logit_scale * (np.asarray(texts, np.float64) @ image)
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits)))
