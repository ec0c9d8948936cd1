import threading
import time

import pytest

from nano.speech import narration as narration_module
from nano.speech.narration import AHEAD_SECONDS, Narration
from nano.speech.synthesis import Voice
from tests.support.room import Room
from tests.support.voices import tiny_voice

PATIENCE = 60


@pytest.fixture
def voice(tmp_path):
    with Voice.from_pretrained(tiny_voice(tmp_path / "tiny.onnx", audio={"sample_rate": 32000})) as voice:
        yield voice


@pytest.fixture
def room():
    return Room()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def narrate(voice, room, text, finish=True):
    narration = Narration(voice, room)
    narration.feed(text)
    if finish:
        narration.finish()
    return narration


def test_the_first_clause_is_played_before_the_rest_is_written(voice, room):
    narration = narrate(voice, room, "Yes, the do", finish=False)
    eventually(lambda: narration.first_sound_at)
    assert room.queued > 0
    narration.feed("or.```code```")
    narration.finish()
    seconds = voice.synthesize("Yes,").duration + voice.synthesize("the door.").duration
    eventually(lambda: room.queued > seconds - 0.01)
    assert not narration.done
    room.read_raw(seconds + 0.1)
    assert narration.wait(PATIENCE) and narration.error is None
    assert narration.stop() == "Yes, the door.```code```"


@pytest.mark.parametrize(
    ("spoken", "heard"),
    [
        ("", ""),
        ("No.", "<think>Hm.</think>No."),
        ("No. It costs", "<think>Hm.</think>No. It **costs**"),
        ("No. It costs 12 dollars", "<think>Hm.</think>No. It **costs** $12"),
    ],
)
def test_stopping_returns_what_was_heard(voice, room, spoken, heard):
    text = "<think>Hm.</think>No. It **costs** $12 today."
    narration = narrate(voice, room, text)
    seconds = voice.synthesize(text).duration
    eventually(lambda: room.queued > seconds - 0.01)
    room.read_raw(max(voice.synthesize(spoken).duration - 0.3, 0))
    assert narration.stop() == heard
    assert room.queued == 0 and narration.done
    narration.feed("More. ")
    assert narration.stop() == heard


def test_it_stays_only_a_little_ahead_and_reports_an_output_that_stands_still(voice, room, monkeypatch):
    narration = narrate(voice, room, "The door is open. " * 50)
    eventually(lambda: room.queued >= AHEAD_SECONDS)
    time.sleep(0.2)
    assert room.queued < AHEAD_SECONDS + voice.synthesize("The door is open.").duration
    monkeypatch.setattr(narration_module, "STALL_SECONDS", 0)
    assert narration.wait(PATIENCE)
    assert "speaker has played nothing" in str(narration.error)
    assert narration.stop() == ""


def test_a_stalled_voice_is_reported_and_its_late_sound_is_not_played(voice, room, monkeypatch):
    released = threading.Event()
    encode = voice._network.encode
    monkeypatch.setattr(voice._network, "encode", lambda *args: released.wait(PATIENCE) and encode(*args))
    monkeypatch.setattr(narration_module, "STALL_SECONDS", 0.05)
    narration = narrate(voice, room, "Hello. ", finish=False)
    assert narration.wait(PATIENCE) and "stalled" in str(narration.error)
    narration.feed("More. ")
    narration.finish()
    released.set()
    voice.synthesize("Hello.")
    assert room.queued == 0 and narration.stop() == ""


def test_a_failed_voice_is_reported_and_what_it_said_still_counts(voice, room):
    narration = narrate(voice, room, "Hello. ", finish=False)
    seconds = voice.synthesize("Hello.").duration
    eventually(lambda: room.queued > seconds - 0.01)
    voice.close()
    narration.feed("More. ")
    assert narration.wait(PATIENCE) and "closed" in str(narration.error)
    room.read_raw(seconds)
    assert narration.stop() == "Hello."


def test_a_reply_without_words_is_done_at_once(voice, room):
    narration = narrate(voice, room, "🎉")
    assert narration.wait(PATIENCE)
    assert (narration.error, narration.first_sound_at, narration.stop()) == (None, None, "🎉")
