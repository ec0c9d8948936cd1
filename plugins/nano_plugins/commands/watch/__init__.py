"""Watch cameras, and print a line of JSON for each answer, incident or detection."""

from nano_plugins.commands.watch.command import add_arguments, run

__all__ = ["add_arguments", "run"]
