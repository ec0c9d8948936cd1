"""`nano-edge talk`, with files in place of its devices."""

import sys

import pytest

from nano.cli import main
from nano.media.sound import Sound
from nano.media.sound_encoding import save_sound
from nano.speech.recognition import SpeechRecognizer
from tests.support.speech import WHISPER, words
from tests.support.talk import track


def talk(*arguments):
    return main(["talk", *map(str, arguments)])


def test_a_recording_is_answered_aloud_about_a_photo(tiny_vlm_folder, cat_file, tmp_path, capsys):
    save_sound([Sound(track("hello", 1.0, "activated"))], tmp_path / "in.wav")
    files = ["--audio-input", tmp_path / "in.wav", "--audio-output", tmp_path / "out.flac", "--video-input", cat_file]
    assert talk(*files, "--model", tiny_vlm_folder, "--speech-model", WHISPER, "--regex", r"The door is open\.") == 0
    lines = [" ".join(words(line)) for line in capsys.readouterr().out.splitlines()]
    assert lines == ["you hello", "nano the door is open", "you activated", "nano the door is open"]
    with SpeechRecognizer.from_pretrained(WHISPER) as recognizer:
        assert "door is open" in recognizer.transcribe(tmp_path / "out.flac", language="en").text.lower()


def test_typed_lines_need_no_sound_and_a_bad_one_costs_only_itself(tiny_folder, tmp_path, capsys, monkeypatch):
    (tmp_path / "lines").write_bytes(b"One?\n\xff\nTwo?\n")
    with (tmp_path / "lines").open() as lines:
        monkeypatch.setattr(sys, "stdin", lines)
        status = talk("--audio-input", "none", "--audio-output", "none", "--model", tiny_folder, "--regex", "Yes")
    printed = capsys.readouterr()
    assert printed.out.splitlines() == ["You: One?", "Nano: Yes", "You: Two?", "Nano: Yes"]
    assert status == 1 and "not UTF-8" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--audio-input absent.wav", "absent.wav"),
        ("--audio-output replies.txt", "format"),
        ("--audio-output absent/replies.wav", "Cannot write"),
        ("--video-input absent.mp4", "absent.mp4"),
        ("--video-size 640x480", "needs --video-input"),
        ("--language Klingon", "Klingon"),
        ("--wake-phrase a", "wake phrase"),
        ("--silence -1", "silence"),
        ("--speed 9", "speed"),
        ("--push-to-talk", "needs a microphone"),
    ],
)
def test_mistakes_show_before_any_model_loads(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    assert talk("--model", "empty", "--audio-input", "none", "--audio-output", "none", *arguments.split()) == 2
    assert message in capsys.readouterr().err
