"""Rates with their confidence intervals, the ROC curve, and the choice of a threshold."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_MAX_DECIMALS = 17


@dataclass(frozen=True)
class Rate:
    """A count of pictures out of a total. Its share and interval need a total above 0."""

    count: int
    total: int

    @staticmethod
    def of(events: Iterable[bool]) -> "Rate":
        happened = list(events)
        return Rate(sum(happened), len(happened))

    @property
    def share(self) -> float:
        return self.count / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval, which stays wide for a few pictures even when all of them are right."""
        centre = (self.count + _Z**2 / 2) / (self.total + _Z**2)
        radius = _Z * math.sqrt(self.count * (1 - self.share) + _Z**2 / 4) / (self.total + _Z**2)
        low = centre - radius if self.count else 0.0
        high = centre + radius if self.count < self.total else 1.0
        return low, high


def _short_middle(low: float, high: float) -> float:
    """Returns a number with few decimals near the middle of a gap. It is above `low`, and at most `high`."""
    middle = (low + high) / 2
    for decimals in range(2, _MAX_DECIMALS):
        rounded = round(middle, decimals)
        if abs(rounded - middle) <= (high - low) / 4 and low < rounded <= high:
            return rounded
    return high


class RocCurve:
    """How the true positive rate ("found") and the false alarm rate vary with a threshold on one answer."""

    def __init__(self, positives: Iterable[float], negatives: Iterable[float]) -> None:
        """Takes the answer's probability on pictures that have it, and on those that do not. Both must have some."""
        self._positives = sorted(positives)
        self._negatives = sorted(negatives)
        self._levels = sorted({*self._positives, *self._negatives})

    def rates_at(self, threshold: float) -> tuple[Rate, Rate]:
        """Returns found and false alarms, if the answer is given from this probability up."""

        def rate(probabilities: list[float]) -> Rate:
            return Rate(len(probabilities) - bisect_left(probabilities, threshold), len(probabilities))

        return rate(self._positives), rate(self._negatives)

    @property
    def points(self) -> list[tuple[float, float]]:
        """The shares of false alarms and of found at each threshold, from (0, 0) to (1, 1)."""
        rates = map(self.rates_at, [math.inf, *reversed(self._levels)])
        return [(false_alarms.share, found.share) for found, false_alarms in rates]

    @property
    def auc(self) -> float:
        """The area under the curve: the chance that a positive picture scores above a negative one."""
        return sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in itertools.pairwise(self.points))

    def best_threshold(self) -> float | None:
        """Returns the middle of the gap where found minus false alarms (Youden's J) is greatest.

        The widest gap wins a tie. There is no threshold if the probabilities do no better than chance.
        """

        def merit(gap: tuple[float, float]) -> tuple[int, float]:
            found, false_alarms = self.rates_at(gap[1])
            scaled_j = found.count * false_alarms.total - false_alarms.count * found.total  # Integers tie exactly.
            return scaled_j, gap[1] - gap[0]

        if round(self.auc, 12) <= 0.5:
            return None
        return _short_middle(*max(itertools.pairwise(self._levels), key=merit))
