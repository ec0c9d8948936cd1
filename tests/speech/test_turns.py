"""Turns in recorded speech, and what is made of their transcripts."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano.errors import InputError
from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.phrases import WakePhrase, asks_for_quiet, is_unfinished, says_nothing
from nano.speech.turns import Paused, Resumed, SpeechStarted, TurnDetector, TurnEnded, TurnOptions
from tests.support.talk import of_type, track


def events_in(samples, **options):
    return TurnDetector(TurnOptions(**options)).feed(Sound(samples))


def outline(events):
    letters = {SpeechStarted: "S", Paused: "p", Resumed: "r", TurnEnded: "E"}
    return "".join(letters[type(event)] for event in events)


@pytest.mark.parametrize("word", ["vm-no", "digits/2", "digits/6", "letters/e"])
def test_one_word_is_a_turn_with_all_of_its_sound(word):
    samples = track(1.0, word, 1.0)
    _, paused, ended = events_in(samples)
    assert ended.sound is paused.sound
    assert np.square(ended.sound.samples).sum() > 0.9999 * np.square(samples).sum()
    last_sound = np.flatnonzero(np.abs(samples) > 0.01)[-1] / SPEECH_RATE
    assert paused.time - last_sound < 0.3 and 0.45 < ended.time - last_sound < 0.65


def test_a_short_pause_is_within_the_turn():
    assert outline(events_in(track("hello", 0.1, "goodbye", 1.0, "hello", 1.0))) == "SprpESpE"


@settings(max_examples=8)
@given(st.lists(st.sampled_from(["hello", "digits/7", 0.1, 0.3, 0.7]), max_size=5), st.integers(100, 5000))
def test_events_come_in_order_however_the_sound_is_cut(pieces, size):
    samples = track(0.1, *pieces)
    detector = TurnDetector(TurnOptions(longest=2))
    events = [event for at in range(0, len(samples), size) for event in detector.feed(Sound(samples[at : at + size]))]
    whole = events_in(samples, longest=2)
    assert [(type(event), event.time) for event in events] == [(type(event), event.time) for event in whole]
    assert re.fullmatch("(S(pr)*p?E)*", outline(events + detector.flush()))


def test_other_rates_are_converted():
    sound = Sound(track(0.5, "hello", 1.0)).resampled(48_000)
    assert outline(TurnDetector().feed(sound)) == "SpE"


def with_television(decibels, speak_at):
    """Returns a reading that goes on for 13 s, a person who is louder by `decibels`, and when they are done."""
    person = track("all-circuits-busy-now")
    samples = track("dashwood", "married")
    samples *= person.std() / samples.std() * 10 ** (-decibels / 20)
    samples[speak_at * SPEECH_RATE :][: len(person)] += person
    return samples, speak_at + len(person) / SPEECH_RATE


def test_a_quiet_television_neither_holds_a_turn_open_nor_starts_the_next():
    samples, done = with_television(20, speak_at=2)
    events = events_in(samples)
    assert outline(events).count("S") == 1 and done < of_type(events, TurnEnded)[0].time < done + 0.8
    assert of_type(events_in(samples, ignore_background=False), TurnEnded)[0].time > done + 2


def test_talk_without_end_is_cut_off_and_then_only_a_louder_voice_counts():
    samples, done = with_television(14, speak_at=8)
    television, person = of_type(events_in(samples, longest=5), TurnEnded)
    assert television.cut_off and television.sound.duration == pytest.approx(5, abs=0.04)
    assert not person.cut_off and done < person.time < done + 0.8 and person.sound.duration < 3


def test_a_soft_turn_may_follow_a_loud_one():
    samples = np.concatenate([track("all-circuits-busy-now", 0.8), track("hello", 1.0) / 20])
    assert outline(events_in(samples)).count("E") == 2


def test_a_held_turn_outlasts_silence():
    detector = TurnDetector()
    events = detector.hold() + detector.feed(Sound(track(1.0, "hello", 1.5, "goodbye", 1.0)))
    assert outline(events) == "Srprp" and detector.flush()[0].sound.duration > 4


@pytest.mark.parametrize("options", [{"threshold": 1}, {"silence": -1}, {"longest": 0}, {"lead": float("nan")}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TurnOptions(**options)


def test_unfinished_sentences():
    for text in ("What is the...", "Turn on the.", "I want to go to", "Tell me about, um.", "Open it and", "So,"):
        assert is_unfinished(text, "en"), text
    for text in ("Stop.", "Turn it on.", "What is it for?", "turn off the light", "Yes", ""):
        assert not is_unfinished(text, "en"), text
    assert is_unfinished("Wie ist der.", "de") and not is_unfinished("Mach das Licht an.", "de")


def test_coughs_and_false_starts_say_nothing():
    for text in ("", "...", "[cough]", "(clears throat)", "Ahem.", "Uh-huh.", "Mm-hmm.", "I, uh...", "Can you", "you"):
        assert says_nothing(text, "en"), text
    for text in ("No.", "Go", "Up.", "7", "What?", "Why?", "Stop!", "Help", "止まれ"):
        assert not says_nothing(text, "en"), text


def test_only_a_bare_order_asks_for_quiet():
    assert asks_for_quiet("Okay, stop.") and asks_for_quiet("Never mind!") and not asks_for_quiet("Stop the belt.")


def test_the_wake_phrase_is_found_in_any_spelling_and_taken_out():
    wake = WakePhrase("hey nano")
    for spelling in (
        "Hey Nano,",
        "Hey, Nanno!",
        "Hay Na-No.",
        "Heynano",
        "Hey Nana,",
        "Hey, Nanau.",
        "A Nano",
        "It rains. Hey, nano.",
    ):
        assert wake.request(f"{spelling} what time is it?") == "What time is it?", spelling
    assert wake.request("What time is it, hey Nano?") == "What time is it"
    assert wake.request("It rains. Hey Nano.") == ""
    for text in (
        "Hey, no.",
        "They know.",
        "Hey man, open it.",
        "A banana.",
        "Hey now.",
        "The nanometer",
        "Hey, Anna.",
        wake.prompt,
    ):
        assert wake.request(text) is None, text
    with pytest.raises(InputError, match="wake phrase"):
        WakePhrase("a")
