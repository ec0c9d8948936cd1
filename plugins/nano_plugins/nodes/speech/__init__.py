"""Nodes that hear and speak."""
