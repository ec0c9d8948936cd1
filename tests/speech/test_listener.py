"""A Listener with real Whisper, in audio time."""

import threading

import pytest

from nano.media.sound import Sound
from nano.speech.listener import Guess, Heard, Listener, NothingHeard, SpeechStarted, Withdrawn
from nano.speech.turns import TurnOptions
from tests.support.speech import words
from tests.support.talk import PATIENCE, of_type, track


@pytest.fixture
def events():
    return []


@pytest.fixture
def listen(recognizer, events):
    listeners = []

    def listen(**options):
        listeners.append(Listener(recognizer, events.append, language="English", **options))
        return listeners[-1]

    yield listen
    for listener in listeners:
        listener.close()


def play(listener, *pieces):
    samples = track(*pieces)
    for at in range(0, len(samples), 512):
        listener.hear(Sound(samples[at : at + 512]))
        assert listener.wait(PATIENCE)


def heard(events):
    return [" ".join(words(event.text)) for event in of_type(events, Heard)]


def test_a_pause_for_thought_does_not_end_the_turn(listen, events):
    play(listen(), "hello", "vm-and", 1.2, "activated", 0.7)
    assert [type(event) for event in events][-4:] == [Guess, Withdrawn, Guess, Heard]
    assert heard(events) == ["hello and activated"] and len(of_type(events, SpeechStarted)) == 1


def test_the_wake_phrase_opens_a_window_for_follow_ups(listen, events):
    listener = listen(wake_phrase="good bye", options=TurnOptions(follow_up=1.5))
    play(listener, "goodbye", 1.0, "activated", 5.5)
    listener.keep_awake()
    play(listener, "hello", 2.5, "activated", 0.7)
    assert heard(events) == ["activated", "hello"]
    assert isinstance(events[1], NothingHeard) and isinstance(events[-1], NothingHeard)


def test_push_to_talk_hears_only_while_pressed(listen, events):
    listener = listen(push_to_talk=True)
    play(listener, "activated", 0.7)
    listener.press()
    play(listener, 0.3)
    listener.release()
    assert listener.wait(PATIENCE)
    listener.press()
    play(listener, "hello", 1.0)
    assert [type(event) for event in events] == [SpeechStarted, NothingHeard, SpeechStarted, Guess]
    listener.release()
    assert heard(events) == ["hello"]


def test_a_slow_transcription_neither_blocks_nor_splits_the_turn(listen, events, recognizer, monkeypatch):
    go = threading.Event()
    transcribe = recognizer.transcribe
    monkeypatch.setattr(recognizer, "transcribe", lambda *args, **more: go.wait() and transcribe(*args, **more))
    listener = listen()
    listener.hear(Sound(track("hello", 0.8)))
    listener.hear(Sound(track("activated", 0.8)))
    go.set()
    assert listener.wait(PATIENCE)
    assert heard(events) == ["hello activated"]


def test_a_failed_transcription_ends_its_turn_with_the_error(listen, events, recognizer, monkeypatch):
    monkeypatch.setattr(recognizer, "transcribe", lambda *args, **more: 1 / 0)
    play(listen(), "hello", 0.7, "hello", 0.7)
    assert [type(event.error) for event in of_type(events, NothingHeard)] == [ZeroDivisionError] * 2


def test_a_transcript_that_cannot_be_judged_ends_its_turn_too(listen, events, monkeypatch):
    monkeypatch.setattr("nano.speech.listener.is_unfinished", lambda *args: 1 / 0)
    play(listen(), "hello", 0.7)
    assert [type(event.error) for event in of_type(events, NothingHeard)] == [ZeroDivisionError]
