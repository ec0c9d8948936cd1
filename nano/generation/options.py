"""Keeps the first release's import path of the generation options."""

from nano.decoding.options import Options

__all__ = ["Options"]
