"""Declares an option as a dataclass field that also holds its check, its command-line flag and its traits.

`LoadOptions` and `Options` are made of such fields. The flags and the lists of options by trait are derived from them.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, TypeVar

from nano.arguments import check_integer, check_number
from nano.errors import InputError, choose

T = TypeVar("T")

Check = Callable[[str, Any], Any]
"""Takes an option's name and value. It returns the value in its normal form, or raises an InputError."""


@dataclass(frozen=True)
class Flag:
    """How an option is written on the command line. A flag that is left out gives None."""

    help: str | None
    """None hides the flag from --help."""
    type: Callable[[str], Any] = str
    """`bool` makes a switch, which takes no value."""
    default_help: str | None = None
    """How --help describes the default, if its value alone does not do. `{}` stands for that value."""
    spelling: str | None = None
    """The flag's name, if it is not the option's name with hyphens."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for argparse's `add_argument`."""
    read: Callable[[str], Any] | None = None
    """Turns the flag's value, such as a file name, into the option's value."""


@dataclass(frozen=True)
class Declaration:
    """All that is known about one option."""

    name: str
    default: Any = None
    check: Check | None = None
    flag: Flag | None = None
    traits: Collection[Enum] = ()

    @property
    def takes_list(self) -> bool:
        return isinstance(self.default, tuple)

    def checked(self, value: Any) -> Any:
        """Returns the value in its normal form, or raises an InputError."""
        if self.check is None or (value is None and self.default is None):
            return value
        return self.check(self.name, value)


def option(default: T, check: Check | None = None, flag: Flag | None = None, traits: Collection[Enum] = ()) -> T:
    """Returns a dataclass field that declares an option."""
    return field(default=default, metadata={"option": Declaration("", default, check, flag, traits)})


def declarations(options_class: Any) -> dict[str, Declaration]:
    """Returns the options that a dataclass declares, by name and in the order of its fields."""
    return {
        member.name: replace(member.metadata["option"], name=member.name)
        for member in fields(options_class)
        if "option" in member.metadata
    }


def names_with(trait: Enum, declared: Mapping[str, Declaration]) -> tuple[str, ...]:
    """Returns the names of the options that have a trait."""
    return tuple(name for name, declaration in declared.items() if trait in declaration.traits)


def integer(least: int, most: int | None = None) -> Check:
    """Returns the check for a whole number within these bounds."""

    def check(name: str, value: Any) -> int:
        whole = check_integer(name, value, least)
        if most is not None and whole > most:
            raise InputError(f"{name} must be at most {most}, not {whole}.")
        return whole

    return check


def number(rule: str = "number", holds: Callable[[float], bool] = lambda value: True) -> Check:
    """Returns the check for a finite number for which `holds` is true. `rule` says that in words, for the error."""

    def check(name: str, value: Any) -> Any:
        check_number(name, value, rule, holds)
        return value

    return check


def one_of(known: Collection[str]) -> Check:
    """Returns the check for one of these names, in any letter case."""
    return lambda name, value: choose(name, value, known)


def boolean(name: str, value: Any) -> Any:
    """The check for True or False."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return value
