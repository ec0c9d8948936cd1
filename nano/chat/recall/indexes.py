"""Two ways to score passages against a question. docs/recall.md compares them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from nano.arrays import Array
from nano.chat.recall.passages import Passage

GROUP = 8
"""So many neighbouring passages share a coarse hypervector."""

_SATURATION, _LENGTH_WEIGHT = 0.5, 0.3
"""BM25's k1 and b. With the usual 1.2 and 0.75, a short near miss beats a long passage that has all the words."""
_DIMENSIONS = 8192
_FEWEST_GROUPS_OPENED, _SHARE_OF_GROUPS_OPENED = 32, 0.25
_NOISE_SIGMAS = 4.5


class Index(ABC):
    """It never changes, so a request that is refused leaves nothing to undo."""

    def __init__(self, passages: Sequence[Passage] = ()) -> None:
        self.passages = passages

    @abstractmethod
    def holding(self, passages: Sequence[Passage]) -> "Index":
        """Another of its kind, which may reuse this one's work."""

    @abstractmethod
    def scores(self, question: Array) -> Array:
        """One for each passage, and 0 where it has nothing to do with these terms."""

    @cached_property
    def _words(self) -> tuple[Array, Array, Array]:
        """All terms, the passage of each, and each passage's length."""
        lengths = np.array([len(passage.terms) for passage in self.passages])
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return np.concatenate([passage.terms for passage in self.passages]), owners, lengths

    def _matches(self, question: Array) -> tuple[Array, Array, Array, Array]:
        """For each pair of a passage and a question's term in it: the passage, the term, its count and its rarity."""
        words, owners, _ = self._words
        found = np.isin(words, question)
        pairs, counts = np.unique(owners[found].astype(np.int64) << 32 | words[found], return_counts=True)
        terms = pairs & 0xFFFFFFFF
        _, which, holders = np.unique(terms, return_inverse=True, return_counts=True)
        return pairs >> 32, terms, counts, np.log1p((len(self.passages) - holders + 0.5) / (holders + 0.5))[which]


class Bm25Index(Index):
    def holding(self, passages: Sequence[Passage]) -> Index:
        return Bm25Index(passages)

    def scores(self, question: Array) -> Array:
        (owners, _, counts, rarity), lengths = self._matches(question), self._words[2]
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths[owners] / lengths.mean())
        return np.bincount(owners, rarity * counts / (counts + damping), len(lengths))


def _code(term: int) -> Array:
    """A word's random vector of +1 and -1, as packed bits."""
    return np.frombuffer(hashlib.shake_128(term.to_bytes(4, "little")).digest(_DIMENSIONS // 8), np.uint8)


def _features(texts: Sequence[Array]) -> dict[tuple[int, ...], Array]:
    """The distinct words, and pairs of neighbours. Binding is XOR, and a rotation tells the second from the first."""
    words = [text.tolist() for text in texts]
    codes = {term: _code(term) for text in words for term in text}
    rotated = {term: np.concatenate([code[1:], code[:1]]) for term, code in codes.items()}
    pairs = {(a, b): codes[a] ^ rotated[b] for text in words for a, b in pairwise(text)}
    return {(term,): code for term, code in codes.items()} | pairs


def _bundle(passages: Sequence[Passage]) -> Array:
    """The majority of the features in each dimension."""
    features = list(_features([passage.terms for passage in passages]).values())
    features += [_code(0)] * (1 - len(features) % 2)  # an odd number has no ties
    return np.packbits(np.unpackbits(np.stack(features), axis=1).sum(0, np.uint16) > len(features) // 2)


def _sigmas(bundles: Sequence[Array], query: Array) -> Array:
    """Each cosine with a unit vector, in standard deviations of that of unrelated vectors."""
    blocks = (np.unpackbits(np.stack(bundles[at : at + 64]), axis=1) for at in range(0, len(bundles), 64))
    return np.asarray(2 * np.concatenate([np.einsum("nd,d->n", block, query) for block in blocks]) - query.sum())


class HypervectorIndex(Index):
    """A bundle for each passage and for each group of them, searched from coarse to fine."""

    def __init__(self, passages: Sequence[Passage] = (), known: dict[tuple[Passage, ...], Array] | None = None) -> None:
        super().__init__(passages)
        self._groups = [tuple(passages[at : at + GROUP]) for at in range(0, len(passages), GROUP)]
        known, spans = known or {}, [*self._groups, *((passage,) for passage in passages)]
        self._bundles = {span: known[span] if span in known else _bundle(span) for span in spans}

    def holding(self, passages: Sequence[Passage]) -> Index:
        return HypervectorIndex(passages, self._bundles)

    def scores(self, question: Array) -> Array:
        _, terms, _, rarities = self._matches(question)
        rarity = dict(zip(terms.tolist(), rarities.tolist(), strict=True))
        scores, query = np.zeros(len(self.passages)), np.zeros(_DIMENSIONS, np.float32)
        if not rarity:
            return scores
        for feature, code in _features([question]).items():  # a word that no passage has would add only noise
            query += min(rarity.get(term, 0) for term in feature) * (np.unpackbits(code) * np.float32(2) - 1)
        query /= np.linalg.norm(query)

        coarse = _sigmas([self._bundles[group] for group in self._groups], query)
        opened = np.argsort(-coarse)[: max(_FEWEST_GROUPS_OPENED, int(_SHARE_OF_GROUPS_OPENED * len(coarse)))]
        numbers = [group * GROUP + member for group in opened for member in range(len(self._groups[group]))]
        scores[numbers] = _sigmas([self._bundles[self.passages[number],] for number in numbers], query)
        # A feature's part in a bundle shrinks with the root of their number, which would favour short near misses.
        return np.where(scores > _NOISE_SIGMAS, scores * np.sqrt(self._words[2]), 0)


INDEXES: dict[str, Callable[[], Index]] = {"bm25": Bm25Index, "hypervector": HypervectorIndex}
