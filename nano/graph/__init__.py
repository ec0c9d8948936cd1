"""Graphs of plugins. docs/graph.md is their manual."""

from nano.graph.agent import Agent, Pipeline
from nano.graph.graph import Graph
from nano.graph.messages import Interrupt
from nano.graph.plugin import Plugin

__all__ = ["Agent", "Graph", "Interrupt", "Pipeline", "Plugin"]
