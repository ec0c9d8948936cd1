"""Talk with a model, which can see a camera. Typed lines work too."""

from nano_plugins.commands.talk.command import run
from nano_plugins.commands.talk.settings import add_arguments

__all__ = ["add_arguments", "run"]
