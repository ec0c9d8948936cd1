import os
import subprocess
import sys
import wave

import numpy as np
import pytest

from nano.cli import main, say
from nano.speech.synthesis import Voice
from tests.support.voices import tiny_voice


@pytest.fixture
def model(tmp_path):
    return str(tiny_voice(tmp_path / "tiny.onnx"))


def samples_of(model, text):
    with Voice.from_pretrained(model) as voice:
        return voice.synthesize(text).pcm16()


def test_it_writes_a_file(model, tmp_path):
    assert main(["say", "The door", "is open.", "--voice", model, "-o", str(tmp_path / "door.wav")]) == 0
    with wave.open(str(tmp_path / "door.wav")) as file:
        assert file.readframes(file.getnframes()) == samples_of(model, "The door is open.").tobytes()


def test_a_line_of_stdin_is_said_before_the_next_comes(model):
    line = "A person is at the café door on the first camera"
    expected = samples_of(model, line).tobytes()
    command = [sys.executable, "-m", "nano", "say", "--voice", model, "-o", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(f"{line}\n".encode())
        process.stdin.flush()
        data = process.stdout.read(44 + len(expected))
    assert (data[:4], data[44:], process.returncode) == (b"RIFF", expected, 0)


def test_json_that_was_cut_off_does_not_silence_later_lines(model, tmp_path, monkeypatch, capsys):
    reading, writing = os.pipe()
    os.write(writing, b'{"door": "op\n')

    def stays_silent(descriptor, seconds):
        if seconds == say._TEXT_END_SECONDS:
            os.write(writing, b"The door is open.")
            os.close(writing)
        return True

    monkeypatch.setattr(say, "_stays_silent", stays_silent)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main(["say", "--voice", model, "-o", str(tmp_path / "said.pcm")]) == 0
    assert (tmp_path / "said.pcm").read_bytes() == samples_of(model, "The door is open.").tobytes()
    assert "never closed" in capsys.readouterr().err


def test_it_plays_all_of_the_sound(model, tmp_path, monkeypatch):
    (tmp_path / "alsa").mkdir()
    recording = tmp_path / "played.raw"
    (tmp_path / "alsa/asoundrc").write_text(f'pcm.recorder {{ type file slave.pcm null file "{recording}" }}')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PULSE_SERVER", "")
    assert main(["say", "Hi.", "--voice", model, "--audio-output", "recorder"]) == 0
    left = np.fromfile(recording, np.int16)[::2]
    played = np.square(left, dtype=float).sum() / 48000
    assert played == pytest.approx(np.square(samples_of(model, "Hi."), dtype=float).sum() / 16000, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Hi.", "-o", "door.txt"], "End its name with"),
        (["Hi.", "-o", "door.wav", "--speed", "9"], "from 0.25 to 4"),
        (["Hi.", "-o", "door.wav", "--speaker", "bob"], "only one speaker"),
        (["Hi.", "--voice", "alloy"], "Give a Piper name"),
        (["```x```", "-o", "door.wav"], "no words to say"),
    ],
)
def test_mistakes_are_explained_and_leave_no_file(model, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["say", "--voice", model, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["tiny.onnx", "tiny.onnx.json"]  # noqa: PTH208
