"""What each node has received, sent and dropped."""

from collections.abc import Iterable
from dataclasses import dataclass

from nano.graph.lock import graph_lock
from nano.graph.plugin import Plugin


@dataclass(frozen=True)
class NodeStats:
    """One node's counts since it was made."""

    name: str
    received: int
    """The messages that were sent to it, including those that it dropped and those that still wait."""
    sent: int
    dropped: dict[str, int]
    """How many of the received messages were dropped, for each reason."""
    errors: int
    problem: str | None
    """What is wrong with it at present."""


def stats_of(plugin: Plugin) -> NodeStats:
    runner = plugin.runner
    with graph_lock:
        dropped = dict(runner.inbox.drops.most_common())
        return NodeStats(plugin.name, runner.inbox.received, runner.outputs, dropped, runner.errors, runner.problem)


def format_table(nodes: Iterable[NodeStats]) -> str:
    """Returns the table that `nano-edge run --stats` prints."""
    rows = [("node", "in", "out", "errors", "dropped", "why")]
    for node in nodes:
        counts = (node.received, node.sent, node.errors, sum(node.dropped.values()))
        received, sent, errors, dropped = map(str, counts)
        reasons = ", ".join(f"{count} {reason}" for reason, count in node.dropped.items())
        rows.append((node.name, received, sent, errors, dropped, reasons))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *numbers, reasons in rows:
        aligned = [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=False)]
        lines.append("  ".join([name.ljust(widths[0]), *aligned, reasons]).rstrip())
    return "\n".join(lines)
