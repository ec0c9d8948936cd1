"""The options of one reply. Each is declared here once, and is checked before any work is done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from nano.arguments import as_list
from nano.decoding.grammar import MAX_BYTES, Lark, check_grammar, regex_grammar, schema_grammar
from nano.decoding.schemas import read_schema_file
from nano.decoding.search.plan import AGGREGATIONS, MAX_CANDIDATES, METHODS, SCORES, SearchOptions, describe_default
from nano.errors import InputError, unknown
from nano.option_fields import Flag, boolean, declarations, integer, names_with, number, option

MAX_CHOICES = 1000
THINKING_TOKENS = 1024
"""The thinking budget of a reply whose caller has set no limit."""
MIN_SEARCH_TEMPERATURE = 0.001
Stop = str | int | Sequence[int]


class GenerationTrait(Enum):
    """Says what a generation option does, or where its default comes from."""

    TYPED = auto()
    """It makes the reply a typed one, whose text is constrained and whose value is in `data`."""
    CHECKPOINT_DEFAULT = auto()
    """A reply that samples takes its default from the checkpoint's generation_config.json."""


def check_thinking(thinking: Any) -> bool | None:
    """Returns the value of a `thinking` option, or refuses it."""
    if not isinstance(thinking, bool | None):
        raise InputError(f"thinking must be True, False or None, not {thinking!r}.")
    return thinking


def _check_text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}.")
    return value


def _check_functions(name: str, value: Any) -> Any:
    if not all(callable(function) for function in value):
        raise InputError(f"{name} must be a list of callables that take the reply so far.")
    return value


def _alternatives(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


_probability = number("number from 0 to 1", lambda value: 0 <= value <= 1)


@dataclass(frozen=True)
class Options:
    """The checked generation options of one reply."""

    max_new_tokens: int = option(128, integer(0), Flag("longest reply", int))
    min_new_tokens: int = option(-1, integer(-1), Flag("shortest reply", int))
    do_sample: bool = option(False, boolean, Flag("draw tokens at random, not the likeliest each time", bool))
    temperature: float = option(
        0.7,
        number("number of at least 0", lambda value: value >= 0),
        Flag("with --do-sample: higher is more random", float),
        traits=[GenerationTrait.CHECKPOINT_DEFAULT],
    )
    top_p: float = option(
        0.95,
        _probability,
        Flag("with --do-sample: draw from the likeliest tokens that add up to this", float),
        traits=[GenerationTrait.CHECKPOINT_DEFAULT],
    )
    top_k: int = option(
        0,
        integer(0),
        Flag("with --do-sample: draw from this many tokens, or 0 for all", int),
        traits=[GenerationTrait.CHECKPOINT_DEFAULT],
    )
    min_p: float = option(
        0.0,
        _probability,
        Flag("with --do-sample: skip tokens under this share of the likeliest's probability", float),
        traits=[GenerationTrait.CHECKPOINT_DEFAULT],
    )
    seed: int | None = option(None, integer(0), Flag("with --do-sample: makes the draws repeatable", int))
    repetition_penalty: float = option(
        1.0,
        number("number above 0", lambda value: value > 0),
        Flag("above 1 discourages tokens that have appeared", float),
        traits=[GenerationTrait.CHECKPOINT_DEFAULT],
    )
    presence_penalty: float = option(
        0.0, number(), Flag("subtracted from the score of any token already in the reply", float)
    )
    frequency_penalty: float = option(0.0, number(), Flag("the same, for each time it is there", float))
    stop_tokens: Sequence[Stop] = option(
        (),
        flag=Flag(
            "text that ends a reply; repeatable", spelling="--stop", settings={"action": "append", "metavar": "TEXT"}
        ),
    )
    functions: Sequence[Callable[[str], object]] = option((), _check_functions)
    detokenize: bool = option(True, boolean)
    logprobs: int | None = option(
        None,
        integer(0),
        Flag("print each token's metrics among the statistics, as JSON, with this many alternatives", int),
    )
    """How many alternatives to list in each token's score. With None there are no scores, and they cost nothing."""
    schema: Any = option(  # noqa: RUF009, since `option` returns a field
        None,
        flag=Flag("a JSON Schema that each reply must follow", settings={"metavar": "FILE"}, read=read_schema_file),
        traits=[GenerationTrait.TYPED],
    )
    regex: str | Lark | None = option(  # noqa: RUF009
        None,
        flag=Flag("a regular expression that each whole reply must match", settings={"metavar": "PATTERN"}),
        traits=[GenerationTrait.TYPED],
    )
    choices: Sequence[str] = option(
        (),
        flag=Flag("the only possible replies", settings={"nargs": "+", "metavar": "TEXT"}),
        traits=[GenerationTrait.TYPED],
    )
    speculate: bool = option(True, boolean, Flag("never guess tokens ahead", bool, spelling="--no-speculate"))
    draft: str | None = option(None, _check_text)
    """Text that the reply is expected to resemble."""

    # `SearchOptions.parse` checks which of the search options go together, and fills in each method's defaults.
    search: str | None = option(None, flag=Flag(f"{_alternatives(METHODS)}: try several replies, and give one"))
    score: str | None = option(None, flag=Flag(f"what it goes by: {_alternatives(SCORES)}"))
    candidates: int | None = option(
        None,
        integer(1, MAX_CANDIDATES),
        Flag("best_of and smc: how many replies at once", int, describe_default("candidates")),
    )
    finalists: int | None = option(
        None, integer(1), Flag("best_of: draw the reply from this many of the best", int, describe_default("finalists"))
    )
    aggregation: str | None = option(
        None, flag=Flag(f"smc: {_alternatives(AGGREGATIONS)}", default_help=describe_default("aggregation"))
    )
    block_tokens: int | None = option(
        None,
        integer(1),
        Flag("smc and power: tokens from one selection to the next", int, describe_default("block_tokens")),
    )
    mh_steps: int | None = option(
        None, integer(1), Flag("power: proposals for each block", int, describe_default("mh_steps"))
    )

    thinking: bool | None = option(
        None,
        lambda name, value: check_thinking(value),
        Flag("whether a thinking model thinks first", bool, "as its template says, and not for a typed answer"),
    )
    """Whether the model thinks before it answers. None leaves it to the template, and is off for a typed answer."""
    max_thinking_tokens: int | None = option(
        None,
        integer(1),
        Flag("longest thinking, beside the reply", int, f"{THINKING_TOKENS}; a given --max-new-tokens counts both"),
    )
    """A budget for thinking, beside `max_new_tokens`. Without one, thinking counts towards `max_new_tokens`."""

    @cached_property
    def typed(self) -> bool:
        """Whether the reply must follow a schema, a regex or a list of choices."""
        return is_typed(vars(self))

    @property
    def template_thinking(self) -> bool | None:
        """The value to give `Template.with_thinking` for this reply's prompt."""
        if self.thinking is None and self.typed:
            return False
        return self.thinking

    @property
    def penalizes(self) -> bool:
        """Whether a repetition, presence or frequency penalty applies."""
        return bool(self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty)

    @property
    def least_room(self) -> int:
        """The number of tokens that a prompt must leave free in the context."""
        return min(self.max_new_tokens, max(self.min_new_tokens, 1))

    @cached_property
    def plan(self) -> SearchOptions | None:
        """The search that the options ask for, or None for a plain reply."""
        return SearchOptions.parse(vars(self))

    @staticmethod
    def parse(given: Mapping[str, Any], sampling_defaults: Mapping[str, float] | None = None) -> "Options":
        """Checks a caller's options, in which None stands for the default.

        A reply that samples takes the values that it lacks from the checkpoint's `sampling_defaults`.
        """
        for name in given:
            if name not in GENERATION_OPTIONS:
                raise unknown("generation option", name, [*GENERATION_OPTIONS, "kv_cache", "streaming"])
        values = {name: value for name, value in given.items() if value is not None}
        if "choices" in values and (isinstance(values["choices"], str) or not as_list(values["choices"])):
            raise InputError("choices must be a list of at least one answer.")
        for name, declaration in GENERATION_OPTIONS.items():
            if declaration.takes_list:
                values[name] = as_list(values.get(name))
        plan = SearchOptions.parse(values)
        if plan and plan.has_target:
            values.setdefault("top_p", 1.0)
        if values.get("do_sample") and values.get("temperature") != 0 and not plan:
            values = {**(sampling_defaults or {}), **values}
        if "max_new_tokens" not in values:
            values.setdefault("max_thinking_tokens", THINKING_TOKENS)
        return Options(**values)

    def __post_init__(self) -> None:
        """Checks each option, and then that they go together."""
        for name, declaration in GENERATION_OPTIONS.items():
            declaration.checked(getattr(self, name))
        if self.min_new_tokens > self.max_new_tokens:
            raise InputError(f"min_new_tokens is {self.min_new_tokens}, so max_new_tokens must be at least that.")
        for name in ("stop_tokens", "choices"):
            if sum(len(text) for text in getattr(self, name) if isinstance(text, str)) > MAX_BYTES:
                raise InputError(f"{name} may have {MAX_BYTES:,} characters in all. Give fewer or shorter ones.")
        if self.typed:
            self._check_typed()
        if self.plan:
            self._check_search(self.plan)

    def _check_search(self, plan: SearchOptions) -> None:
        if plan.finalists > plan.candidates:
            raise InputError(f"finalists must be at most the {plan.candidates} candidates, not {plan.finalists}.")
        if self.functions or self.choices:
            raise InputError("A search cannot be used with functions or choices. Leave out one or the other.")
        if self.temperature < MIN_SEARCH_TEMPERATURE or self.top_p == 0 or self.top_k == 1 or self.min_p == 1:
            raise InputError(
                "A search needs candidates that differ, and these options are greedy. "
                f"Give a temperature of at least {MIN_SEARCH_TEMPERATURE}, and let top_k, top_p and min_p keep more."
            )
        if plan.has_target and (self.top_p < 1 or self.top_k or self.min_p or self.penalizes):
            raise InputError(
                "Power sampling and weighted smc need the model's whole distribution. "
                "Leave out top_p, top_k, min_p and the penalties."
            )
        if plan.has_target and plan.score == "power_distribution" and self.temperature == 1:
            raise InputError("At a temperature of 1 this search is plain sampling, only slower. Try 0.25.")

    def _check_typed(self) -> None:
        if len(_typed_options_in(vars(self))) > 1:
            raise InputError("Give only one of schema, regex and choices.")
        if self.stop_tokens or self.functions or self.min_new_tokens > 0:
            raise InputError(
                "A typed reply ends when it is complete. Leave out stop_tokens, functions and min_new_tokens."
            )
        if self.schema is not None:
            check_grammar(schema_grammar(self.schema)[0], "schema")
        elif self.regex is not None:
            check_grammar(regex_grammar(self.regex), "regex")
        else:
            self._check_choices()

    def _check_choices(self) -> None:
        if self.logprobs is not None:
            raise InputError("A reply to choices has `probabilities` in place of scores. Leave out logprobs.")
        if not all(isinstance(choice, str) and choice.strip() for choice in self.choices):
            raise InputError("Each of the choices must be some text.")
        if len(set(self.choices)) < len(self.choices) or len(self.choices) > MAX_CHOICES:
            raise InputError(f"The choices must all differ, and number {MAX_CHOICES} at most.")


GENERATION_OPTIONS = declarations(Options)
"""Every generation option, by name."""
TYPED_OPTIONS = names_with(GenerationTrait.TYPED, GENERATION_OPTIONS)
SAMPLING_OPTIONS = names_with(GenerationTrait.CHECKPOINT_DEFAULT, GENERATION_OPTIONS)


def _typed_options_in(values: Mapping[str, Any]) -> list[str]:
    """Returns the names of the typed options that have a value. An empty list of choices is none."""
    given = [name for name in TYPED_OPTIONS if values.get(name) is not None]
    return [name for name in given if not GENERATION_OPTIONS[name].takes_list or as_list(values[name])]


def is_typed(values: Mapping[str, Any]) -> bool:
    """Returns whether generation options with these values make a typed reply."""
    return bool(_typed_options_in(values))
