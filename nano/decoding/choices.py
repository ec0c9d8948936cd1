"""Picks one of several answers, with a probability for each.

The answers' tokens make a tree. Wherever it branches, the model's distribution is narrowed to the branches, exactly as
constrained decoding would narrow it. Most trees branch only at the root, and so cost a single step.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nano.arrays import Array
from nano.decoding.answer import Answer, Request
from nano.decoding.sampling import Sampler
from nano.engines.protocol import Want
from nano.errors import InputError, ModelError

Path = tuple[int, ...]
_END = -1


def _spellings(choices: Sequence[str], encode: Callable[[str], list[int]]) -> dict[Path, str]:
    """A model may well say " Yes" for "yes", so that counts for it unless it is another choice."""
    paths: dict[Path, str] = {}
    for choice in choices:
        if paths.setdefault(tuple(encode(choice)), choice) != choice:
            raise InputError(f"This model's tokenizer cannot tell the choice {choice!r} from another.")
    for vary in (
        lambda text: f" {text}",
        lambda text: text[0].upper() + text[1:],
        lambda text: f" {text[0].upper()}{text[1:]}",
    ):
        for choice in choices:
            paths.setdefault(tuple(encode(vary(choice))), choice)
    return paths


class ChoiceReply(Answer):
    def __init__(self, request: Request, encode: Callable[[str], list[int]], lead: str) -> None:
        choices, room = (
            request.options.choices,
            min(request.options.max_new_tokens, request.limits.context - len(request.prompt)),
        )
        self._tokens = {choice: encode(lead + choice) for choice in choices}
        if (longest := max(map(len, self._tokens.values()))) > room:
            raise InputError(
                f"A choice has {longest} tokens, but max_new_tokens and the context leave room for {room}."
            )
        self._paths = {path: choice for path, choice in _spellings(choices, encode).items() if len(path) <= room}
        super().__init__(request, max(longest, *map(len, self._paths)))

        self._branches: dict[Path, list[int]] = {}
        for path in self._paths:
            for depth, token in enumerate((*path, _END)):
                if token not in (following := self._branches.setdefault(path[:depth], [])):
                    following.append(token)
        self._shares: dict[Path, float] = {}
        # In order, so that each shares the most with the one before. The root is always among them.
        self._to_visit = sorted(node for node, following in self._branches.items() if len(following) > 1 or not node)

    def plan(self, start: int, rows: int, outputs: int) -> tuple[int, Want]:
        return rows, Want(int(start + rows == len(self.rows)), logits=True)

    def receive(self, result: Array) -> None:
        self.count_step()
        node, prompt_length = self._to_visit.pop(0), len(self.request.prompt)
        self._share_out(node, result[0].astype(np.float64))
        self.rows.keys[prompt_length:] = self._to_visit[0] if self._to_visit else []
        self.rewinds = True
        if not self._to_visit:
            self._choose()

    def _share_out(self, node: Path, logits: Array) -> None:
        """Where one choice is the start of another, every token that does not go on to the longer one ends it."""
        if not np.isfinite(logits).all():
            raise ModelError("The model's output is not finite. Its weights or the given embeddings are out of range.")
        onward = [token for token in self._branches[node] if token != _END]
        ends = _END in self._branches[node]
        total = np.logaddexp.reduce(logits if ends else logits[onward])
        shares = np.exp(logits[onward] - total)
        self._shares |= {(*node, token): float(share) for token, share in zip(onward, shares, strict=True)}
        if ends:
            self._shares[(*node, _END)] = max(1 - float(shares.sum()), 0)

    def _choose(self) -> None:
        probabilities = dict.fromkeys(self._tokens, 0.0)
        for path, choice in self._paths.items():
            steps = (self._shares.get((*path, _END)[: depth + 1], 1.0) for depth in range(len(path) + 1))
            probabilities[choice] += float(np.prod(list(steps)))
        scores = np.log(np.maximum(list(probabilities.values()), 1e-300))
        choice = list(probabilities)[Sampler(self.request.options, ()).choose(scores)]
        self.response.data, self.response.probabilities = choice, probabilities
        self.add(self._tokens[choice], may_stop=False)
        self.done, self.reason = True, "stop"
