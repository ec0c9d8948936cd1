"""The options of one reply, checked before any work is done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from nano.arguments import as_list, check_integer, check_number
from nano.decoding.grammar import Lark, check_grammar, regex_grammar, schema_grammar
from nano.decoding.search.plan import COUNTS, MAX_CANDIDATES, Plan
from nano.errors import InputError, unknown

MAX_CHOICES = 1000
THINKING_TOKENS = 1024
"""The thinking budget of a reply whose caller has set no limit."""
MIN_SEARCH_TEMPERATURE = 0.001
Stop = str | int | Sequence[int]


def check_thinking(thinking: Any) -> bool | None:
    """Returns the value of a `thinking` option, or refuses it."""
    if not isinstance(thinking, bool | None):
        raise InputError(f"thinking must be True, False or None, not {thinking!r}.")
    return thinking


@dataclass(frozen=True)
class Options:
    max_new_tokens: int = 128
    min_new_tokens: int = -1
    do_sample: bool = False
    temperature: float = 0.7
    top_p: float = 0.95
    top_k: int = 0
    min_p: float = 0.0
    seed: int | None = None
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    stop_tokens: Sequence[Stop] = ()
    functions: Sequence[Callable[[str], object]] = ()
    detokenize: bool = True
    logprobs: int | None = None
    """How many alternatives to list in each token's score. With None there are no scores, and they cost nothing."""
    schema: Any = None
    regex: str | Lark | None = None
    choices: Sequence[str] = ()
    speculate: bool = True
    draft: str | None = None
    """Text that the reply is expected to resemble."""
    search: str | None = None
    score: str | None = None
    candidates: int | None = None
    finalists: int | None = None
    aggregation: str | None = None
    block_tokens: int | None = None
    mh_steps: int | None = None
    thinking: bool | None = None
    """Whether the model thinks before it answers. None leaves it to the template, and is off for a typed answer."""
    max_thinking_tokens: int | None = None
    """A budget for thinking, beside `max_new_tokens`. Without one, thinking counts towards `max_new_tokens`."""

    @property
    def typed(self) -> bool:
        return self.schema is not None or self.regex is not None or bool(self.choices)

    @property
    def template_thinking(self) -> bool | None:
        """The value to give `Template.with_thinking` for this reply's prompt."""
        return False if self.thinking is None and self.typed else self.thinking

    @property
    def penalizes(self) -> bool:
        return bool(self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty)

    @property
    def least_room(self) -> int:
        """The tokens that a prompt must leave free in the context."""
        return min(self.max_new_tokens, max(self.min_new_tokens, 1))

    @cached_property
    def plan(self) -> Plan | None:
        return Plan.parse(vars(self))

    @staticmethod
    def parse(given: Mapping[str, Any], sampling_defaults: Mapping[str, float] | None = None) -> "Options":
        """Checks a caller's options, in which None stands for the default.

        A reply that samples takes the values that it lacks from the checkpoint's `sampling_defaults`.
        """
        known = [field.name for field in fields(Options)]
        for name in given:
            if name not in known:
                raise unknown("generation option", name, [*known, "kv_cache", "streaming"])
        values = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("choices"), str) or ("choices" in values and not as_list(values["choices"])):
            raise InputError("choices must be a list of at least one answer.")
        for name in ("stop_tokens", "functions", "choices"):
            values[name] = as_list(values.get(name))
        if (plan := Plan.parse(values)) and plan.has_target:
            values.setdefault("top_p", 1.0)
        if values.get("do_sample") and values.get("temperature") != 0 and not plan:
            values = {**(sampling_defaults or {}), **values}
        if "max_new_tokens" not in values:
            values.setdefault("max_thinking_tokens", THINKING_TOKENS)
        return Options(**values)

    def __post_init__(self) -> None:
        check_integer("max_new_tokens", self.max_new_tokens, 0)
        check_integer("min_new_tokens", self.min_new_tokens, -1)
        check_integer("top_k", self.top_k, 0)
        if self.seed is not None:
            check_integer("seed", self.seed, 0)
        if self.logprobs is not None:
            check_integer("logprobs", self.logprobs, 0)
        if self.max_thinking_tokens is not None:
            check_integer("max_thinking_tokens", self.max_thinking_tokens, 1)
        check_thinking(self.thinking)
        if self.min_new_tokens > self.max_new_tokens:
            raise InputError(f"min_new_tokens is {self.min_new_tokens}, so max_new_tokens must be at least that.")
        check_number("temperature", self.temperature, "number of at least 0", lambda x: x >= 0)
        check_number("top_p", self.top_p, "number from 0 to 1", lambda x: 0 <= x <= 1)
        check_number("min_p", self.min_p, "number from 0 to 1", lambda x: 0 <= x <= 1)
        check_number("repetition_penalty", self.repetition_penalty, "number above 0", lambda x: x > 0)
        check_number("presence_penalty", self.presence_penalty, "number", lambda x: True)
        check_number("frequency_penalty", self.frequency_penalty, "number", lambda x: True)
        for name in ("do_sample", "detokenize", "speculate"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.draft, str | None):
            raise InputError(f"draft must be text, not {type(self.draft).__name__}.")
        if not all(map(callable, self.functions)):
            raise InputError("functions must be a list of callables that take the reply so far.")
        if self.typed:
            self._check_typed()
        if self.plan:
            self._check_search(self.plan)

    def _check_search(self, plan: Plan) -> None:
        for name in COUNTS:
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if plan.candidates > MAX_CANDIDATES:
            raise InputError(f"candidates must be at most {MAX_CANDIDATES}, not {plan.candidates}.")
        if plan.finalists > plan.candidates:
            raise InputError(f"finalists must be at most the {plan.candidates} candidates, not {plan.finalists}.")
        if self.functions or self.choices:
            raise InputError("A search cannot be used with functions or choices. Leave out one or the other.")
        if self.temperature < MIN_SEARCH_TEMPERATURE or not self.top_p or self.top_k == 1 or self.min_p == 1:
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
        if (self.schema is not None) + (self.regex is not None) + bool(self.choices) > 1:
            raise InputError("Give only one of schema, regex and choices.")
        if self.stop_tokens or self.functions or self.min_new_tokens > 0:
            raise InputError(
                "A typed reply ends when it is complete. Leave out stop_tokens, functions and min_new_tokens."
            )
        if self.schema is not None:
            check_grammar(schema_grammar(self.schema)[0], "schema")
        elif self.regex is not None:
            check_grammar(regex_grammar(self.regex), "regex")
        elif self.logprobs is not None:
            raise InputError("A reply to choices has `probabilities` in place of scores. Leave out logprobs.")
        elif not all(isinstance(choice, str) and choice.strip() for choice in self.choices):
            raise InputError("Each of the choices must be some text.")
        elif len(set(self.choices)) < len(self.choices) or len(self.choices) > MAX_CHOICES:
            raise InputError(f"The choices must all differ, and number {MAX_CHOICES} at most.")
