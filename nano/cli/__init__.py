"""The `nano-edge` command.

A subcommand is a module in the entry point group `nano.commands`, with `add_arguments(parser)` and `run(args)`.
"""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from types import ModuleType
from typing import NoReturn

from nano import __version__
from nano.cli.logs import LEVELS, print_error, set_up_logs
from nano.errors import InputError, NanoError, unknown
from nano.safe_text import keep_secret

_SECRET_VARIABLES = ("NANO_TOKEN", "NANO_API_KEY", "HF_TOKEN", "HUGGINGFACE_TOKEN")
_SECRET_FLAGS = ("token", "api_token")


class _Parser(argparse.ArgumentParser):
    """Raises an InputError where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """Parses the arguments. The error for an unknown flag suggests the one that was probably meant."""
        args, extra = self.parse_known_args(argv)
        if extra and extra[0].startswith("--"):
            flags = [flag for action in self._actions for flag in action.option_strings]
            raise unknown("option", extra[0].partition("=")[0], flags)
        if extra:
            self.error(f"Unexpected argument {extra[0]!r}")
        return args


def report(error: BaseException) -> None:
    """Prints an error as one message. Its traceback shows only with --debug."""
    logging.getLogger("nano").debug("The cause:", exc_info=error)
    print_error(error)


def _keep_secrets(args: argparse.Namespace) -> None:
    for name in _SECRET_VARIABLES:
        keep_secret(os.environ.get(name))
    for name in _SECRET_FLAGS:
        keep_secret(getattr(args, name, None))


def _set_up_output(level: str) -> None:
    set_up_logs(level)
    if sys.stdout is None:
        raise InputError("stdout is closed, so there is nowhere to put the results.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a reply may hold characters that the locale lacks


def make_parser(command: ModuleType, prog: str) -> _Parser:
    """Returns a parser for a subcommand's own flags and the logging flags."""
    parser = _Parser(prog=prog, description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    group = parser.add_argument_group("logging")
    group.add_argument("--log-level", default="info", type=str.lower, choices=LEVELS)
    group.add_argument("--debug", "--verbose", dest="log_level", action="store_const", const="debug")
    return parser


def run_alone(command: ModuleType, prog: str, argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand, and returns the exit status."""
    parser = make_parser(command, prog)
    try:
        args = parser.parse(sys.argv[1:] if argv is None else argv)
        _keep_secrets(args)
        _set_up_output(args.log_level)
        return int(command.run(args) or 0)
    except NanoError as error:
        report(error)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        # stdout may be what failed. It is replaced, so that Python does not fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):  # such as from `| head`
            return 128 + signal.SIGPIPE
        report(error)
        return 1


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the subcommand that the first argument names, and returns the exit status."""
    if argv is None:
        argv = sys.argv[1:]
    name, *rest = argv or ["--help"]
    commands = {entry.name: entry for entry in entry_points(group="nano.commands")}
    if name in commands:
        return run_alone(commands[name].load(), f"nano-edge {name}", rest)
    if name == "--version":
        print(f"nano-edge {__version__}")
    elif name in ("-h", "--help"):
        print("usage: nano-edge COMMAND [--help] [options]\n")
        for entry in sorted(commands.values(), key=lambda entry: entry.name):
            summary = (entry.load().__doc__ or "").partition("\n")[0]
            print(f"  {entry.name:12}{summary}")
    else:
        report(unknown("command", name, commands))
        return 2
    return 0
