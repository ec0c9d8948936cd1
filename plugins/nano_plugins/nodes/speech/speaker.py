"""A node that plays sound on a speaker, or writes it to a file."""

import threading
from functools import partial
from pathlib import Path
from typing import Any

from nano import Plugin
from nano.errors import InputError
from nano.files import DiskError
from nano.graph import Interrupt
from nano.media.sound import Sound
from nano.speech.devices import SoundDevice
from nano_plugins.nodes.speech.ends import chosen_file, show_outage
from nano_plugins.nodes.speech.microphone import Microphone
from nano_plugins.nodes.speech.wav_writer import WavWriter, check_wav_path

MOST_QUEUED_SECONDS = 30
_POLL_SECONDS = 0.02


class Speaker(Plugin, accepts=Sound):
    """Plays its inputs in order, and falls silent at an Interrupt. A file takes them at once, with no gaps between."""

    def __init__(self, device: str | int | None = None, *, file: str | Path | None = None) -> None:
        self.file = chosen_file(device, file)
        # A device has a queue of its own. With no edge's queue before it, `queued` is all that waits.
        super().__init__(outputs=0, threaded=self.file is not None)
        if self.file:
            check_wav_path(self.file)
        self._wanted = device
        self._device: SoundDevice | None = None
        self._writer: WavWriter | None = None
        self._lock = threading.Lock()
        self._interrupts = 0
        self._is_playing = False
        self._has_failed = False

    @property
    def queued(self) -> float:
        """The seconds of sound that wait to be played."""
        device = self._device
        return device.queued if device else 0.0

    @property
    def position(self) -> float:
        """The seconds of sound that have been played."""
        device = self._device
        return device.position if device else 0.0

    def largest_frame_side(self) -> int:
        return 0

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        for microphone in self.find_upstream(Microphone):
            if self.file and microphone.file and self.file.exists() and self.file.samefile(microphone.file):
                raise InputError(f"{self.name} would overwrite {self.file}, which {microphone.name} reads.")

    def open(self) -> None:
        if self.file:
            self.check_senders([])
            self._writer = WavWriter(self.file)
            return
        device = SoundDevice(self._wanted, partial(show_outage, self))
        device.open()
        self._device = device

    def close(self) -> None:
        with self._lock:
            device, self._device = self._device, None
        if device:
            device.close()
        if self._writer:
            self._writer.close()

    def handle_interrupt(self, interrupt: Interrupt) -> None:
        with self._lock:
            self._interrupts += 1
            if self._device:
                self._device.stop()

    def process(self, input: Sound, live: bool = False, **metadata: Any) -> None:
        if self._writer:
            self._write(self._writer, input)
        elif self._device and self._device.problem:
            self.report_drop("the speaker is lost")
        elif live and self.queued > MOST_QUEUED_SECONDS:
            self.report_drop("too much sound waiting")
            self.report_problem("Live sound comes faster than it can be played, so some is dropped.", lasting=True)
        else:
            self._play(input)

    def _write(self, writer: WavWriter, sound: Sound) -> None:
        try:
            writer.write(sound)
        except DiskError as error:  # To raise would open the file again, and so empty it.
            self.report_drop("not written")
            if not self._has_failed:
                self.report_problem(error)
            self._has_failed = True
            self.report_problem(error, lasting=True)
        else:
            self.clear_problem()

    def _play(self, sound: Sound) -> None:
        interrupts = self._interrupts
        size = MOST_QUEUED_SECONDS * sound.rate
        for start in range(0, len(sound.samples), size):
            while self.queued > MOST_QUEUED_SECONDS and not self.stopping.wait(_POLL_SECONDS):
                pass
            with self._lock:
                if self.interrupted or interrupts != self._interrupts or not self._device:
                    return
                self._device.play(Sound(sound.samples[start : start + size], sound.rate))
                if not self._is_playing:
                    self._is_playing = True
                    self.set_unfinished(True)
                    threading.Thread(target=self._await_silence, name=f"{self.name}-playing", daemon=True).start()

    def _await_silence(self) -> None:
        """Keeps a run over files going until all has been played."""
        while not self.stopping.wait(_POLL_SECONDS):
            with self._lock:
                if not self.queued:
                    self._is_playing = False
                    self.set_unfinished(False)
                    if self._device and not self._device.problem:
                        self.clear_problem()
                    return
        self.set_unfinished(False)
