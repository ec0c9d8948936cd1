"""Lets the server's chat answer questions about the past from the stored incidents."""

from collections.abc import Sequence

from nano.server.appliance import Appliance
from nano_plugins.history.asking import answer
from nano_plugins.history.records import Records
from nano_plugins.history.wording import Markdown
from nano_plugins.incidents.record import default_folder
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.nodes.alerts.node import Alerts


def _records(appliance: Appliance) -> Records:
    """Returns the stores and rules of the graph's Alerts nodes, or else the store in the default folder."""
    nodes = [node for node in appliance.nodes.values() if isinstance(node, Alerts)]
    if not nodes:
        return Records([IncidentStore(default_folder())])
    stores = {node.store.folder.resolve(): node.store for node in nodes}
    return Records(list(stores.values()), [status for node in nodes for status in node.status()])


def install(appliance: Appliance) -> None:
    def answer_from_incidents(messages: Sequence[str]) -> str | None:
        return answer(messages, _records(appliance), Markdown())

    appliance.answerers.append(answer_from_incidents)
