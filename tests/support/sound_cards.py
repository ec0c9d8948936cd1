"""A stand-in for the `sounddevice` package, with cards that are described in a JSON file. Workers import it.

A card has a `name`, the `rates` that it takes, and perhaps `busy`, `stuck` or `overruns`. It takes only stereo.
It hears 1 kHz on the right, and writes its left output to the file `played`. To unplug it, take it out of the list.
"""

import json
import math
import os
import sys
import time
from array import array
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(__file__).parent


def _plugged_in():
    return json.loads((FOLDER / "cards.json").read_text())


_cards = _plugged_in()  # As in PortAudio, the list is made once.
default = SimpleNamespace(device=(0, 0))
os.write(sys.stderr.fileno(), b"ALSA lib pcm.c:2666:(snd_pcm_open_noupdate) Unknown PCM cards.pcm.rear\n")


class PortAudioError(Exception):
    pass


def query_devices(number=None):
    devices = [
        {
            "name": card["name"],
            "max_input_channels": 2,
            "max_output_channels": 2,
            "default_samplerate": card["rates"][0],
        }
        for card in _cards
    ]
    return devices if number is None else devices[number]


class RawInputStream:
    def __init__(self, samplerate, blocksize, device, channels, dtype, latency):
        self._card = _cards[device]
        self._count = 0
        self.samplerate = samplerate
        self.blocksize = blocksize
        self.channels = channels
        if channels != 2:
            raise PortAudioError("Invalid number of channels")
        if self._card.get("busy"):
            raise PortAudioError("Device unavailable")
        if samplerate not in self._card["rates"]:
            raise PortAudioError("Invalid sample rate")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def _wait(self):
        time.sleep(1000 if self._card.get("stuck") else 0.002)
        if self._card not in _plugged_in():
            raise PortAudioError("No such device")

    def read(self, count):
        self._wait()
        times = (n / self.samplerate for n in range(self._count, self._count + count))
        self._count += count
        samples = array("h", bytes(4 * count))
        samples[1::2] = array("h", (round(8000 * math.sin(2000 * math.pi * moment)) for moment in times))
        return samples, self._count <= count * self._card.get("overruns", 0)


class RawOutputStream(RawInputStream):
    def write(self, data):
        self._wait()
        with (FOLDER / "played").open("ab") as file:
            file.write(array("h", data)[::2])
        return False
