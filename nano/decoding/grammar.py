"""Constrains a reply to a JSON Schema or a regular expression, through llguidance's masks over tokens."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from nano.arrays import Array, ceil_div
from nano.decoding.schemas.meaning import warn_of_meaning
from nano.decoding.schemas.narrowing import narrowed, without_unique_items
from nano.decoding.schemas.repeats import RepeatGuard, TokenIndex, can_repeat, check_spellings
from nano.decoding.schemas.source import as_json_schema
from nano.device.shares import borrow_memory
from nano.errors import InputError, ModelError
from nano.json_schema import Schema
from nano.prompt.vocabulary import Vocabulary

MAX_BYTES = 1_000_000
_SMALL_GRAMMAR = 50_000
_WORKING_BYTES_PER_BYTE = 400
"""What llguidance takes to compile a grammar that is all literal text or character classes."""

# One line, spaced as models have mostly seen JSON. Free whitespace would let a reply run on without saying anything.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Without \u escapes a string has only one spelling, so a repeat can be told from its first bytes.
_ONE_SPELLING = {"json_allowed_escapes": 'nrbtf\\"'}


@dataclass(frozen=True)
class Lark:
    """A grammar in llguidance's Lark syntax, accepted wherever a regex is. The reply's data is its text."""

    rules: str
    """The grammar's rules, which must define `reply` and must not define `start`."""


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        raise InputError("The reply is nested too deeply, or has too long a number. Bound the schema.") from None


class _CompiledSchema(NamedTuple):
    rule: str
    guarded: Schema | None
    """The schema for a `RepeatGuard`, if it needs one."""


@lru_cache(maxsize=16)
def _compile_text(text: str) -> _CompiledSchema:
    original = json.loads(text)
    warn_of_meaning(original)
    schema = narrowed(original)
    guarded = can_repeat(schema)
    if guarded:
        check_spellings(schema)
    style = _JSON_STYLE | _ONE_SPELLING if guarded else _JSON_STYLE
    rule = "%json " + json.dumps(without_unique_items(schema) | {"x-guidance": style})
    return _CompiledSchema(rule, schema if guarded else None)


def _compile(schema: Any) -> _CompiledSchema:
    """Compiles a schema once, although a camera asks with it for every frame."""
    text = json.dumps(as_json_schema(schema))
    if len(text) > MAX_BYTES:
        raise InputError(f"The schema is over {MAX_BYTES // 10**6} MB.")
    return _compile_text(text)


def _reader(schema: Any) -> Callable[[str], Any]:
    return getattr(schema, "model_validate_json", _read_json)


def schema_grammar(schema: Any) -> tuple[str, Callable[[str], Any]]:
    """Returns a JSON Schema or a pydantic model as a grammar, and the function that reads a reply to it."""
    return _compile(schema).rule, _reader(schema)


def json_rule(schema: Any) -> str:
    """Returns the `%json` expression for a schema, for use in the rules of a `Lark`.

    A grammar alone cannot enforce `uniqueItems`, so the caller must check that in the reply.
    """
    return _compile(schema).rule


def without_anchors(regex: str) -> str:
    """Removes a leading ^ and a trailing $, since the whole reply must match anyway."""
    return re.sub(r"(?<!\\)((?:\\\\)*)\$\Z", r"\1", regex.removeprefix("^"))


def regex_grammar(regex: Any) -> str:
    """Returns what follows `start:` in the grammar for a regex or a `Lark`."""
    if isinstance(regex, Lark):
        return f"reply\n{regex.rules}"
    if not isinstance(regex, str) or not regex:
        raise InputError(f"regex must be some text, not {regex!r}.")
    if len(regex) > MAX_BYTES:
        raise InputError(f"The regex is over {MAX_BYTES // 10**6} MB.")
    escapes = {"/": r"\/", "\n": r"\n", "\r": r"\r"}
    return "/" + re.sub(r"\\.|[/\n\r]", lambda match: escapes.get(match[0], match[0]), without_anchors(regex)) + "/"


def _readable_error(message: str) -> str:
    """Returns llguidance's message without positions and excerpts, which refer to our wrapper of the user's grammar."""
    message = message.partition("<state>")[0]
    lines = [line.strip() for line in re.sub(r"at \d+\(\d+\): ", "", message).splitlines()]
    return " ".join(line for line in lines if line and not re.match(r"\d* ?\||\^", line))[:300]


def _memory_for(rule: str, kind: str) -> AbstractContextManager[None]:
    if len(rule) <= _SMALL_GRAMMAR:
        return nullcontext()
    return borrow_memory(f"Compiling a {kind} of {len(rule):,} characters", len(rule) * _WORKING_BYTES_PER_BYTE)


def check_grammar(rule: str, kind: str) -> None:
    """Raises InputError if llguidance refuses the rule. It needs no model, so a mistake shows before one loads."""
    from llguidance import LLMatcher

    if len(rule) > MAX_BYTES:
        raise InputError(f"The {kind} is over {MAX_BYTES // 10**6} MB.")
    with _memory_for(rule, kind):
        try:
            problem = LLMatcher.validate_grammar(f"start: {rule}")
        except BaseException as cause:
            if type(cause).__name__ != "PanicException":  # Rust's panic has no class that can be imported.
                raise
            problem = "it is malformed"  # llguidance panics when it shortens an error that quotes text beyond ASCII.
    if problem:
        raise InputError(f"The {kind} cannot be used: {_readable_error(problem)}")


def matches(regex: str | Lark, text: str) -> bool:
    """Returns whether the whole text matches, in llguidance's regex syntax, which is not quite Python's."""
    from llguidance import LLMatcher, LLTokenizer

    matcher = LLMatcher(LLTokenizer("byte"), f"start: {regex_grammar(regex)}", log_level=0)
    return bool(matcher.consume_tokens(list(text.encode())) and matcher.is_accepting())


class Constraint:
    """Tracks one reply's position in a grammar, and says which tokens may come next."""

    def __init__(
        self,
        matcher: Any,
        vocabulary: Any,
        vocab_size: int,
        parse: Callable[[str], Any],
        lead: str,
        guard: RepeatGuard | None,
    ) -> None:
        self._matcher = matcher
        self._vocabulary = vocabulary
        self._parse = parse
        self._lead = lead
        self._vocab_size = vocab_size
        self._guard = guard
        self._tokens: list[int] = []

    def _check(self) -> None:
        if self._matcher.is_error():
            raise InputError(
                f"The reply cannot be kept to its schema or regex: {_readable_error(self._matcher.get_error())}"
            )

    def after(self, tokens: Sequence[int]) -> "Constraint":
        """Returns a copy that has accepted these tokens, which must not complete the reply."""
        guard = self._guard.copy() if self._guard else None
        copy = Constraint(self._matcher.deep_copy(), self._vocabulary, self._vocab_size, self._parse, self._lead, guard)
        copy._tokens = [*self._tokens, *tokens]
        copy._matcher.consume_tokens(list(tokens))
        copy._check()
        if guard:
            for token in tokens:
                guard.accept(token)
        return copy

    def mask(self) -> Array:
        """Returns a bit for each of the model's tokens. The tokenizer may have more, as Gemma 3 1B's does."""
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint32, ceil_div(self._vocab_size, 32))
        self._check()
        last_word_bits = self._vocab_size % 32
        if last_word_bits:
            mask = mask.copy()
            mask[-1] &= (1 << last_word_bits) - 1
        return self._guard.restrict(mask) if self._guard else mask

    def accept(self, token: int) -> bool:
        """Advances by one token, and returns whether the reply is complete."""
        if token in self._vocabulary.eos_tokens and self._matcher.is_accepting():
            return True
        self._tokens.append(token)
        self._matcher.consume_token(token)
        self._check()
        if self._guard:
            self._guard.accept(token)
        return bool(self._matcher.is_stopped())

    def data(self) -> Any:
        """Parses the finished reply."""
        return self._parse(self._vocabulary.decode_bytes(self._tokens).decode().removeprefix(self._lead))


class ConstraintFactory:
    """Makes constraints for one model's vocabulary."""

    def __init__(self, tokenizer: Vocabulary, vocab_size: int, end_tokens: list[int]) -> None:
        self._tokenizer = tokenizer
        self._vocab_size = vocab_size
        self._end_tokens = end_tokens

    @cached_property
    def _vocabulary(self) -> Any:
        """llguidance's copy of the tokenizer, which is built on first use to save its memory."""
        if not self._end_tokens:
            raise ModelError("A schema or regex needs a model with an end token, and this one names none.")
        try:
            return self._tokenizer.for_grammars(self._vocab_size, self._end_tokens)
        except ValueError as cause:
            raise ModelError(f"A schema or regex cannot be used with this model's tokenizer: {cause}") from None

    @cached_property
    def _token_index(self) -> TokenIndex:
        return TokenIndex(self._vocabulary, self._vocab_size)

    def constrain(self, schema: Any, regex: str | Lark | None, lead: str) -> Constraint:
        """Returns a constraint to the regex, or else to the schema. `lead` is what the template puts before a reply."""
        from llguidance import LLMatcher

        if regex is None:
            rule, guarded = _compile(schema)
            parse = _reader(schema)
        else:
            rule = regex_grammar(regex)
            guarded = None
            parse = str
        grammar = f"start: {json.dumps(lead) if lead else ''} {rule}"
        if self._tokenizer.control_pattern.search(rule.replace("\\", "")):
            # llguidance tokenizes text that the grammar dictates, and would turn this into a control token.
            grammar = '%llguidance {"no_forcing": true}\n' + grammar
        with _memory_for(rule, "schema" if regex is None else "regex"):
            matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
            guard = RepeatGuard(guarded, grammar, self._token_index) if guarded else None
            if len(rule) > _SMALL_GRAMMAR:
                matcher.compute_bitmask()  # llguidance leaves most of the compiling to the first mask.
        return Constraint(matcher, self._vocabulary, self._vocab_size, parse, lead, guard)
