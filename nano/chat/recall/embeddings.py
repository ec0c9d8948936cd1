"""Scores passages by their meaning, with a sentence encoder, as well as by their words."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nano.arrays import Array
from nano.chat.recall.indexes import Bm25Index, Index
from nano.chat.recall.passages import Passage

if TYPE_CHECKING:
    from nano.model.text_encoder import TextEncoderModel

_UNRELATED = 0.25
"""The cosine up to which two texts count as unrelated, unless they share words."""
_WEIGHT_OF_WORDS = 0.02
"""What one unit of BM25 adds to the cosine. It breaks near ties, and much more would lose paraphrases."""
_SENTENCE = re.compile(r"[^.!?\n]{30,}")
_LONGEST_UNDIVIDED = 150


def _texts(passage: Passage) -> list[str]:
    """Returns the passage, and the sentences of a long one, since its vector says little of any one of them."""
    whole = " ".join(text for _, text in passage.lines)
    return [whole, *_SENTENCE.findall(whole)] if len(whole) > _LONGEST_UNDIVIDED else [whole]


class EmbeddingIndex(Bm25Index):
    """Adds the question's best cosine with any of a passage's texts to a small share of their BM25 score."""

    def __init__(
        self,
        encoder: "TextEncoderModel | None" = None,
        passages: Sequence[Passage] = (),
        known: Mapping[Passage, Array] | None = None,
    ) -> None:
        """Without an `encoder`, it loads the default one, which all chats share."""
        from nano.model.text_encoder import TextEncoderModel  # only now, so that a plain chat starts sooner

        super().__init__(passages)
        self._encoder = encoder or TextEncoderModel.from_pretrained(use_cache=True)
        self._encoder.check_task("embed")
        known = known or {}
        self._vectors = {passage: known[passage] for passage in passages if passage in known}
        for passage in passages:
            if passage not in self._vectors:
                self._vectors[passage] = self._encoder.embed(_texts(passage), prompt_name="document", normalize=True)

    def holding(self, passages: Sequence[Passage]) -> Index:
        return EmbeddingIndex(self._encoder, passages, self._vectors)

    def search(self, question: str) -> Array:
        query = self._encoder.embed(question, prompt_name="query", normalize=True)
        cosines = np.array([(self._vectors[passage] @ query).max() for passage in self.passages])
        return np.asarray(np.maximum(cosines - _UNRELATED + _WEIGHT_OF_WORDS * super().search(question), 0))
