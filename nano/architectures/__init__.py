"""Reads config.json into a frozen spec: a model's components, their layers, and the names of their weights."""
