"""The ways to score passages by the words that they share with a question. docs/recall.md compares them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from nano.arrays import Array
from nano.chat.recall.passages import Passage, terms

GROUP = 8
"""The number of neighbouring passages that share a coarse hypervector."""

# With BM25's usual k1 and b, 1.2 and 0.75, a short near miss beats a long passage that has all the words.
_BM25_K1 = 0.5
_BM25_B = 0.3
_DIMENSIONS = 8192
_MIN_GROUPS_OPENED = 32
_SHARE_OF_GROUPS_OPENED = 0.25
_NOISE_SIGMAS = 4.5


class Index(ABC):
    """Scores passages against a question. It is immutable, so a request that is refused leaves nothing to undo."""

    def __init__(self, passages: Sequence[Passage] = ()) -> None:
        self.passages = passages

    @abstractmethod
    def holding(self, passages: Sequence[Passage]) -> "Index":
        """Returns an index of the same kind over these passages, which may reuse this one's work."""

    @abstractmethod
    def scores(self, question: Array) -> Array:
        """Returns each passage's score for the question's terms, which is 0 for an unrelated passage."""

    def search(self, question: str) -> Array:
        """Returns each passage's score for a question's text."""
        return self.scores(terms(question))

    @cached_property
    def _words(self) -> tuple[Array, Array, Array]:
        """All passages' terms end to end, the passage number of each term, and each passage's length."""
        lengths = np.array([len(passage.terms) for passage in self.passages])
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return np.concatenate([passage.terms for passage in self.passages]), owners, lengths

    def _matches(self, question: Array) -> tuple[Array, Array, Array, Array]:
        """Returns four arrays, with an entry for each question term in each passage: passage, term, count and IDF."""
        words, owners, _ = self._words
        found = np.isin(words, question)
        # A pair is packed into one integer: the passage number above, and the term in the low 32 bits.
        pairs, counts = np.unique(owners[found].astype(np.int64) << 32 | words[found], return_counts=True)
        matched = pairs & 0xFFFFFFFF
        _, which, document_frequency = np.unique(matched, return_inverse=True, return_counts=True)
        idf = np.log1p((len(self.passages) - document_frequency + 0.5) / (document_frequency + 0.5))
        return pairs >> 32, matched, counts, idf[which]


class Bm25Index(Index):
    """Scores passages by Okapi BM25."""

    def holding(self, passages: Sequence[Passage]) -> Index:
        return Bm25Index(passages)

    def scores(self, question: Array) -> Array:
        owners, _, counts, idf = self._matches(question)
        _, _, lengths = self._words
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * lengths[owners] / lengths.mean())
        return np.bincount(owners, idf * counts / (counts + damping), len(lengths))


def _word_vector(term: int) -> Array:
    """Returns a word's pseudo-random vector of +1 and -1, as packed bits."""
    return np.frombuffer(hashlib.shake_128(term.to_bytes(4, "little")).digest(_DIMENSIONS // 8), np.uint8)


def _features(texts: Sequence[Array]) -> dict[tuple[int, ...], Array]:
    """Returns a vector for each distinct word, and for each pair of neighbouring words.

    A pair is bound by XOR, with the second word's vector rotated so that their order matters.
    """
    words = [text.tolist() for text in texts]
    codes = {term: _word_vector(term) for text in words for term in text}
    rotated = {term: np.concatenate([code[1:], code[:1]]) for term, code in codes.items()}
    pairs = {(a, b): codes[a] ^ rotated[b] for text in words for a, b in pairwise(text)}
    return {(term,): code for term, code in codes.items()} | pairs


def _bundle(passages: Sequence[Passage]) -> Array:
    """Bundles the passages' features into one vector, by a majority vote in each dimension."""
    features = list(_features([passage.terms for passage in passages]).values())
    if len(features) % 2 == 0:
        features.append(_word_vector(0))  # an odd number has no ties
    return np.packbits(np.unpackbits(np.stack(features), axis=1).sum(0, np.uint16) > len(features) // 2)


def _z_scores(bundles: Sequence[Array], query: Array) -> Array:
    """Returns each bundle's cosine with the unit vector `query`, in standard deviations of unrelated vectors'."""
    blocks = (np.unpackbits(np.stack(bundles[at : at + 64]), axis=1) for at in range(0, len(bundles), 64))
    return np.asarray(2 * np.concatenate([np.einsum("nd,d->n", block, query) for block in blocks]) - query.sum())


class HypervectorIndex(Index):
    """Keeps a bundled hypervector for each passage and each group of passages, and searches from coarse to fine."""

    def __init__(self, passages: Sequence[Passage] = (), known: dict[tuple[Passage, ...], Array] | None = None) -> None:
        super().__init__(passages)
        self._groups = [tuple(passages[at : at + GROUP]) for at in range(0, len(passages), GROUP)]
        known = known or {}
        spans = [*self._groups, *((passage,) for passage in passages)]
        self._bundles = {span: known[span] if span in known else _bundle(span) for span in spans}

    def holding(self, passages: Sequence[Passage]) -> Index:
        return HypervectorIndex(passages, self._bundles)

    def scores(self, question: Array) -> Array:
        _, matched, _, idfs = self._matches(question)
        idf = dict(zip(matched.tolist(), idfs.tolist(), strict=True))
        scores = np.zeros(len(self.passages))
        query = np.zeros(_DIMENSIONS, np.float32)
        if not idf:
            return scores
        for feature, code in _features([question]).items():
            weight = min(idf.get(term, 0) for term in feature)  # a word that no passage has would add only noise
            query += weight * (np.unpackbits(code) * np.float32(2) - 1)
        query /= np.linalg.norm(query)

        coarse = _z_scores([self._bundles[group] for group in self._groups], query)
        opened = np.argsort(-coarse)[: max(_MIN_GROUPS_OPENED, int(_SHARE_OF_GROUPS_OPENED * len(coarse)))]
        numbers = [group * GROUP + member for group in opened for member in range(len(self._groups[group]))]
        scores[numbers] = _z_scores([self._bundles[self.passages[number],] for number in numbers], query)
        # A feature's share of a bundle falls with the root of the number of features, which favours short near misses.
        _, _, lengths = self._words
        return np.where(scores > _NOISE_SIGMAS, scores * np.sqrt(lengths), 0)
