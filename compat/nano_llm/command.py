"""The helpers that NanoLLM's commands share. Each command is a module with `add_arguments` and `run`, as in nano."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from nano.cli import flags, run_alone
from nano.cli.prompts import expand_questions
from nano.errors import InputError
from nano_llm.chat.history import ChatHistory
from nano_llm.model import NanoLLM
from nano_llm.options import load_options, warn_unused
from nano_llm.utils.args import GROUPS, expand_arguments


def main(module_name: str) -> NoReturn:
    """Runs an imported module as a command, and exits with its status."""
    module = sys.modules[module_name]
    assert module.__spec__
    sys.exit(run_alone(module, f"python -m {module.__spec__.name.removesuffix('.__main__')}"))


def accept_unused(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Makes the parser accept flags that nano's own command refuses, and that NanoLLM's accepted and ignored.

    Their values are stored under their spellings, hyphens and all, which is how `for_nano` finds them.
    """
    for group in (parser, *parser._action_groups):
        group.conflict_handler = "resolve"
    for name in (*names, "--save-mermaid"):
        parser.add_argument(name, dest=name, help=argparse.SUPPRESS)
    parser.add_argument("--vision-api", **GROUPS["model"]["--vision-api"])


def for_nano(args: argparse.Namespace) -> argparse.Namespace:
    """Returns the arguments as nano's own command takes them, and warns of those that have no effect."""
    warn_unused({name: value for name, value in vars(args).items() if name.startswith("--")}, "Not for this command.")
    given = flags.load_options(args)
    translated = dict.fromkeys(given) | load_options(given)  # An option that the translation drops becomes None.
    return argparse.Namespace(**(vars(args) | translated))


def questions(given: Any, *defaults: str) -> list[str]:
    """Returns the questions in a prompt or a list of prompts, or `defaults` if there is none."""
    if isinstance(given, str):
        return expand_questions([given])
    return expand_questions(given or list(defaults))


def check_vision(model: NanoLLM) -> None:
    if not model.has_vision:
        raise InputError(f"{model.config.name} cannot see pictures. Try {flags.VISION_MODEL}.")


def vision_chat(args: argparse.Namespace) -> ChatHistory:
    """Loads the vision model that the arguments name, and returns an empty chat with it."""
    expand_arguments(args)
    options: dict[str, Any] = vars(args) | {"model": args.model or flags.VISION_MODEL}
    model = NanoLLM.from_pretrained(**options)
    check_vision(model)
    return ChatHistory(model, args.chat_template, args.system_prompt, wrap_tokens=args.wrap_tokens)
