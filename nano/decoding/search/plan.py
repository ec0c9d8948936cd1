"""The kind of search that a request asks for, with its defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from nano.errors import InputError, choose

MAX_CANDIDATES = 64
SCORES = ("logprobs", "power_distribution", "entropy", "likelihood_confidence")
AGGREGATIONS = ("weighted", "last", "minimum", "product", "model_aggregate")
_DEFAULTS: dict[str, dict[str, Any]] = {
    "best_of": {"candidates": 8, "finalists": 1},
    "smc": {"candidates": 8, "aggregation": "weighted", "block_tokens": 5},
    "power": {"block_tokens": 192, "mh_steps": 8},
}
"""The options that each method takes besides `score`, with their defaults."""
METHODS = tuple(_DEFAULTS)


def describe_default(name: str) -> str:
    """Returns a search option's default for --help. Where the methods differ, it lists each one's."""
    defaults = [str(options[name]) for options in _DEFAULTS.values() if name in options]
    return " and ".join(dict.fromkeys(defaults))


def _methods_taking(name: str) -> list[str]:
    return [method for method, options in _DEFAULTS.items() if name in ("search", "score", *options)]


@dataclass(frozen=True)
class SearchOptions:
    """The settings of one search. An option that the method does not take has a neutral value."""

    search: str
    """The method: best-of-N, sequential Monte Carlo or power sampling."""
    score: str = "power_distribution"
    candidates: int = 1
    finalists: int = 1
    aggregation: str = "weighted"
    block_tokens: int = 1
    mh_steps: int = 0
    """The Metropolis-Hastings proposals for each block."""

    @property
    def has_target(self) -> bool:
        """Whether the search samples from a target distribution. Otherwise it only picks what scores well."""
        return self.search != "best_of" and self.aggregation == "weighted"

    @staticmethod
    def parse(options: Mapping[str, Any]) -> "SearchOptions | None":
        """Returns the search that these generation options ask for, or None if they ask for none."""
        given = {name: options[name] for name in SEARCH_OPTIONS if options.get(name) is not None}
        if not given:
            return None
        for name, known in (("search", METHODS), ("score", SCORES), ("aggregation", AGGREGATIONS)):
            if name in given:
                given[name] = choose(name, given[name], known)
        for name in given:
            methods = _methods_taking(name)
            if given.get("search") not in methods:
                raise InputError(f"{name} has no effect unless search is {' or '.join(methods)}.")
        return SearchOptions(**(_DEFAULTS[given["search"]] | given))


SEARCH_OPTIONS = tuple(field.name for field in fields(SearchOptions))
"""The generation options that describe a search."""
