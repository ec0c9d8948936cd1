"""Lets a model call Python functions during a chat."""
