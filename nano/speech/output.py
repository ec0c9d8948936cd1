"""`SoundOutput`, the place where speech is played: a speaker, a browser or a simulated room."""

from typing import Protocol

from nano.media.sound import Sound


class SoundOutput(Protocol):
    """A queue of sound that is played in order. Any thread may use it, and no call waits for the playing.

    Its *position* counts the seconds of queued sound that have been played, and stands still while the queue is empty.
    """

    def play(self, sound: Sound) -> float:
        """Queues a sound of any rate, and returns the position at which it will start."""

    def stop(self) -> None:
        """Drops all that has not been played. The next sound starts at the present position."""

    @property
    def position(self) -> float: ...

    @property
    def queued(self) -> float:
        """The seconds that wait to be played."""
