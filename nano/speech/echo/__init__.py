"""Keeps nano's own voice out of what its microphone hears. Nothing here uses a thread or a device."""

from nano.speech.echo.filters import ECHO_MODES, EchoCanceller, EchoFilter, EchoMuter, echo_filter

__all__ = ["ECHO_MODES", "EchoCanceller", "EchoFilter", "EchoMuter", "echo_filter"]
