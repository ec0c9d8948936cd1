"""Chooses a reply's tokens: sampling, grammars, choices, speculation and search."""
