"""The `SoundOutput` through which a narration plays into a graph."""

from typing import Any

from nano import Plugin
from nano.media.sound import Sound
from nano_plugins.nodes.speech.speaker import Speaker


class GraphOutput:
    """Sends sound from a node, and follows its playing on the first Speaker downstream.

    With no Speaker on a device, sound counts as played once it is sent.
    """

    def __init__(self, node: Plugin, envelope: dict[str, Any]) -> None:
        self._node = node
        self._envelope = envelope
        speakers = (connection.receiver.find(Speaker) for connection in node.connections)
        self._speaker: Speaker | None = next((each for each in speakers if each and not each.file), None)
        self._sent = 0.0

    def play(self, sound: Sound) -> float:
        start = self.position + self.queued
        self._node.output(sound, **self._envelope)
        self._sent += sound.duration
        return start

    def stop(self) -> None:
        """Does nothing, since the Interrupt that stops a narration reaches the Speaker too."""

    @property
    def position(self) -> float:
        return self._speaker.position if self._speaker else self._sent

    @property
    def queued(self) -> float:
        return self._speaker.queued if self._speaker else 0.0
