"""Keeps the first release's import path of `TokenScore`."""

from nano.decoding.scores import TokenScore

__all__ = ["TokenScore"]
