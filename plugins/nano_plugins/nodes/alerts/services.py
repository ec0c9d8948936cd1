"""What all the parts of one Alerts node share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nano import Plugin
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.incidents.writer import IncidentWriter
from nano_plugins.nodes.alerts.models import Viewer
from nano_plugins.nodes.lazy_model import LazyDetector


class Problems:
    """Shows the lasting problems of a node's parts as one, so that none clears another's."""

    def __init__(self, node: Plugin) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._problems: dict[object, str] = {}

    def set(self, part: object, problem: str | None) -> None:
        with self._lock:
            if self._problems.get(part) == problem:
                return
            if problem:
                self._problems[part] = problem
            else:
                del self._problems[part]
            if self._problems:
                self._node.report_problem(" ".join(dict.fromkeys(self._problems.values())), lasting=True)
            else:
                self._node.clear_problem()


@dataclass(frozen=True)
class Services:
    """The node, its models, its store and its settings."""

    node: Plugin
    problems: Problems
    store: IncidentStore
    writer: IncidentWriter
    viewer: Viewer
    confirmer: Viewer | None
    finder: LazyDetector
    describe: str | None
    """The prompt for an incident's sentence."""
    clip_folder: Path | None
    before: float
    after: float
    max_age: float
    """The longest time for which a still scene is not looked at. With 0, no frame counts as still."""
    on_progress: Callable[[], None]
    """This is called when a piece of work is done, so that the node can say whether any is left."""
