"""Starts a live graph although some of its nodes cannot open yet, and opens those as soon as they can."""

import errno
import threading
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from nano.backoff import Backoff
from nano.errors import DoesNotFit, InputError, ModelError, NanoError
from nano.files import DiskError
from nano.graph import control
from nano.graph.lock import graph_lock
from nano.graph.plugin import Plugin

NOT_OPEN = "not open yet"
"""The reason for the drop of a message to such a node. It does not wait, since an old order must not be carried out."""

_NOT_STARTED = "It has not started:"
_MISTAKES = (ModelError, DoesNotFit, ValueError, TypeError, LookupError, AttributeError, NameError, ImportError)


@runtime_checkable
class _NeedsPeer(Protocol):
    """A node whose `open` would wait long for a server that is silent."""

    def check_peer(self, is_retry: bool) -> None:
        """Raises within seconds unless the server is there."""


def is_finite(nodes: Sequence[Plugin]) -> bool:
    """Returns whether each of the graph's sources says that it will end."""
    return all(getattr(node, "is_finite", False) for node in nodes if not node.input_names)


def prevents_start(store: Plugin, error: DiskError) -> bool:
    """Returns whether a node that stores things must refuse to start, as opposed to passing its inputs on unstored.

    A live graph starts without permission to make the folder, since that is how a drive looks before it is mounted.
    """
    return error.is_wrong_place and not (store.runner.is_unattended and error.code == errno.EACCES)


def _may_pass(error: Exception) -> bool:
    """Returns whether the failure comes from the node's surroundings, and not from a mistake in its parameters."""
    if isinstance(error, DiskError):
        return not error.is_wrong_place
    if isinstance(error, InputError):
        cause = error.__cause__ or error.__context__
        return isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)
    return not isinstance(error, _MISTAKES)


def _open(node: Plugin, is_retry: bool) -> None:
    if isinstance(node, _NeedsPeer):
        node.check_peer(is_retry)
    node.runner.open()


def _report(node: Plugin, error: Exception) -> None:
    cause = str(error) if isinstance(error, NanoError) else f"{type(error).__name__}: {error}"
    node.runner.set_lasting_problem(f"{_NOT_STARTED} {cause.rstrip('.')}. Trying again until it works.")


def _open_when_possible(node: Plugin) -> None:
    backoff = Backoff()
    while not node.stopping.wait(backoff.next_pause()):
        try:
            _open(node, is_retry=True)
        except Exception as error:  # Even a mistake that shows only now must not stop the rest.
            if not node.stopping.is_set():
                _report(node, error)
        else:
            with graph_lock:
                if (node.runner.problem or "").startswith(_NOT_STARTED):  # `open` may have reported another.
                    node.clear_problem()
                node.runner.launch()
                node.runner.inbox.refusal = None
            break
    if not node.input_names:
        node.runner.inbox.set_unfinished(False)


def start(nodes: Sequence[Plugin]) -> None:
    """Starts the nodes that can open, and keeps trying the others. A mistake stops them all, and is raised."""
    opened = []
    late: dict[Plugin, Exception] = {}
    try:
        control.reserve_memory(nodes)
        for node in sorted(nodes, key=lambda node: not node.input_names):  # Sources come last.
            node.runner.is_unattended = True
            try:
                _open(node, is_retry=False)
                opened.append(node)
            except Exception as error:
                if node.stopping.is_set() or not _may_pass(error):
                    raise
                late[node] = error
    except BaseException:
        control.stop(lambda: nodes, control.WAIT_SECONDS)
        raise
    for node, cause in late.items():
        node.runner.inbox.refusal = NOT_OPEN
        node.runner.inbox.set_unfinished(not node.input_names)  # A source that is yet to come has not ended.
        _report(node, cause)
    for node in opened:
        node.runner.launch()
    for node in late:
        threading.Thread(target=_open_when_possible, args=[node], name=f"{node.name}-opening", daemon=True).start()
