"""Runs any OpenCLIP model, through that library and torch."""

from typing import Any

from PIL import Image

from nano.arrays import Array, to_numpy
from nano.errors import InputError, ModelError
from nano.model.options import LoadOptions

PREFIX = "open_clip:"
_SCHEMES = ("hf-hub:", "local-dir:")
_WIDEST_ASPECT = 32


def _split(name: str) -> tuple[str, str | None]:
    """Returns the names of the architecture and its weights. Without weights, OpenCLIP would use random ones."""
    if name.startswith(_SCHEMES):
        return name, None
    architecture, _, weights = name.partition("/")
    if not weights:
        raise InputError(
            f"Name the weights too, as in {PREFIX}ViT-B-32/laion2b_s34b_b79k or {PREFIX}hf-hub:OWNER/NAME."
        )
    return architecture, weights


def _middle(image: Image.Image) -> Image.Image:
    """Returns the middle of a thin strip, which the library would blow up to gigabytes before it crops it."""
    width, height = (min(side, _WIDEST_ASPECT * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image if (width, height) == image.size else image.crop((left, top, left + width, top + height))


class OpenClip:
    """Embeds pictures and text with an OpenCLIP model, unquantized and on the CPU."""

    def __init__(self, name: str, options: LoadOptions) -> None:
        architecture, weights = _split(name.removeprefix(PREFIX))
        if options.recipe.quantization or options.memory_limit or options.device == "cuda":
            raise InputError("OpenCLIP models run unquantized on the CPU, and outside the memory plan.")
        try:
            import open_clip
            import torch
        except (ImportError, RuntimeError) as cause:  # the second from a torchvision that is not made for this torch
            raise ModelError(f"OpenCLIP cannot be imported ({cause}). Run: pip install '.[clip]'") from None
        if options.threads:
            torch.set_num_threads(options.threads)
        try:
            model, self._preprocess = open_clip.create_model_from_pretrained(architecture, weights)
            self._tokenizer = open_clip.get_tokenizer(architecture)
        except Exception as cause:  # it, and the hubs behind it, fail in many ways
            raise ModelError(f"OpenCLIP cannot load {name}: {str(cause)[:400]}") from cause
        self._model: Any = model.eval().requires_grad_(False)
        self._as_tensor = torch.tensor
        self.max_side: int | None = None
        self.max_tokens = int(self._tokenizer.context_length)
        self.logit_scale = float(model.logit_scale.exp())
        self.dimensions = len(self.embed_tokens(self.tokenize("a")))

    def tokenize(self, text: str) -> list[int]:
        """Returns the padded tokens, or one more than `max_tokens` if the text is too long.

        The library truncates silently, which shows when it is given room for one more token.
        """
        usual = self._tokenizer([text], self.max_tokens)[0].tolist()
        longer = self._tokenizer([text], self.max_tokens + 1)[0].tolist()
        return list(usual if longer[:-1] == usual else longer)

    def embed_tokens(self, tokens: list[int]) -> Array:
        return to_numpy(self._model.encode_text(self._as_tensor([tokens]))[0])

    def embed_image(self, image: Image.Image) -> Array:
        return to_numpy(self._model.encode_image(self._preprocess(_middle(image))[None])[0])

    def close(self) -> None:
        self._model = None
