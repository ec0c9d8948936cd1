"""Turns a request into the job that generates its kind of reply."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from nano.decoding.choices import ChoiceJob
from nano.decoding.grammar import Constraint, ConstraintFactory
from nano.decoding.options import Options
from nano.decoding.reply_job import ReplyJob
from nano.decoding.reply_size import check_scores
from nano.decoding.reply_text import Detokenizer, Stops, hidden_tokens
from nano.decoding.request import Request
from nano.decoding.search.endings import FreeEndings
from nano.decoding.search.jobs import SearchRun
from nano.decoding.speculation import DraftModel, DraftProposer
from nano.decoding.token_jobs import ConstrainedJob, FreeTextJob, thinking_budget
from nano.decoding.typed_thinking import ThinkingJob
from nano.errors import ContextError
from nano.prompt.rows import Rows
from nano.prompt.thinking import ThinkingSplitter
from nano.prompt.vocabulary import Vocabulary
from nano.scheduler.job import Job
from nano.scheduler.loop import Scheduler


class JobFactory:
    """Makes the jobs of one model's replies. A *typed* reply is one with a schema, a regex or choices."""

    def __init__(
        self,
        scheduler: Scheduler,
        tokenizer: Vocabulary,
        draft_model: DraftModel | None,
        turn_ends: Callable[[], list[int]],
    ) -> None:
        """`turn_ends` gives the tokens with which the chat template ends a turn."""
        self.hidden_tokens = hidden_tokens(tokenizer.control_tokens)
        self._turn_ends = turn_ends
        self._scheduler = scheduler
        self._tokenizer = tokenizer
        self._draft_model = draft_model
        self._vocab_size = scheduler.limits.vocab_size
        self._end_tokens = [token for token in tokenizer.end_tokens if 0 <= token < self._vocab_size]

    @cached_property
    def _grammars(self) -> ConstraintFactory:
        ends = [token for token in self._turn_ends() if 0 <= token < self._vocab_size]
        return ConstraintFactory(self._tokenizer, self._vocab_size, list(dict.fromkeys(self._end_tokens + ends)))

    def prepare_prompt(self, prompt: Rows, options: Options) -> Rows:
        """Settles whether a typed reply thinks first, since its grammar would not let the model open a block itself.

        If it does, the prompt that is returned ends inside the block. Any other reply's prompt is returned as it is.
        """
        block = prompt.thinking
        if not options.typed or block is None or block.is_open:
            return prompt
        if not (options.thinking and block.expected):
            return replace(prompt, thinking=None)
        opened = prompt + Rows(self._tokenizer.encode(block.tags.opening + "\n"))
        return replace(opened, thinking=replace(block, is_open=True))

    def stops(self, options: Options) -> Stops:
        stops = [*self._end_tokens, *options.stop_tokens]
        return Stops.parse(stops, self._tokenizer.control_tokens, self.hidden_tokens, self._vocab_size)

    def reply_text(self, prompt: Rows, options: Options, stops: Stops, trim: bool) -> Detokenizer:
        """Returns the detokenizer for a reply to the prompt. `trim` drops a space at the reply's start."""
        last_token = [key for key in prompt.keys[-1:] if key >= 0]
        splitter = ThinkingSplitter(prompt.thinking, options.typed)
        return Detokenizer(self._tokenizer.decode, stops, last_token, trim, splitter)

    def first_job(self, request: Request, stops: Stops, trim: bool) -> Job:
        """Returns the job that starts the reply. With `trim`, the template expects the reply to start with a space."""
        options = request.options
        self._check_sizes(request)
        thinks_first = options.typed and request.prompt.thinking is not None
        leading_space = " " if trim and not thinks_first else ""
        if options.speculate:
            draft = self._tokenizer.encode(leading_space + options.draft, literal=True) if options.draft else []
            request = replace(request, proposer=DraftProposer(request.prompt.keys, draft, self._draft_model))
        constraint = None
        if options.typed and not options.choices:
            constraint = self._grammars.constrain(options.schema, options.regex, leading_space)

        def start_answer(answer_request: Request, thinking_job: ReplyJob) -> None:
            job = self._answer_job(answer_request, constraint, stops, leading_space, thinking_job)
            self._scheduler.branch(job, thinking_job)

        if thinks_first:
            return ThinkingJob(request, stops.single_tokens, self._tokenizer, start_answer)
        return self._answer_job(request, constraint, stops, leading_space)

    def _check_sizes(self, request: Request) -> None:
        options = request.options
        context = request.limits.context
        for choice in options.choices:
            self._tokenizer.check_size([choice], context)
        if options.logprobs:
            tokens = min(options.max_new_tokens, context - len(request.prompt))
            check_scores(tokens, min(options.logprobs, self._vocab_size))

    def _answer_job(
        self,
        request: Request,
        constraint: Constraint | None,
        stops: Stops,
        leading_space: str,
        thinking_job: ReplyJob | None = None,
    ) -> Job:
        """Returns the job for the reply itself, or for what follows the block that `thinking_job` has written."""
        options = request.options
        if options.plan and options.max_new_tokens:
            request = self._search_request(request)
            endings = constraint or FreeEndings(request, stops, self._tokenizer.decode, trim=bool(leading_space))
            search = SearchRun(request, options.plan, endings, self._scheduler)
            search.reply.thinking_job = thinking_job
            return search.first_job()
        job: ReplyJob
        if options.choices:
            job = ChoiceJob(request, partial(self._tokenizer.encode, literal=True), leading_space)
        elif constraint:
            job = ConstrainedJob(request, constraint)
        else:
            job = FreeTextJob(request, stops.single_tokens, self._tokenizer)
        job.thinking_job = thinking_job
        return job

    def _search_request(self, request: Request) -> Request:
        """Returns the request with the limits that hold for a search."""
        options = request.options
        block = request.prompt.thinking
        if block and block.expected:  # A candidate thinks and answers within one length.
            options = replace(options, max_new_tokens=options.max_new_tokens + (thinking_budget(request) or 0))
        # A search never evicts, because a sequence that has lost rows cannot share its beginning with other candidates.
        limits = self._scheduler.engine.limits
        if len(request.prompt) + options.least_room > limits.context:
            raise ContextError(
                f"A search cannot evict, so its prompt of {len(request.prompt)} tokens must leave room in the context "
                f"of {limits.context}. Shorten it, or raise max_context_len (--max-context-len)."
            )
        return replace(request, options=options, limits=limits)
