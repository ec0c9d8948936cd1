"""Loads a vision tower and a text encoder on the compiled engine, as CLIP, SigLIP and OWL-ViT have them."""

from nano.architectures.families import SpecReader
from nano.architectures.spec import TextEncoder
from nano.arrays import Array
from nano.engines.text import TextEncoderRunner
from nano.errors import ModelError
from nano.media.views import Square
from nano.model.loaders.compiled import load_committed
from nano.model.options import LoadOptions
from nano.prompt.tokenizer import Tokenizer
from nano.weights.source import CheckpointSource


class CompiledEncoders:
    """Puts a tokenizer and a picture's preprocessing in front of the compiled engine, for one thread at a time."""

    def __init__(self, source: CheckpointSource, options: LoadOptions, read_spec: SpecReader) -> None:
        loaded = load_committed(source, options, read_spec)
        self._engine = loaded.engine
        self._plan = loaded.plan
        encoder = loaded.engine.spec.find(TextEncoder)
        assert encoder and loaded.tower
        self.dimensions = encoder.head.out_width
        self.max_tokens = encoder.max_positions
        self._vocab_size = encoder.vocab_size
        try:
            self._tokenizer = Tokenizer(loaded.folder)
            self._square = Square.read(loaded.folder, loaded.tower)
        except BaseException:
            self.close()
            raise
        # SigLIP was trained on text of one length only.
        pad_token = self._tokenizer.named_tokens.get("pad_token", "</s>")
        self._padding = [] if encoder.causal else self._tokenizer.encode(pad_token)
        # CLIP's tokenizer lowers the case itself, and not quite as Python does.
        self._needs_lower_case = self._tokenizer.config.get("do_lower_case") and not encoder.causal

    @property
    def max_side(self) -> int:
        return self._square.max_side

    def tokenize(self, text: str, literal: bool = True) -> list[int]:
        """Returns the text's token ids. With `literal`, the names of control tokens are ordinary text."""
        if self._needs_lower_case:
            text = text.lower()
        tokens = self._tokenizer.encode(text, add_special_tokens=True, literal=literal)
        if not tokens or max(tokens + self._padding) >= self._vocab_size:
            raise ModelError("The checkpoint's tokenizer.json does not belong to its weights.")
        return tokens

    def embed_tokens(self, tokens: list[int]) -> Array:
        padded = tokens + self._padding * self.max_tokens
        return self._engine.runner(TextEncoderRunner).encode(padded[: self.max_tokens])

    def close(self) -> None:
        self._engine.close()
        self._plan.release()
