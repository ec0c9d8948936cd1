"""List, export and mark the stored incidents, or the events of an event log."""

from nano_plugins.commands.events.command import add_arguments, run

__all__ = ["add_arguments", "run"]
