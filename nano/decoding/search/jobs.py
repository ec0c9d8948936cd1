"""Runs a search on the scheduler.

Candidates that are equal so far are one job, which branches where their tokens first differ. The branch finds the rows
before that in the cache, so none is computed twice. No job ever waits for another: each ends at the round's length,
and the last to end starts the next round. So a search needs no thread, and cannot hold pages that others wait for.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import NamedTuple

from nano.arrays import Array
from nano.decoding.grammar import Constraint
from nano.decoding.reply_job import ReplyJob
from nano.decoding.request import Request
from nano.decoding.sampling import Categorical, masked, penalized
from nano.decoding.scores import TokenDistribution
from nano.decoding.search import methods
from nano.decoding.search.endings import Ending, FreeEndings
from nano.decoding.search.paths import Path, PathStep, has_ended
from nano.decoding.search.plan import SearchOptions
from nano.engines.protocol import OutputRequest
from nano.scheduler.job import Job
from nano.scheduler.loop import Scheduler


class _Candidate(NamedTuple):
    number: int
    random: Random
    """Each candidate has its own generator, so that its draws do not depend on the order in which jobs run."""


class _Group(NamedTuple):
    """Candidates whose tokens are the same so far."""

    path: Path
    ending: Ending
    candidates: list[_Candidate]


def _tokens(path: Path) -> list[int]:
    return [step.token for step in path]


def _pick(random: Random, weights: Sequence[float]) -> int:
    return random.choices(range(len(weights)), weights)[0]


def _cached_tokens(paths: Sequence[Path]) -> set[tuple[int, ...]]:
    """Returns the tokens of each path that have rows. The last token has been drawn, but not yet computed."""
    return {tuple(_tokens(path[:-1])) for path in paths}


class SearchRun:
    """Drives one search, round by round. After `first_job`, all its methods run on the scheduler's thread."""

    def __init__(
        self, request: Request, plan: SearchOptions, endings: FreeEndings | Constraint, scheduler: Scheduler
    ) -> None:
        self.request = request
        self.endings = endings
        self._scheduler = scheduler
        options = request.options
        max_tokens = min(options.max_new_tokens, request.limits.context - len(request.prompt))
        self.reply = ReplyJob(request, max_tokens)
        """This job is never submitted. It keeps the statistics, and is given the winner's tokens."""
        self.prompt_tokens = {key for key in request.prompt.keys if key >= 0}
        self.computed_rows = 0
        self._random = Random(None if options.seed is None else int(options.seed))
        self._method = methods.start(plan, max_tokens, partial(_pick, self._random))
        self._revisits_paths = plan.search == "power"
        self._in_cache: set[tuple[int, ...]] = set()
        """The tokens of each sequence that its jobs have left in the cache."""
        self.paths, self.round_length = next(self._method)
        self._unfinished_jobs = 0
        self._error: BaseException | None = None

    def first_job(self) -> Job:
        """Returns the job that starts the search, for the caller to schedule."""
        (first,) = self._jobs_of_round()
        self._unfinished_jobs = 1
        return first

    def add_job(self, job: "_BranchJob", origin: Job) -> None:
        self._unfinished_jobs += 1
        self._scheduler.branch(job, origin)

    def cancelled(self) -> bool:
        return self._error is not None or self.reply.cancelled()

    def end_job(self, job: Job, error: BaseException | None) -> None:
        """Notes that a job has ended. The last of a round starts the next round, or ends the reply."""
        self._error = self._error or error
        self._unfinished_jobs -= 1
        if not self._unfinished_jobs and not self.cancelled():
            try:
                self._start_next_round(job)
            except BaseException as failure:  # A schema's own validators may raise anything.
                self._error = failure
        if not self._unfinished_jobs:
            # The decode rate counts only the winner's tokens.
            self.reply.chosen_tokens = len(self.request.response.tokens)
            self.request.response.stats["computed_tokens"] = self.computed_rows
            self.reply.finish(self._error)

    def _jobs_of_round(self) -> list["_BranchJob"]:
        """Returns a job for each distinct path that has not ended."""
        by_path: defaultdict[int, list[_Candidate]] = defaultdict(list)
        for number, path in enumerate(self.paths):
            if not has_ended(path):
                by_path[id(path)].append(_Candidate(number, Random(self._random.getrandbits(64))))
        jobs = []
        for candidates in by_path.values():
            path = self.paths[candidates[0].number]
            jobs.append(_BranchJob(self, _Group(path, self.endings.after(_tokens(path)), candidates)))
        return jobs

    def _start_next_round(self, origin: Job) -> None:
        while not self._unfinished_jobs:  # Resampling may leave only paths that have ended.
            self._in_cache |= _cached_tokens(self.paths)
            try:
                self.paths, self.round_length = self._method.send(self.paths)
            except StopIteration as end:
                self._discard_all_but([end.value])
                return self._deliver(end.value)
            if not self._revisits_paths:
                self._discard_all_but(self.paths)
            for job in self._jobs_of_round():
                self.add_job(job, origin)

    def _discard_all_but(self, paths: Sequence[Path]) -> None:
        """Frees the losers' sequences. The cache keeps only so many, so they would push out other conversations."""
        kept = _cached_tokens(paths)
        for tokens in self._in_cache:
            if not any(tokens[: len(other)] == other for other in kept):
                self._scheduler.editor.discard([*self.request.prompt.keys, *tokens], self.request.salt)
        self._in_cache = kept

    def _deliver(self, path: Path) -> None:
        """Writes the winner to the response."""
        response = self.request.response
        tokens = _tokens(path)
        if has_ended(path) and isinstance(self.endings, Constraint):
            constraint = self.endings.after(tokens[:-1])
            constraint.accept(tokens[-1])
            response.data = constraint.data()
        for number, step in enumerate(path):
            if step.shown:
                response.scores.append(step.shown)
            self.reply.add([step.token], may_stop=number >= self.request.options.min_new_tokens)
        self.reply.done = True
        self.reply.reason = "stop" if has_ended(path) else "length"


class _BranchJob(Job):
    """Extends a group of candidates up to the round's length. It starts a new job wherever their draws differ."""

    def __init__(self, search: SearchRun, group: _Group) -> None:
        self._search = search
        self._group = group
        request = search.request
        self.rows = replace(request.prompt, keys=request.prompt.keys + _tokens(group.path))
        self.max_rows = len(request.prompt) + search.round_length
        self.priority = request.priority
        self.salt = request.salt
        self.pinned = request.pinned

    @property
    def max_cached(self) -> int:
        return len(self.rows) - 1

    def cancelled(self) -> bool:
        return self._search.cancelled()

    def begin(self, cached: int) -> None:
        if not self._search.reply.chosen_tokens:  # This is the job that computes the prompt.
            self._search.reply.begin(cached)

    def count_encoding(self, seconds: float) -> None:
        self._search.reply.count_encoding(seconds)

    def plan(self, start: int, row_budget: int, output_budget: int) -> tuple[int, OutputRequest]:
        self._search.computed_rows += row_budget
        reaches_end = start + row_budget == len(self.rows)
        return row_budget, OutputRequest(1, logits=True) if reaches_end else OutputRequest(0)

    def receive(self, result: Array) -> None:
        search = self._search
        search.reply.count_chosen_token()
        unfinished = []
        for group in self._draw(result[0]):
            if has_ended(group.path) or len(group.path) == search.round_length:
                for candidate in group.candidates:
                    search.paths[candidate.number] = group.path
            else:
                unfinished.append(group)
        self.done = not unfinished
        if unfinished:
            self._group = unfinished[0]
            self.rows.keys.append(self._group.path[-1].token)
        for group in unfinished[1:]:
            search.add_job(_BranchJob(search, group), self)

    def _draw(self, logits: Array) -> list[_Group]:
        """Draws a token for each candidate, and returns a group for each token that was drawn."""
        search = self._search
        options = search.request.options
        path = self._group.path
        prediction = TokenDistribution(logits)
        if options.penalizes:
            logits = penalized(logits, options, search.prompt_tokens, Counter(_tokens(path)))
        distribution = Categorical(masked(logits, self._group.ending.mask()), options)
        by_draw: defaultdict[tuple[int, float], list[_Candidate]] = defaultdict(list)
        for candidate in self._group.candidates:
            by_draw[distribution.draw(candidate.random.random())].append(candidate)

        entropy = prediction.entropy()
        groups: list[_Group] = []
        for (token, log_q), candidates in by_draw.items():
            # An ending follows one path, so only the first group can take over this job's.
            ending = search.endings.after(_tokens(path)) if groups else self._group.ending
            shown = None if options.logprobs is None else prediction.score(token, options.logprobs, options.temperature)
            log_power = prediction.logprob(token) / options.temperature
            step = PathStep(token, log_q, log_power, entropy, ending.accept(token), shown)
            groups.append(_Group((*path, step), ending, candidates))
        return groups

    def finish(self, error: BaseException | None) -> None:
        self._search.end_job(self, error)
