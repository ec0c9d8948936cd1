"""Asks for the answer in words that ends a turn. No reply in its prompt is a call, since the model would copy it."""

from collections.abc import Sequence

from nano.backends.response import StreamingResponse
from nano.chat.asker import Asker
from nano.chat.tools.calling.examples import REPORTS, REPORTS_AFTER_FAILURE
from nano.chat.tools.calling.signatures import call_text
from nano.chat.tools.calling.turns import Turn, last_turn, split_turns
from nano.decoding.options import Options
from nano.prompt.calls import ToolCall
from nano.prompt.rendering import Part
from nano.prompt.templates import Tools


def is_error(result: str) -> bool:
    return result.startswith("Error: ")


def _outcome(call: ToolCall, result: str) -> str:
    name = "a call" if call.problem else call_text(call)
    if is_error(result):
        return f"Failed: {name}. {result}"
    return f"Done: {name}" if result == "null" else f"Done: {name}, which returned: {result}"


def outcomes(answered: Sequence[tuple[ToolCall, str]]) -> str:
    """Returns a line for each call, which says whether it was done."""
    return "\n".join(_outcome(call, result) for call, result in answered)


def in_words(parts: Sequence[Part], specs: Tools = (), examples: Sequence[Part] = ()) -> list[Part]:
    """Returns the conversation with each turn's calls and results as a note after the user's message."""
    if not any(part.role == "tool" for part in parts):
        return list(parts)
    system, turns = split_turns(parts, specs)
    rewritten = [*system, *examples]
    for turn in turns:
        note = [Part("user", f"\n{outcomes(turn.answered)}")] if turn.answered else []
        rewritten += [*turn.asked, *note, *turn.answer]
    return rewritten


def _examples(turn: Turn) -> list[Part]:
    has_failed = any(is_error(result) for _, result in turn.answered)
    reports = REPORTS_AFTER_FAILURE if has_failed else REPORTS
    return [Part(role, text) for pair in reports for role, text in zip(("user", "assistant"), pair, strict=True)]


def ask_for_words(asker: Asker, parts: Sequence[Part], options: Options, specs: Tools = ()) -> StreamingResponse:
    """Starts the answer. After calls the prompt has examples if they fit, or a small model denies having tools."""
    if parts[-1].role == "tool":
        examples = _examples(last_turn(parts, specs))
        prompt = asker.render(in_words(parts, specs, examples), options)
        context = asker.model.backend.context
        if len(prompt) + min(options.max_new_tokens, context // 4) <= context:
            return asker.start(prompt, options)
    return asker.ask(in_words(parts, specs), options)
