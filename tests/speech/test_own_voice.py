"""Telling our own voice from a person's, by its words and by its sound."""

import numpy as np
import pytest

from nano.media.sound import Sound, join_sounds
from nano.speech.own_voice import RememberingOutput, Spoken
from tests.support.room import Room
from tests.support.speech import recorded, silence

OFFER = Spoken("It is dark. Shall I turn the light on?", start=10, end=13)


@pytest.mark.parametrize(
    ("transcript", "start", "seconds", "is_echo"),
    [
        ("Turn the light on.", 12, 1.5, True),
        ("Turn the light on.", 13, 1.1, False),  # The offer had ended.
        ("Turn the light on.", 12.5, 2, False),  # It went on for too long after the offer.
        ("The light?", 12, 1, False),
        ("Turn the light off.", 12, 1.5, False),
        ("Don't turn the light on.", 12, 1.5, False),
    ],
)
def test_words_count_only_if_a_person_would_hardly_say_them_then(transcript, start, seconds, is_echo):
    assert OFFER.is_echoed_by(transcript, silence(seconds), start) == is_echo


@pytest.mark.parametrize("is_echo", [True, False])
def test_a_scrap_is_known_by_its_sound_even_from_the_same_speaker(is_echo):
    room = Room(0.2, echo="off", gain=0.5 if is_echo else 0, reverberation=0.6, clarity_db=0)
    output = RememberingOutput(room)
    output.play(recorded("goodbye")[0])
    if not is_echo:
        room.say(recorded("hello")[0])
    first = room.read(0.4)
    output.stop()
    turn = join_sounds([first, room.read(0.5)], first.rate)
    assert Spoken("", 0, 0.4, output.last_sounds()).is_echoed_by("Stop!", turn, 0) == is_echo


def test_only_the_last_seconds_that_were_really_played_are_remembered():
    room = Room(echo="off")
    output = RememberingOutput(room)
    for level, played in ((0.25, 4), (0.5, 1)):
        output.play(Sound(np.full(5 * 16000, level, np.float32)))
        room.read_raw(played)
        output.stop()
    assert [(sound.samples[0], sound.duration) for sound in output.last_sounds()] == [(0.25, 2), (0.5, 1)]
