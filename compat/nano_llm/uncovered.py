"""Stand-ins for the parts of NanoLLM that nano lacks.

Programs often import more than they use, so importing a stand-in works, and only using it fails.
"""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from nano import NanoError
from nano.cli import report

SPEECH = "nano hears with Whisper and speaks with Piper. Use --asr whisper and --tts piper."
STUDIO = "nano has no Agent Studio. Write a graph file, and run it with `nano-edge serve --graph FILE`."
ROBOTS = "nano has no robot datasets, simulators or action models."
WEB = "nano has a web UI of its own, which `nano-edge serve` starts."
SEARCH = "nano has an image index of its own. Use `nano-edge index` and `nano-edge search`."


class NotCovered(NanoError, NotImplementedError):
    """The error for using a part of NanoLLM that nano lacks."""

    def __init__(self, name: str, advice: str) -> None:
        super().__init__(f"NanoLLM's {name} is not supported: {advice} See docs/migration.md.")


class _Missing(type):
    """The metaclass of stand-ins. Calling, indexing or iterating one, or reading an attribute, raises NotCovered."""

    _advice: str

    def _refuse(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotCovered(cls.__name__, cls._advice)

    __call__ = __getitem__ = __iter__ = _refuse

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):  # Tools such as help() probe for these names.
            raise AttributeError(name)
        cls._refuse()


def missing(name: str, advice: str) -> Any:
    """Returns a stand-in class, any use of which raises NotCovered with this advice."""
    return _Missing(name, (), {"_advice": advice})


def missing_names(module: str, names: dict[str, str]) -> Callable[[str], Any]:
    """Returns a module's `__getattr__` for stand-ins. `names` maps each piece of advice to space-separated names."""
    stand_ins = {name: missing(name, advice) for advice, listed in names.items() for name in listed.split()}

    def find(name: str) -> Any:
        if name not in stand_ins:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return stand_ins[name]

    return find


def refuse_command(name: str, advice: str) -> NoReturn:
    report(NotCovered(name, advice))
    sys.exit(1)
