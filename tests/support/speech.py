"""Recorded speech with known words, from Debian's packages."""

import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_files import read_sound

WHISPER = "openai/whisper-tiny"

SPHINX = Path("/usr/share/pocketsphinx/test/data")
ASTERISK = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
ASTERISK_TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")

_NOVEL = "librivox/sense_and_sensibility_01_austen_64kb"
SENTENCES = {
    "dashwood": f"{_NOVEL}-0870",  # 7.1 s
    "young man": f"{_NOVEL}-0880",  # 3.0 s: he was not an ill disposed young man
    "selfish": f"{_NOVEL}-0890",  # 5.3 s
    "married": f"{_NOVEL}-0920",  # 6.1 s
    "amiable": f"{_NOVEL}-0930",  # 3.3 s: he might even have been made amiable himself
    "ten of clubs": "cards/001",
    "seven of clubs": "cards/003",
    "three cards": "cards/005",
}


def _require(path, packages):
    return path if path.exists() else pytest.skip(f"needs {path.name}: apt install {packages}")


@cache
def prompt_texts():
    """Returns the text of each of Asterisk's prompts, by its name."""
    lines = gzip.decompress(_require(ASTERISK_TEXTS, "asterisk-core-sounds-en").read_bytes()).decode()
    return dict(re.findall(r"^([\w/-]+): *(.+)$", lines, re.MULTILINE))


def recorded_file(name):
    """Returns the path of one of SENTENCES, which is a WAV, or of one of Asterisk's prompts, which is G.722."""
    if name in SENTENCES:
        return _require(SPHINX / f"{SENTENCES[name]}.wav", "pocketsphinx-testdata")
    return _require(ASTERISK, "asterisk-core-sounds-en-g722") / f"{name}.g722"


@cache
def recorded(name):
    """Returns the 16 kHz sound and the text of one of SENTENCES, or of one of Asterisk's prompts.

    Among those are the single words "activated", "calling", "cancelled", "goodbye", "hello", "vm-no" and "digits/7",
    and the sentences "all-circuits-busy-now", "agent-pass" and "check-number-dial-again".
    """
    path = recorded_file(name)
    sound = join_sounds(read_sound(path), SPEECH_RATE)
    if name not in SENTENCES:
        return sound, prompt_texts()[name]
    listing = next(path.parent.glob("*transcription")).read_text()
    return sound, re.search(rf"<s>(.*)</s> \({path.stem}\)", listing)[1].strip()


def words(text):
    """Returns a text's words in lower case, without punctuation."""
    return re.findall(r"\w+(?:'\w+)?", text.lower())


def silence(seconds):
    return Sound(np.zeros(round(seconds * SPEECH_RATE), np.float32))


def whisper_folder():
    """Returns the folder of WHISPER's configs and tokenizer, without loading the model."""
    paths = [hf_hub_download(WHISPER, name) for name in ("config.json", "generation_config.json", "tokenizer.json")]
    return Path(paths[0]).parent
