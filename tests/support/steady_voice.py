"""The default voice without its random noise, so that what Whisper hears of it is the same in every run."""

import json
from pathlib import Path

from nano.speech.synthesis import DEFAULT_VOICE
from nano.speech.voice_files import find_voice
from tests.support.tools import require_program

STEADY_VOICE = "steady"


def steady_voice(folder):
    """Makes the voice's files in a folder, and returns the path of its model."""
    require_program("espeak-ng")
    original = find_voice(DEFAULT_VOICE)
    settings = json.loads(Path(f"{original}.json").read_text())
    settings["inference"] |= {"noise_scale": 0, "noise_w": 0}
    (folder / f"{STEADY_VOICE}.onnx.json").write_text(json.dumps(settings))
    (model := folder / f"{STEADY_VOICE}.onnx").symlink_to(original)
    return model
