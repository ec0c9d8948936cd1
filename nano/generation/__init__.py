"""Keeps the import paths under which the first release pinned two public classes."""
