"""Whisper's vocabulary: its control tokens, the prompts that are made of them, and the text of the others."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers.decoders import ByteLevel

from nano.errors import ContextError, ModelError
from nano.files import read_json_object
from nano.prompt.encoder_inputs import MAX_CHARACTERS_PER_TOKEN
from nano.prompt.tokenizer import Tokenizer
from nano.prompt.vocabulary import check_text

SECONDS_PER_TIMESTAMP = 0.02
_SPACE = "\u0120"
_END = "<|endoftext|>"


def _read_pieces(path: Path) -> list[str]:
    """Returns the text tokens of a tokenizer.json in the order of their ids, as a byte-level vocabulary spells them."""
    try:
        vocabulary = read_json_object(path, ModelError)["model"]["vocab"]
        pieces = sorted(vocabulary, key=vocabulary.get)
    except (AttributeError, KeyError, TypeError):
        pieces = []
    if _SPACE not in pieces:
        raise ModelError(f"{path} is not Whisper's tokenizer. Copy that file from the model's original.")
    return pieces[: pieces.index(_END)] if _END in pieces else pieces


class WhisperTokens:
    """The tokens of one checkpoint. Text comes first, then `end` and the other control tokens, then the timestamps."""

    def __init__(self, folder: Path, vocab_size: int, max_tokens: int) -> None:
        self._folder = folder
        pieces = _read_pieces(folder / "tokenizer.json")
        self._pieces = "".join(pieces)
        self._starts = np.cumsum([0, *map(len, pieces)])
        self._longest_prompt = max_tokens // 2 - 1
        path = folder / "generation_config.json"
        config = read_json_object(path, ModelError)
        try:
            self.start = int(config["decoder_start_token_id"])
            self._no_timestamps = int(config["no_timestamps_token_id"])
            languages = config.get("lang_to_id", {}) if config.get("is_multilingual", True) else {}
            self.languages: dict[str, int] = {name.strip("<|>"): int(token) for name, token in languages.items()}
            """The token of each language's code. A model for English alone has none."""
            self._tasks = {
                task: int(config["task_to_id"][task]) for task in ("transcribe", "translate") if self.languages
            }
            self.symbols = [int(token) for token in config.get("suppress_tokens") or []]
            """Brackets, music signs and the like, with which Whisper would describe sounds."""
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ModelError(f"{path} lacks Whisper's tokens. Copy that file from the model's original.") from None
        self.end = self.start - 1
        self._previous_text = self._no_timestamps - 2
        self.no_speech = self._no_timestamps - 1
        self.first_timestamp = self._no_timestamps + 1
        self.space = pieces.index(_SPACE)
        named = [self.end, self.first_timestamp, *self.languages.values(), *self._tasks.values(), *self.symbols]
        if not all(0 <= token < vocab_size for token in named) or self.end != len(pieces):
            raise ModelError(f"{path} does not belong to the model's weights and tokenizer.")

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """The whole tokenizer, which takes 25 MB, and which only a prompt needs."""
        return Tokenizer(self._folder)

    def context(self, prompt: str | None) -> list[int]:
        """Returns the tokens that go before the start token, which Whisper takes for what was said earlier."""
        if prompt is None:
            return []
        check_text(prompt)
        too_long = ContextError(f"The prompt is over the {self._longest_prompt} tokens that Whisper reads. Shorten it.")
        if len(prompt) > MAX_CHARACTERS_PER_TOKEN * self._longest_prompt:
            raise too_long
        # Timestamps are not marked as control tokens, so a text could spell one.
        text = " " + prompt.strip().replace("<|", "< |")
        tokens = self._tokenizer.encode(text, literal=True)
        if len(tokens) > self._longest_prompt:
            raise too_long
        return [self._previous_text, *tokens] if prompt.strip() else []

    def instruction(self, language: str, translate: bool, timestamps: bool) -> list[int]:
        """Returns the start token, and those after it that say what to write."""
        tokens = [self.start]
        if self.languages:
            tokens += [self.languages[language], self._tasks["translate" if translate else "transcribe"]]
        return tokens if timestamps else [*tokens, self._no_timestamps]

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * SECONDS_PER_TIMESTAMP

    def text(self, tokens: Sequence[int]) -> str:
        """Returns the text among the tokens, without the bytes of any unfinished character."""
        pieces = [self._pieces[self._starts[token] : self._starts[token + 1]] for token in tokens if token < self.end]
        return str(ByteLevel().decode(pieces)).replace("\ufffd", "")
