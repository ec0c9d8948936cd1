"""A file that a message only names gets a warning, since the model would invent an answer about it."""

import os
from pathlib import Path

import pytest

from nano import ChatHistory
from nano.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("photo.png", "my trip.MOV"):
        Path(name).touch()


NAMED = {
    "What colour is the background? ./photo.png": "./photo.png",
    "What is in photo.png?": "photo.png",
    'Describe "photo.png", please.': "photo.png",
    "Look at /no/such/door.HEIC and answer.": "/no/such/door.HEIC",
    "Sum up my trip.MOV.": "my trip.MOV",
    "my\\ trip.MOV": "my trip.MOV",
    "clip.mp4": "clip.mp4",
    "~/voice memo.wav": "~/voice memo.wav",
    "IMG_1.CR3": "IMG_1.CR3",
    "Is it open? https://me:secret@host/door.jpg?key=secret": "door.jpg",
}


def test_a_named_file_gets_a_warning_and_a_mere_word_does_not(tiny, caplog):
    history = ChatHistory(tiny)
    for text, name in NAMED.items():
        caplog.clear()
        assert history.append("user", text).content == text
        (warning,) = caplog.messages
        assert f"name {name} as text" in warning and "secret" not in warning
    caplog.clear()
    for text in (
        "How do I open cat.jpg",
        "Is .png lossless?",
        "See ./photo.png.txt",
        "Use torch.raw or np.ts",
        "a.jpg\0",
    ):
        history.append("user", text)
    history.append("bot", "I saved ./photo.png")
    assert not caplog.messages


def test_text_from_the_network_never_touches_the_file_system(tiny, caplog, monkeypatch):
    history = ChatHistory(tiny)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda *_, **__: pytest.fail("It looked for a file."))
        for text in NAMED:
            history.append("user", text=text)
            history.append({"role": "user", "content": text})
    assert not caplog.messages


@pytest.mark.parametrize("command", ["chat", "completion"])
def test_the_commands_warn(tiny_folder, capsys, command):
    prompts = ["--prompt", "What is in photo.png?", "--prompt", "clip.mp4"]
    assert main([command, "--model", str(tiny_folder), "--max-new-tokens", "1", *prompts]) == 0
    picture, video = (line for line in capsys.readouterr().err.splitlines() if "only the name" in line)
    assert "photo.png" in picture and "nano-edge watch" in video
