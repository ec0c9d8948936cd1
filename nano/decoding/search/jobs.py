"""Runs a search on the scheduler.

Candidates that are equal so far are one job, which branches where their tokens first differ. The branch finds the rows
before that in the cache, so none is computed twice. No job ever waits for another: each ends at the round's length,
and the last to end starts the next round. So a search needs no thread, and cannot hold pages that others wait for.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from nano.arrays import Array
from nano.decoding.answer import Answer, Request
from nano.decoding.grammar import Constraint
from nano.decoding.sampling import Lottery, masked, penalized
from nano.decoding.scores import Prediction
from nano.decoding.search import methods
from nano.decoding.search.endings import Ending, FreeEndings
from nano.decoding.search.paths import Path, Step, has_ended
from nano.decoding.search.plan import Plan
from nano.engines.protocol import Want
from nano.prompt.rows import Rows
from nano.scheduler.job import Job
from nano.scheduler.loop import Scheduler


class _Candidate(NamedTuple):
    number: int
    random: Random
    """Its own, so that what it draws does not depend on the order in which jobs run."""


def _tokens(path: Path) -> list[int]:
    return [step.token for step in path]


def _pick(random: Random, weights: Sequence[float]) -> int:
    return random.choices(range(len(weights)), weights)[0]


def _computed(paths: Sequence[Path]) -> set[tuple[int, ...]]:
    """A path's last token has been drawn, but has no row yet."""
    return {tuple(_tokens(path[:-1])) for path in paths}


class SearchReply:
    """After `first_job`, all of this runs on the scheduler's thread."""

    def __init__(self, request: Request, plan: Plan, endings: FreeEndings | Constraint, scheduler: Scheduler) -> None:
        self.request, self.endings, self._scheduler = request, endings, scheduler
        options = request.options
        longest = min(options.max_new_tokens, request.limits.context - len(request.prompt))
        self.answer = Answer(request, longest)
        """Never submitted. It keeps the statistics, and is given the winner's tokens."""
        self.prompt_tokens = {key for key in request.prompt.keys if key >= 0}
        self.computed = 0
        self._random = Random(None if options.seed is None else int(options.seed))
        self._search = methods.start(plan, longest, partial(_pick, self._random))
        self._goes_back = plan.search == "power"
        self._left: set[tuple[int, ...]] = set()
        """The tokens of what its jobs have left in the cache."""
        self.paths, self.length = next(self._search)
        self._unfinished = 0
        self._error: BaseException | None = None

    def _round(self) -> list["_Branch"]:
        groups: defaultdict[int, list[_Candidate]] = defaultdict(list)
        for number, path in enumerate(self.paths):
            if not has_ended(path):
                groups[id(path)].append(_Candidate(number, Random(self._random.getrandbits(64))))
        starts = [(self.paths[group[0].number], group) for group in groups.values()]
        return [_Branch(self, path, self.endings.after(_tokens(path)), group) for path, group in starts]

    def first_job(self) -> Job:
        """Returns the job that starts the search, for the caller to schedule."""
        (first,) = self._round()
        self._unfinished = 1
        return first

    def add(self, branch: "_Branch", origin: Job) -> None:
        self._unfinished += 1
        self._scheduler.branch(branch, origin)

    def cancelled(self) -> bool:
        return self._error is not None or self.answer.cancelled()

    def leave(self, branch: Job, error: BaseException | None) -> None:
        self._error, self._unfinished = self._error or error, self._unfinished - 1
        if not self._unfinished and not self.cancelled():
            try:
                self._go_on(branch)
            except BaseException as failure:  # a schema's own validators may raise anything
                self._error = failure
        if not self._unfinished:
            self.answer.steps = len(self.request.response.tokens)  # so that the rate is that of the reply
            self.request.response.stats["computed_tokens"] = self.computed
            self.answer.finish(self._error)

    def _go_on(self, origin: Job) -> None:
        while not self._unfinished:  # resampling may leave only paths that have ended
            self._left |= _computed(self.paths)
            try:
                self.paths, self.length = self._search.send(self.paths)
            except StopIteration as end:
                self._drop_all_but([end.value])
                return self._deliver(end.value)
            if not self._goes_back:
                self._drop_all_but(self.paths)
            for branch in self._round():
                self.add(branch, origin)

    def _drop_all_but(self, paths: Sequence[Path]) -> None:
        """The cache keeps only so many sequences, and losers would soon push out those of other conversations."""
        cache, kept = self._scheduler.cache, _computed(paths)
        for tokens in self._left:
            if not any(tokens[: len(other)] == other for other in kept):
                sequence = cache.open([*self.request.prompt.keys, *tokens], self.answer.lineage)
                cache.truncate(sequence, 0)
                cache.close(sequence)
        self._left = kept

    def _deliver(self, path: Path) -> None:
        answer, response, tokens = self.answer, self.request.response, _tokens(path)
        if has_ended(path) and isinstance(self.endings, Constraint):
            constraint = self.endings.after(tokens[:-1])
            constraint.accept(tokens[-1])
            response.data = constraint.data()
        for number, step in enumerate(path):
            if step.shown:
                response.scores.append(step.shown)
            answer.add([step.token], may_stop=number >= self.request.options.min_new_tokens)
        answer.done, answer.reason = True, "stop" if has_ended(path) else "length"


class _Branch(Job):
    def __init__(self, search: SearchReply, path: Path, ending: Ending, candidates: list[_Candidate]) -> None:
        self._search, self._path, self._ending, self._candidates = search, path, ending, candidates
        prompt = search.request.prompt
        self.rows, self.most_rows = Rows(prompt.keys + _tokens(path), prompt.embeddings), len(prompt) + search.length
        self.lineage, self.gives_way = search.answer.lineage, search.answer.gives_way

    @property
    def reusable(self) -> int:
        return len(self.rows) - 1

    def cancelled(self) -> bool:
        return self._search.cancelled()

    def begin(self, cached: int) -> None:
        if not self._search.answer.steps:  # this is the job that computes the prompt
            self._search.answer.begin(cached)

    def plan(self, start: int, rows: int, outputs: int) -> tuple[int, Want]:
        self._search.computed += rows
        return rows, Want(1, logits=True) if start + rows == len(self.rows) else Want(0)

    def _draw(self, logits: Array) -> list[tuple[Path, Ending, list[_Candidate]]]:
        """For each token that is drawn: the path with it, its ending and the candidates that drew it."""
        search, options, prediction = self._search, self._search.request.options, Prediction(logits)
        if options.penalizes:
            logits = penalized(logits, options, search.prompt_tokens, Counter(_tokens(self._path)))
        lottery, entropy = Lottery(masked(logits, self._ending.mask()), options), prediction.entropy()
        groups: defaultdict[tuple[int, float], list[_Candidate]] = defaultdict(list)
        for candidate in self._candidates:
            groups[lottery.draw(candidate.random.random())].append(candidate)
        drawn: list[tuple[Path, Ending, list[_Candidate]]] = []
        for (token, log_q), group in groups.items():
            ending = search.endings.after(_tokens(self._path)) if drawn else self._ending
            shown = None if options.logprobs is None else prediction.score(token, options.logprobs, options.temperature)
            step = Step(
                token, log_q, prediction.logprob(token) / options.temperature, entropy, ending.accept(token), shown
            )
            drawn.append(((*self._path, step), ending, group))
        return drawn

    def receive(self, result: Array) -> None:
        search, going = self._search, []
        search.answer.count_step()
        for path, ending, group in self._draw(result[0]):
            if has_ended(path) or len(path) == search.length:
                for candidate in group:
                    search.paths[candidate.number] = path
            else:
                going.append((path, ending, group))
        self.done = not going
        if going:
            self._path, self._ending, self._candidates = going[0]
            self.rows.keys.append(self._path[-1].token)
        for other in going[1:]:
            search.add(_Branch(search, *other), self)

    def finish(self, error: BaseException | None) -> None:
        self._search.leave(self, error)
