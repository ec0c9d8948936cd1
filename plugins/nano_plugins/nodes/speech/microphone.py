"""A node that puts out what a microphone hears, or what a sound file holds."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from nano import Plugin
from nano.errors import InputError, choose
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.speech.devices import SoundInput
from nano.speech.echo import ECHO_MODES
from nano_plugins.nodes.speech.ends import chosen_file, show_outage

_PIECE_SECONDS = 0.06
"""The least that a live piece holds, since each message wakes the graph's threads."""
_READ_SECONDS = 0.2


class Microphone(Plugin, produces=Sound):
    """Puts out a stream of 16 kHz sound. Each piece has the metadata `partial=True`, but for the last.

    A file plays at its own pace and is live, as a microphone is. Without `realtime` it goes as fast as the graph does.
    """

    def __init__(
        self,
        device: str | int | None = None,
        *,
        echo: str = "cancel",
        file: str | Path | None = None,
        realtime: bool = True,
    ) -> None:
        super().__init__(inputs=0)
        self.file = chosen_file(device, file)
        self.is_finite = self.file is not None
        if self.file and not self.file.exists():
            raise InputError(f"There is no sound file {self.file}.")
        if not (realtime or self.file):
            raise InputError("realtime: false is for a file, since a microphone cannot wait.")
        self._device = device
        self._echo = choose("echo mode", echo, ECHO_MODES)
        self._realtime = realtime
        self._input: SoundInput | None = None

    def open(self) -> None:
        if self.file is None:
            self._input = SoundInput(self._device, partial(show_outage, self), self._echo)
            self._input.open()

    def close(self) -> None:
        if self._input:
            self._input.close()

    def run(self) -> None:
        if self.file:
            self._play(self.file)
        elif self._input:
            self._listen(self._input)

    def _listen(self, microphone: SoundInput) -> None:
        pieces: list[Sound] = []
        overruns = 0
        is_streaming = False
        while not self.stopping.is_set():
            if sound := microphone.read(_READ_SECONDS):
                pieces.append(sound)
            seconds = sum(piece.duration for piece in pieces)
            # A loss ends the stream, or else a turn would stay open until the microphone is back.
            is_lost = sound is None and microphone.problem is not None
            if seconds >= _PIECE_SECONDS or (is_streaming and is_lost):
                is_streaming = not is_lost
                piece = join_sounds(pieces, SPEECH_RATE)
                self.output(piece, timestamp=time.time() - seconds, live=True, partial=is_streaming)
                pieces.clear()
            while overruns < microphone.overruns:
                overruns += 1
                self.report_drop("not read in time")

    def _pieces_of(self, file: Path) -> Iterator[Sound]:
        from nano.media.sound_files import read_sound  # FFmpeg takes time and memory, and a device does not need it.

        with closing(read_sound(file, warn=self.report_problem)) as sounds:
            for sound in sounds:
                size = round((_PIECE_SECONDS if self._realtime else 10) * SPEECH_RATE)
                for start in range(0, len(sound.samples), size):
                    yield Sound(sound.samples[start : start + size])

    def _play(self, file: Path) -> None:
        send = partial(self.output, source=str(file), live=self._realtime)
        started = time.monotonic()
        position = 0.0
        try:
            for piece in self._pieces_of(file):
                early = started + position + piece.duration - time.monotonic()
                if self.stopping.wait(max(early, 0) if self._realtime else 0):
                    return
                send(piece, timestamp=position, partial=True)
                position += piece.duration
        except InputError as error:  # The file is broken, and a restart would only read it again from the start.
            self.report_problem(error)
        send(join_sounds([], SPEECH_RATE), timestamp=position, partial=False)
