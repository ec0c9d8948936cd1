"""Tokenizes texts and pairs of texts for an encoder, and cuts them to the length that it reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Encoding, normalizers

from nano.arrays import ceil_div
from nano.builder.tokenizer import optional_json
from nano.engines.bidirectional import Tokens
from nano.errors import ContextError, ModelError
from nano.prompt.long_text import PIECE, is_far_over, memory_to_tokenize
from nano.prompt.tokenizer import read_tokenizer
from nano.prompt.vocabulary import check_text

MAX_CHARACTERS_PER_TOKEN = 100
"""The most characters that an encoder tokenizes for each token of its context. A longer text is cut or refused."""
_WINDOW_TOKENS = 384
_WINDOW_OVERLAP = 128


@dataclass(frozen=True)
class Window:
    """A question, with as much of its context as the encoder reads at once."""

    tokens: Tokens
    first: int
    """The place of the context's first token."""
    words: list[tuple[int, int]]
    """The range of characters of the word to which each of the context's tokens belongs."""


def _places(encoding: Encoding, text: int) -> list[int]:
    """Returns the places of the tokens that come from the first text (0) or the second (1)."""
    return [place for place, owner in enumerate(encoding.sequence_ids) if owner == text]


def _shares(first: int, second: int, room: int) -> tuple[int, int]:
    """Returns how many tokens each text of a pair keeps. The longer is cut first, and has any odd token."""
    shorter = min(first, second, room // 2)
    return (room - shorter, shorter) if first > second else (shorter, room - shorter)


def _word_ranges(encoding: Encoding, places: list[int]) -> list[tuple[int, int]]:
    words = encoding.word_ids
    offsets = encoding.offsets
    starts = {words[place]: offsets[place][0] for place in reversed(places)}
    ends = {words[place]: offsets[place][1] for place in places}
    return [(starts[words[place]], ends[words[place]]) for place in places]


class EncoderTokenizer:
    """An encoder's tokenizer. It keeps no state, so any number of threads may use it."""

    def __init__(
        self, folder: Path, vocab_size: int, positions: int, max_tokens: int | None, lowers_case: bool
    ) -> None:
        """Without `max_tokens`, the limit is the tokenizer's own. Neither goes beyond the model's `positions`."""
        self._tokenizer = read_tokenizer(folder)
        if lowers_case:
            own = self._tokenizer.normalizer
            self._tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *([own] if own else [])])
        own_limit = optional_json(folder / "tokenizer_config.json").get("model_max_length")
        self.max_tokens = min(positions, max_tokens or (own_limit if isinstance(own_limit, int) else positions))
        self._vocab_size = vocab_size
        if not 0 < self._tokenizer.num_special_tokens_to_add(True) < self.max_tokens - 1:
            raise ModelError("The checkpoint's tokenizer adds no special tokens, or leaves no room beside them.")

    def _encode(self, first: str, second: str | None) -> Encoding:
        with memory_to_tokenize(first + (second or ""), "for an encoder"):
            encoding = self._tokenizer.encode(first, second)
        if max(encoding.ids) >= self._vocab_size:
            raise ModelError("The checkpoint's tokenizer does not belong to its weights.")
        return encoding

    def tokenize(self, first: str, second: str | None = None) -> tuple[Tokens, bool]:
        """Returns the tokens of a text or a pair, and whether some had to be cut from the end of either text."""
        texts = [first] if second is None else [first, second]
        for text in texts:
            check_text(text)
        characters = MAX_CHARACTERS_PER_TOKEN * self.max_tokens
        encoding = self._encode(first[:characters], second and second[:characters])
        if len(encoding) <= self.max_tokens:
            return Tokens(encoding.ids, encoding.type_ids), max(map(len, texts)) > characters
        firsts = _places(encoding, 0)
        seconds = _places(encoding, 1)
        room = self.max_tokens - (len(encoding) - len(firsts) - len(seconds))
        first_share, second_share = _shares(len(firsts), len(seconds), room)
        cut = firsts[first_share:] + seconds[second_share:]
        return Tokens(np.delete(encoding.ids, cut).tolist(), np.delete(encoding.type_ids, cut).tolist()), True

    def pieces(self, text: str, most_tokens: int) -> list[Tokens]:
        """Cuts a text into inputs of about equal length that each fit. One of over `most_tokens` is refused."""
        check_text(text)
        too_long = ContextError(f"The text is over {most_tokens} tokens. Split it.")
        if len(text) > MAX_CHARACTERS_PER_TOKEN * most_tokens:
            raise too_long
        if len(text) > PIECE and is_far_over(lambda piece: self._encode(piece, None).ids, [text], most_tokens):
            raise too_long
        encoding = self._encode(text, None)
        if len(encoding) <= self.max_tokens:
            return [Tokens.single(encoding.ids)]
        if len(encoding) > most_tokens:
            raise too_long
        places = _places(encoding, 0)
        ids = encoding.ids
        before, words, after = ids[: places[0]], ids[places[0] : places[-1] + 1], ids[places[-1] + 1 :]
        count = ceil_div(len(words), self.max_tokens - len(before) - len(after))
        return [Tokens.single(before + piece.tolist() + after) for piece in np.array_split(words, count)]

    def count_prompt(self, prompt: str) -> int:
        """Returns how many of a text's first tokens are its prompt's, with the special token before them."""
        return len(self.tokenize(prompt)[0].ids) - 1 if prompt else 0

    def windows(self, question: str, context: str) -> Iterator[Window]:
        """Yields windows that overlap, and together hold all of the context. They have the sizes usual for SQuAD."""
        check_text(question)
        check_text(context)
        encoding = self._encode(question, context)
        places = _places(encoding, 1)
        if not places:
            return
        length = min(self.max_tokens, _WINDOW_TOKENS)
        room = length - (len(encoding) - len(places))
        if room < min(len(places), length // 2):
            raise ContextError(
                f"The question takes over half of the {length} tokens that are read at once. Shorten it."
            )
        overlap = min(_WINDOW_OVERLAP, room // 2)
        words = _word_ranges(encoding, places)
        first = places[0]
        end = first + len(places)
        whole = (encoding.ids, encoding.type_ids)
        for start in range(first, max(end - overlap, first + 1), room - overlap):
            stop = min(start + room, end)
            tokens = Tokens(*(values[:first] + values[start:stop] + values[end:] for values in whole))
            yield Window(tokens, first, words[start - first : stop - first])
