"""Picks one of several answers, with a probability for each.

The answers' tokens make a tree. Wherever it branches, the model's distribution is narrowed to the branches, exactly as
constrained decoding would narrow it. Most trees branch only at the root, and so cost a single step.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nano.arrays import Array
from nano.decoding.reply_job import ReplyJob
from nano.decoding.reply_size import check_tree
from nano.decoding.request import Request
from nano.decoding.sampling import Sampler
from nano.engines.protocol import OutputRequest
from nano.errors import InputError, ModelError

Tokens = tuple[int, ...]
"""A path from the root of the tree, which also names the node at its end."""
_END = -1
"""The branch that ends an answer at a node."""


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def _spellings(choices: Sequence[str], encode: Callable[[str], list[int]]) -> dict[Tokens, str]:
    """Returns the choice that each spelling stands for. " Yes" counts for "yes", unless it is another choice."""
    spellings: dict[Tokens, str] = {}
    for choice in choices:
        if spellings.setdefault(tuple(encode(choice)), choice) != choice:
            raise InputError(f"This model's tokenizer cannot tell the choice {choice!r} from another.")
    for vary in (lambda text: f" {text}", _capitalized, lambda text: f" {_capitalized(text)}"):
        for choice in choices:
            spellings.setdefault(tuple(encode(vary(choice))), choice)
    return spellings


class ChoiceJob(ReplyJob):
    """Takes one step for each node at which the tree branches, and then writes the chosen answer."""

    def __init__(self, request: Request, encode: Callable[[str], list[int]], leading_space: str) -> None:
        choices = request.options.choices
        room = min(request.options.max_new_tokens, request.limits.context - len(request.prompt))
        self._reply_tokens = {choice: encode(leading_space + choice) for choice in choices}
        longest = max(map(len, self._reply_tokens.values()))
        if longest > room:
            raise InputError(
                f"A choice has {longest} tokens, but max_new_tokens and the context leave room for {room}."
            )
        self._spellings = {path: choice for path, choice in _spellings(choices, encode).items() if len(path) <= room}
        check_tree(map(len, self._spellings))
        super().__init__(request, max(longest, *map(len, self._spellings)))

        self._branches: dict[Tokens, list[int]] = {}
        for path in self._spellings:
            for depth, token in enumerate((*path, _END)):
                branches = self._branches.setdefault(path[:depth], [])
                if token not in branches:
                    branches.append(token)
        self._branch_probabilities: dict[Tokens, float] = {}
        # In sorted order, each node shares the most rows with the one before it. The root is always visited.
        self._to_visit = sorted(node for node, branches in self._branches.items() if len(branches) > 1 or not node)

    def plan(self, start: int, row_budget: int, output_budget: int) -> tuple[int, OutputRequest]:
        if len(self._to_visit) > 1:  # A later node may branch off here.
            self.checkpoints |= {len(self.rows)}
        reaches_node = start + row_budget == len(self.rows)
        return row_budget, OutputRequest(1 if reaches_node else 0, logits=True)

    def receive(self, result: Array) -> None:
        self.count_chosen_token()
        self._score_branches(self._to_visit.pop(0), result[0].astype(np.float64))
        self.rows.keys[len(self.request.prompt) :] = self._to_visit[0] if self._to_visit else []
        self.rewrote_rows = True
        if not self._to_visit:
            self._choose()

    def _score_branches(self, node: Tokens, logits: Array) -> None:
        """Records the probability of each branch at a node.

        Where one choice is the start of another, every token that does not go on to the longer one ends it.
        """
        if not np.isfinite(logits).all():
            raise ModelError("The model's output is not finite. Its weights or the given embeddings are out of range.")
        onward = [token for token in self._branches[node] if token != _END]
        may_end = _END in self._branches[node]
        log_total = np.logaddexp.reduce(logits if may_end else logits[onward])
        probabilities = np.exp(logits[onward] - log_total)
        for token, probability in zip(onward, probabilities, strict=True):
            self._branch_probabilities[(*node, token)] = float(probability)
        if may_end:
            self._branch_probabilities[(*node, _END)] = max(1 - float(probabilities.sum()), 0)

    def _choose(self) -> None:
        probabilities = dict.fromkeys(self._reply_tokens, 0.0)
        for spelling, choice in self._spellings.items():
            path = (*spelling, _END)
            factors = [self._branch_probabilities.get(path[: depth + 1], 1.0) for depth in range(len(path))]
            probabilities[choice] += float(np.prod(factors))
        scores = np.log(np.maximum(list(probabilities.values()), 1e-300))
        choice = list(probabilities)[Sampler(self.request.options, ()).choose(scores)]
        self.response.data = choice
        self.response.probabilities = probabilities
        self.add(self._reply_tokens[choice], may_stop=False)
        self.done = True
        self.reason = "stop"
