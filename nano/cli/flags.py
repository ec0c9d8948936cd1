"""The flags that commands share. Those for loading and generation are made from the options' declarations."""

import argparse
from collections.abc import Iterable
from typing import Any

from nano.decoding.options import GENERATION_OPTIONS, SAMPLING_OPTIONS, Options
from nano.decoding.options import is_typed as options_are_typed
from nano.decoding.search.plan import SEARCH_OPTIONS
from nano.errors import InputError
from nano.model import NanoLLM
from nano.model.defaults import TEXT_MODEL as TEXT_MODEL
from nano.model.defaults import VISION_MODEL as VISION_MODEL
from nano.model.options import LOAD_OPTIONS
from nano.option_fields import Declaration, Flag


class Unsupported(argparse.Action):
    """Refuses one of NanoLLM's flags that nano does not support. `const` holds the reason."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        raise InputError(f"{option_string} is not supported: {self.const}.")


def flag_name(option_name: str) -> str:
    return "--" + option_name.replace("_", "-")


def _help(option: Declaration, flag: Flag) -> str:
    """Returns a flag's help, with its default if it has one to show."""
    if flag.help is None:
        return argparse.SUPPRESS
    if flag.default_help is not None:
        default = flag.default_help.format(option.default)
    elif option.default is None or option.takes_list or flag.type is bool:
        return flag.help
    else:
        default = str(option.default)
    if option.name in SAMPLING_OPTIONS:
        default = f"when sampling the checkpoint's, or {default}"
    return f"{flag.help} (default: {default})"


def _add_flag(group: Any, option: Declaration) -> None:
    """Adds an option's flag, if it has one. Its value is stored under the option's name."""
    flag = option.flag
    if flag is None:
        return
    settings: dict[str, Any]
    if flag.type is bool and option.default is None:
        settings = {"action": argparse.BooleanOptionalAction}
    elif flag.type is bool:
        settings = {"action": "store_const", "const": not option.default}
    elif flag.type is str:
        settings = {"metavar": option.name.rpartition("_")[2].upper()}
    else:
        settings = {"type": flag.type, "metavar": "N"}
    settings.update(flag.settings)
    group.add_argument(flag.spelling or flag_name(option.name), dest=option.name, help=_help(option, flag), **settings)


def _read_flags(args: argparse.Namespace, options: Iterable[Declaration]) -> dict[str, Any]:
    """Returns the value of each option that has a flag. It is None where the flag was left out."""
    values = {}
    for option in options:
        if option.flag is None:
            continue
        value = getattr(args, option.name)
        if value is not None and option.flag.read:
            value = option.flag.read(value)
        values[option.name] = value
    return values


def add_model_flags(parser: argparse.ArgumentParser, default: str = TEXT_MODEL) -> None:
    """Adds --model and every load option. `default` is only for the help."""
    group = parser.add_argument_group("model")
    group.add_argument("--model", help=f"Hugging Face id, checkpoint folder, bundle or GGUF file (default: {default})")
    add_load_flags(group, LOAD_OPTIONS)


def add_load_flags(group: Any, names: Iterable[str]) -> None:
    for name in names:
        _add_flag(group, LOAD_OPTIONS[name])


def add_generation_flags(parser: argparse.ArgumentParser) -> None:
    """Adds --prompt and the generation options, with those of a search in a group of their own."""
    generation = parser.add_argument_group("generation")
    search = parser.add_argument_group("search")
    generation.add_argument(
        "--prompt", action="extend", nargs="+", help="text, a .txt or .json file, or a picture; repeatable"
    )
    for name, option in GENERATION_OPTIONS.items():
        _add_flag(search if name in SEARCH_OPTIONS else generation, option)


def add_printing_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("printing")
    group.add_argument("--disable-streaming", "--no-streaming", action="store_true", help="print each reply whole")
    group.add_argument("--disable-stats", action="store_true", help="print no statistics")
    group.add_argument("--save-mermaid", action=Unsupported, const="this command runs no graph", help=argparse.SUPPRESS)


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the keyword arguments for `from_pretrained`."""
    return _read_flags(args, LOAD_OPTIONS.values())


def load_model(args: argparse.Namespace, default: str = TEXT_MODEL) -> NanoLLM:
    name = default if args.model is None else args.model
    return NanoLLM.from_pretrained(name, **load_options(args))


def generation_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the keyword arguments for `generate`. It checks them, so that a mistake shows before the model loads."""
    options = _read_flags(args, GENERATION_OPTIONS.values())
    Options.parse(options)
    return options


def is_typed(args: argparse.Namespace) -> bool:
    """Returns whether the flags ask for typed replies."""
    return options_are_typed(vars(args))
