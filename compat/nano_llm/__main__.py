"""`python -m nano_llm`, which is the chat command."""

from nano_llm import command
from nano_llm.chat import __main__ as chat

command.main(chat.__name__)
