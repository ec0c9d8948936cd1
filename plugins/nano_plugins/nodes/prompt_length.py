"""Refuses a prompt that would leave a model no room to answer, before it replaces one that works."""

from collections.abc import Sequence

import numpy as np

from nano import NanoLLM
from nano.errors import ContextError
from nano.media.pictures import Picture
from nano.prompt.long_text import TextTooLong
from nano.prompt.rendering import Part
from nano.prompt.templates import Template

_SHORTEST_ANSWER = 16
_SMALL_PICTURE = (64, 64, 3)
"""What a frame is taken to be until one has been seen, so that no prompt that would fit is refused."""


def _length(model: NanoLLM, template: Template, parts: list[Part]) -> int | None:
    """Returns the least number of tokens that the parts take, or None if they are far too many to count."""
    texts = [part.content for part in parts if isinstance(part.content, str)]
    try:
        model.backend.check_size(texts)
        if not model.backend.counts_tokens:  # Only a remote server knows its tokens, but a word is at least one.
            return sum(len(text.split()) for text in texts)
        return len(model.backend.render(parts, template, add_generation_prompt=True))
    except TextTooLong:
        return None


def check_prompts_fit(
    model: NanoLLM,
    template: Template,
    prompts: Sequence[str],
    system_prompt: str | None,
    picture_shapes: Sequence[tuple[int, ...]],
) -> None:
    """Raises ContextError if a prompt, after pictures of these shapes, leaves no room for a short answer."""
    if model.backend.evicts:
        return
    system = template.system_prompt if system_prompt is None else system_prompt
    before = [Part("system", system)] if system else []
    before += [Part("user", Picture(np.zeros(shape, np.uint8))) for shape in picture_shapes or [_SMALL_PICTURE]]
    context = model.backend.context
    for number, prompt in enumerate(prompts, 1):
        length = _length(model, template, [*before, Part("user", prompt)])
        if length is None or length + _SHORTEST_ANSWER > context:
            which = "The prompt" if len(prompts) == 1 else f"Prompt {number}"
            size = "far too many" if length is None else f"at least {length:,}"
            raise ContextError(
                f"{which} is too long. With the picture and any system prompt it takes {size} tokens, which leaves "
                f"no room for an answer in the model's context of {context:,}. "
                "Shorten it, or raise max_context_len (--max-context-len)."
            )
