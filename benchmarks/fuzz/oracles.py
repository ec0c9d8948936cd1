"""The rules that hold for every parser."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nano.arguments import is_valid_unicode
from nano.errors import NanoError

LONGEST_LINE = 1000
LONGEST_MESSAGE = 6000
"""A graph file's error has a line for each mistake."""


class Violation(BaseException):
    """A broken rule. It is no Exception, so that the code under test cannot catch it."""

    def __init__(self, rule: str, evidence: object = "") -> None:
        super().__init__(f"{rule}: {evidence!a:.2000}")
        self.rule = rule


def expect(holds: object, rule: str, evidence: object = "") -> None:
    if not holds:
        raise Violation(rule, evidence)


def check_message(message: str, secrets: Sequence[str] = ()) -> None:
    is_short = len(message) <= LONGEST_MESSAGE and max(map(len, message.split("\n"))) <= LONGEST_LINE
    expect(message.strip(), "A message is empty")
    expect(is_short, "A message is too long", message)
    expect(is_valid_unicode(message), "A message cannot be sent as UTF-8", message)
    expect(not any(secret in message for secret in secrets), "A message shows a secret", message)


@contextmanager
def may_refuse(secrets: Sequence[str] = ()) -> Iterator[None]:
    """Ends the block quietly at a NanoError whose message is fit to show. Any other error is a finding."""
    try:
        yield
    except NanoError as error:
        try:
            check_message(str(error), secrets)
        except Violation as violation:
            raise violation from error
