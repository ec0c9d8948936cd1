"""Asks one question, and prints its answer."""

import argparse

from nano.cli import terminal
from nano_llm.chat.history import ChatHistory


def ask(history: ChatHistory, question: str, args: argparse.Namespace) -> str:
    terminal.note(f">> {question}")
    history.append("user", text=question)
    reply = history.generate(**vars(args)).reply
    terminal.print_reply(reply, streaming=True, color="blue")
    terminal.print_stats(reply)
    return str(reply.text)
