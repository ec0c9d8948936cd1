"""The flags that commands share, and what they turn into."""

import argparse
from collections.abc import Iterable
from typing import Any

from nano.backends.remote.endpoint import KEY_VARIABLE, RETRIES, TIMEOUT
from nano.builder import recipe
from nano.cache.eviction import H2O_LAMBDA, POLICIES
from nano.decoding.options import THINKING_TOKENS, Options
from nano.decoding.sampling_defaults import SAMPLING_OPTIONS
from nano.decoding.schemas import read_schema_file
from nano.device.targets import KV_DTYPES
from nano.errors import InputError
from nano.media.tiling import DETAILS, SCALINGS
from nano.model import NanoLLM
from nano.model.defaults import TEXT_MODEL as TEXT_MODEL
from nano.model.defaults import VISION_MODEL as VISION_MODEL
from nano.model.options import APIS, DEVICES

_LOAD_FLAGS: dict[str, tuple[type, str]] = {
    "api": (str, f"the engine: {', '.join(APIS)} (default: mlc, the compiled one, unless the model needs another)"),
    "api_token": (str, "Hugging Face token for gated models (default: $HF_TOKEN), or the key for --base-url"),
    "base_url": (str, f"the OpenAI API of a server that runs the model; its key may be in ${KEY_VARIABLE}"),
    "request_timeout": (float, f"with --base-url: seconds of silence to put up with (default: {TIMEOUT:g})"),
    "max_retries": (int, f"with --base-url: further tries of a request that finds no service (default: {RETRIES})"),
    **{name: (str, text) for name, text in recipe.OPTIONS.items()},
    "max_context_len": (int, "tokens of context (default: 4096, or less if the model or the memory allows no more)"),
    "memory_limit": (str, "the most for the whole process, such as 2GB (default: what is available)"),
    "device": (str, f"{', '.join(DEVICES)} (default: auto, which says what it chose and why)"),
    "threads": (int, "CPU threads (default: one for each core)"),
    "image_detail": (str, f"{' or '.join(DETAILS)}: one tile for a picture, or up to 17 (default: low)"),
    "image_size": (int, "pixels along a tile, such as 384: quicker, and coarser (default: the model's own)"),
    "vision_scaling": (str, f"{' or '.join(SCALINGS)} a picture to make it square (default: resize)"),
    "kv_dtype": (str, f"{' or '.join(KV_DTYPES)}, which about halves the KV cache (default: float16)"),
    "eviction": (str, f"{' or '.join(POLICIES)}: go on past the context, by dropping old tokens from the cache"),
    "raw_window": (int, "with h2o: how many of the latest tokens always stay (default: half the context)"),
    "h2o_lambda": (float, f"with h2o: how fast old attention fades, for each token (default: {H2O_LAMBDA})"),
    "offload": (bool, "read the layers that do not fit in memory from disk, at every step"),
    "draft_model": (str, "a smaller model with the same tokenizer, which guesses tokens ahead"),
    "vision_api": (str, argparse.SUPPRESS),
}
_GENERATION_FLAGS: dict[str, tuple[type, str]] = {
    "max_new_tokens": (int, "longest reply"),
    "min_new_tokens": (int, "shortest reply"),
    "temperature": (float, "with --do-sample: higher is more random"),
    "top_p": (float, "with --do-sample: draw from the likeliest tokens that add up to this"),
    "top_k": (int, "with --do-sample: draw from this many tokens, or 0 for all"),
    "min_p": (float, "with --do-sample: skip tokens under this share of the likeliest's probability"),
    "seed": (int, "with --do-sample: makes the draws repeatable"),
    "repetition_penalty": (float, "above 1 discourages tokens that have appeared"),
    "presence_penalty": (float, "subtracted from the score of any token already in the reply"),
    "frequency_penalty": (float, "the same, for each time it is there"),
}
_SEARCH_FLAGS: dict[str, tuple[type, str]] = {
    "search": (str, "best_of, smc or power: try several replies, and give one"),
    "score": (str, "what it goes by: logprobs, power_distribution, entropy or likelihood_confidence"),
    "candidates": (int, "best_of and smc: how many replies at once (default: 8)"),
    "finalists": (int, "best_of: draw the reply from this many of the best (default: 1)"),
    "aggregation": (str, "smc: weighted, last, minimum, product or model_aggregate (default: weighted)"),
    "block_tokens": (int, "smc and power: tokens from one selection to the next (default: 5 and 192)"),
    "mh_steps": (int, "power: proposals for each block (default: 8)"),
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Unsupported(argparse.Action):
    """One of NanoLLM's flags that nano has nothing behind. It gets a reason, which `const` holds."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        raise InputError(f"{option_string} is not supported: {self.const}.")


def add_model_flags(parser: argparse.ArgumentParser, default: str = TEXT_MODEL) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help=f"Hugging Face id, checkpoint folder, bundle or GGUF file (default: {default})")
    add_load_flags(group, _LOAD_FLAGS)


def add_load_flags(group: Any, names: Iterable[str]) -> None:
    for name in names:
        _add_flag(group, name, *_LOAD_FLAGS[name])


def _add_flag(group: Any, name: str, kind: type, text: str) -> None:
    if kind is bool:
        group.add_argument(_flag(name), action="store_const", const=True, help=text)
        return
    metavar = "N" if kind is not str else name.rpartition("_")[2].upper()
    group.add_argument(_flag(name), type=kind, help=text, metavar=metavar)


def _add_thinking_flags(group: Any) -> None:
    text = "whether a thinking model thinks first (default: as its template says, and not for a typed answer)"
    group.add_argument("--thinking", action=argparse.BooleanOptionalAction, help=text)
    text = f"longest thinking, beside the reply (default: {THINKING_TOKENS}; a given --max-new-tokens counts both)"
    group.add_argument("--max-thinking-tokens", type=int, metavar="N", help=text)


def add_generation_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("generation")
    group.add_argument(
        "--prompt", action="extend", nargs="+", help="text, a .txt or .json file, or a picture; repeatable"
    )
    group.add_argument("--do-sample", action="store_true", help="draw tokens at random, not the likeliest each time")
    for name, (kind, text) in _GENERATION_FLAGS.items():
        default = "when sampling the checkpoint's, or " * (name in SAMPLING_OPTIONS) + str(getattr(Options, name))
        group.add_argument(_flag(name), type=kind, metavar="N", help=f"{text} (default: {default})")
    _add_thinking_flags(group)
    group.add_argument("--stop", action="append", metavar="TEXT", help="text that ends a reply; repeatable")
    group.add_argument("--schema", metavar="FILE", help="a JSON Schema that each reply must follow")
    group.add_argument("--regex", metavar="PATTERN", help="a regular expression that each whole reply must match")
    group.add_argument("--choices", nargs="+", metavar="TEXT", help="the only possible replies")
    text = "print each token's metrics among the statistics, as JSON, with this many alternatives"
    group.add_argument("--logprobs", type=int, metavar="N", help=text)
    group.add_argument("--no-speculate", dest="speculate", action="store_false", help="never guess tokens ahead")
    group = parser.add_argument_group("search")
    for name, (kind, text) in _SEARCH_FLAGS.items():
        _add_flag(group, name, kind, text)


def add_printing_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("printing")
    group.add_argument("--disable-streaming", "--no-streaming", action="store_true", help="print each reply whole")
    group.add_argument("--disable-stats", action="store_true", help="print no statistics")
    reason = "this command runs no graph"
    group.add_argument("--save-mermaid", action=Unsupported, const=reason, help=argparse.SUPPRESS)


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    return {option: getattr(args, option) for option in _LOAD_FLAGS}


def load_model(args: argparse.Namespace, default: str = TEXT_MODEL) -> NanoLLM:
    name = default if args.model is None else args.model
    return NanoLLM.from_pretrained(name, **load_options(args))


def generation_options(args: argparse.Namespace) -> dict[str, Any]:
    """Checked now, so that a mistake shows before the model loads."""
    names = (*_GENERATION_FLAGS, *_SEARCH_FLAGS, "do_sample", "regex", "choices", "speculate", "logprobs")
    options = {name: getattr(args, name) for name in names}
    options["stop_tokens"] = args.stop
    options |= {"thinking": args.thinking, "max_thinking_tokens": args.max_thinking_tokens}
    if args.schema is not None:
        options["schema"] = read_schema_file(args.schema)
    Options.parse(options)
    return options


def is_typed(args: argparse.Namespace) -> bool:
    return (args.schema, args.regex, args.choices) != (None, None, None)
