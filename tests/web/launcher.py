"""Runs `nano-edge` slowly enough to watch: launcher.py FOLDER PYTHON -m nano ARGUMENTS.

Tiny models load and reply faster than a page can show it. So loading waits while FOLDER/loading exists, and tokens
trickle while FOLDER/slow does. If there is a FOLDER/root, the sensors are read from there. If there is a
FOLDER/squares, the detector is one that finds red squares. If there is a FOLDER/hasty, a silent webcam is off
after a second, and an absent model is tried again without growing pauses. The recognizer's loading waits while
"FOLDER/loading speech" exists, and while FOLDER/impatient does, a client that plays no sound is soon given up. With a
FOLDER/voiceless, the voice extra is missing.
"""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

from nano.cli import main
from nano.decoding.token_jobs import FreeTextJob
from nano.device import board
from nano.model.detector import DetectorModel
from nano.server import app
from nano.server.appliance import Appliance
from nano.server.speech_models import SpeechModels
from nano.server.voice import speaking
from nano_plugins.live import feed

_FIRST_TEXT_TOKEN = 10


def delay(kind, method, wait):
    original = getattr(kind, method)

    def delayed(*arguments, **keys):
        wait()
        return original(*arguments, **keys)

    setattr(kind, method, delayed)


def wait_while(path):
    while path.exists():
        time.sleep(0.02)


def trickle_while(path):
    accept = FreeTextJob.accept

    def slowly(reply, token, last):
        if path.exists():
            time.sleep(0.25)
            token = max(token, _FIRST_TEXT_TOKEN)  # so that the reply does not end by itself
        return accept(reply, token, last)

    FreeTextJob.accept = slowly


def detect_squares():
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.support.alert_graphs import RedFinder

    RedFinder.max_side = 320
    DetectorModel.from_pretrained = lambda *arguments, **options: RedFinder()


def hurry():
    feed._FRESH_SECONDS = 1
    app.Backoff = lambda: SimpleNamespace(next_pause=lambda: 0.2)


def lose_patience_while(path):
    usual = speaking.SILENT_CLIENT_SECONDS

    def choose():
        speaking.SILENT_CLIENT_SECONDS = 0.5 if path.exists() else usual

    delay(speaking.SpokenReply, "__init__", choose)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    delay(Appliance, "load", lambda: wait_while(folder / "loading"))
    delay(SpeechModels, "recognizer", lambda: wait_while(folder / "loading speech"))
    trickle_while(folder / "slow")
    lose_patience_while(folder / "impatient")
    if (folder / "voiceless").exists():
        sys.modules["onnxruntime"] = None
    if (folder / "root").exists():
        board.ROOT = folder / "root"
    if (folder / "squares").exists():
        detect_squares()
    if (folder / "hasty").exists():
        hurry()
    sys.exit(main(sys.argv[5:]))
