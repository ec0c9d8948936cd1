"""What kind of search a request asks for, with its defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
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
COUNTS = ("candidates", "finalists", "block_tokens", "mh_steps")
SEARCH_OPTIONS = ("search", "score", "aggregation", *COUNTS)


@dataclass(frozen=True)
class Plan:
    search: str
    score: str = "power_distribution"
    candidates: int = 1
    finalists: int = 1
    aggregation: str = "weighted"
    block_tokens: int = 1
    mh_steps: int = 0

    @property
    def has_target(self) -> bool:
        """Whether it samples from a stated distribution, and does not just pick what scores well."""
        return self.search != "best_of" and self.aggregation == "weighted"

    @staticmethod
    def parse(options: Mapping[str, Any]) -> "Plan | None":
        given = {name: options[name] for name in SEARCH_OPTIONS if options.get(name) is not None}
        if not given:
            return None
        for name, known in (("search", _DEFAULTS), ("score", SCORES), ("aggregation", AGGREGATIONS)):
            if name in given:
                given[name] = choose(name, given[name], known)
        defaults = _DEFAULTS.get(given.get("search", ""), {})
        for name in given:
            if not defaults or name not in ("search", "score", *defaults):
                methods = [method for method, own in _DEFAULTS.items() if name in ("score", *own)]
                raise InputError(f"{name} has no effect unless search is {' or '.join(methods)}.")
        return Plan(**defaults | given)
