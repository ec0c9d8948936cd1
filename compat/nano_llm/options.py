"""Picks nano's options out of all that a program passes, which is often `**vars(args)`."""

import logging
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from nano.decoding.options import TYPED_OPTIONS
from nano.model.options import DEVICES, LOAD_OPTIONS, LoadTrait, load_options_with

logger = logging.getLogger("nano.compat")  # below "nano", so that the commands' log level covers it

SAMPLING = ("max_new_tokens", "min_new_tokens", "do_sample", "temperature", "top_p", "repetition_penalty")
"""The generation options for which NanoLLM has flags and plugin parameters."""
GENERATION = (*SAMPLING, "stop_tokens", "functions", "detokenize", "top_k", "min_p", "seed", *TYPED_OPTIONS)
"""The generation options that are passed on. Others, such as `search` and `score`, may be a program's own flags."""
_LOAD = tuple(name for name in LOAD_OPTIONS if name != "vision_api")
"""The load options that are passed on. Programs give `vision_api` values that nano would refuse."""
_NEAREST_QUANTIZATION = {
    **dict.fromkeys(("q4f16_0", "q4f16_2", "q4f16_ft_group", "q4f32_0", "q4f32_1"), "q4f16_1"),
    **dict.fromkeys(("q8f16_1", "q8f16_ft", "q8f16_ft_group"), "q8f16_0"),
}
"""Maps each of MLC's layouts that nano lacks to one with as many bits."""


@lru_cache(maxsize=256)
def _warn_if_misspelt(name: str, known: tuple[str, ...]) -> None:
    """Warns if `name` is very close to a known name. The cache keeps the warning from being repeated."""
    for meant in get_close_matches(name, known, n=1, cutoff=0.9):
        logger.warning("The option %s is ignored. Did you mean %s?", name, meant)


def pick(given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Returns the entries with known names. None stands for the default, as on the command line, and is left out."""
    for name in given.keys() - known:
        _warn_if_misspelt(name, tuple(known))
    return {name: value for name, value in given.items() if name in known and value is not None}


def load_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the load options among `given`, with NanoLLM's values translated to nano's."""
    options = pick(given, _LOAD)
    api = str(options.get("api")).lower()
    method = str(options.get("quantization")).lower()
    if api == "hf":
        options.pop("quantization", None)  # Programs pass MLC's quantization whatever the api is.
    elif method in _NEAREST_QUANTIZATION:
        nearest = _NEAREST_QUANTIZATION[method]
        options["quantization"] = nearest
        logger.warning("nano has no quantization %s, and uses %s, which has as many bits.", method, nearest)
    elif method == "q4f16_ft":
        logger.warning("q4f16_ft is the coarsest rounding, and spoils small models. Leave it out for better answers.")
    if options.get("max_context_len") in (0, -1):
        del options["max_context_len"]
    return options


def program_load_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `load_options(given)`, less those that are more likely a program's own flags than meant for nano."""
    options = load_options(given)
    if options.get("device") not in DEVICES:
        options.pop("device", None)
    if str(options.get("api")).lower() != "openai":
        for name in load_options_with(LoadTrait.REMOTE_ONLY):
            options.pop(name, None)
    return options


def warn_unused(given: Mapping[str, Any], reason: str) -> None:
    """Warns that the entries which have a value have no effect."""
    names = [name for name, value in given.items() if value]
    if names:
        logger.warning("No effect: %s. %s", ", ".join(names), reason)
