"""Run a graph file, until its sources end or a signal comes."""

import argparse
import sys

from nano.device.memory import return_large_blocks_at_once
from nano.graph.agent import allow_late_nodes
from nano.graph.file import GraphFile
from nano.graph.late_start import is_finite
from nano.graph.stats import format_table, stats_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", help="a YAML or JSON file")
    parser.add_argument("--check", action="store_true", help="only check the file")
    parser.add_argument("--mermaid", action="store_true", help="only check it, and print it as a Mermaid flowchart")
    parser.add_argument("--stats", action="store_true", help="at the end, show what each node took, sent and dropped")


def run(args: argparse.Namespace) -> int:
    return_large_blocks_at_once()
    graph = GraphFile(args.graph, strict=args.check)
    if args.mermaid:
        print(graph.agent.to_mermaid(), end="")
    if args.check or args.mermaid:
        return 0
    if not is_finite(graph.agent.plugins):
        allow_late_nodes(graph.agent)
    graph.agent.run()
    if args.stats:
        print(format_table(map(stats_of, graph.nodes.values())), file=sys.stderr)
    return 1 if graph.agent.failed else 0
