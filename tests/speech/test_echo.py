"""The echo filters, in simulated rooms, judged by Silero and by the sound that was really in the room."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano.errors import InputError
from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.echo import EchoCanceller, EchoMuter, echo_filter
from nano.speech.echo.alignment import find_delay, find_shift
from nano.speech.vad import FRAME, VoiceDetector
from tests.support.room import Room
from tests.support.speech import recorded


def at_level(name, level):
    samples = recorded(name)[0].samples
    return Sound(samples * level / samples.std())


def speech_times(sound):
    return np.flatnonzero(VoiceDetector().probabilities(sound) >= 0.5) * FRAME / SPEECH_RATE


def likeness(sound, other):
    """Returns the correlation of two sounds, at the lag of up to 0.3 s where it is highest."""
    size = 2 * len(sound.samples)
    products = np.fft.irfft(np.fft.rfft(sound.samples, size) * np.fft.rfft(other.samples, size).conj())
    return products[:4800].max() / np.linalg.norm(sound.samples) / np.linalg.norm(other.samples)


def speaking_room(**options):
    room = Room(**options)
    room.read(0.3)
    room.play(at_level("dashwood", 0.1))
    return room


def test_without_a_filter_the_echo_is_taken_for_speech():
    assert len(speech_times(speaking_room(echo="off").read(2))) > 30


@pytest.mark.parametrize(
    "options",
    [
        {"delay": 0.05, "gain": 1.0, "distortion": 1.5, "seed": 1},
        {"delay": 0.15, "gain": 0.4, "reverberation": 0.9, "clarity_db": 0, "seed": 2},
        {"delay": 0.25, "gain": 0.8, "drift_ppm": 100, "seed": 3},
    ],
)
def test_the_first_reply_is_never_heard_but_a_person_who_talks_over_it_is(options):
    room = speaking_room(**options)
    assert not room.read(3.5).samples[SPEECH_RATE // 2 :].any()
    alone = Room(**options | {"echo": "off"})
    for place in room, alone:
        place.say(at_level("all-circuits-busy-now", 0.05))
    heard = room.read(1.5)
    assert speech_times(heard)[0] < 0.5
    assert likeness(heard, alone.read(1.5)) > 0.5


@pytest.mark.parametrize(("name", "value"), [("delay", 0.14), ("gain", 1.2), ("gain", 0.0)])
def test_a_sudden_change_of_the_echo_is_not_taken_for_a_person(name, value):
    room = speaking_room(delay=0.1, gain=0.2)
    room.read(2)
    setattr(room, name, value)
    assert not len(speech_times(room.read(2)))


def test_a_speaker_that_is_turned_on_within_a_reply_is_not_taken_for_a_person():
    room = speaking_room(gain=0)
    room.read(2)
    room.gain = 0.7
    assert not len(speech_times(room.read(1.5)))


def test_a_speakerphone_that_has_no_echo_can_be_interrupted():
    room = speaking_room(gain=0)
    room.say(at_level("goodbye", 0.05), after=2)
    assert 2 < speech_times(room.read(3))[0] < 2.6


def test_a_clap_does_not_let_the_echo_through():
    room = speaking_room(gain=1)
    room.read(2)
    room.say(Sound(np.random.default_rng(0).standard_normal(4000) * 0.2))
    heard = room.read(1.5)
    assert heard.samples.any() and not len(speech_times(heard))


def test_with_nothing_played_the_microphone_is_only_delayed():
    sound = at_level("goodbye", 0.05)
    heard = EchoCanceller().process(sound, Sound(np.zeros_like(sound.samples)))
    assert np.abs(heard.samples[512:] - sound.samples[:-512]).max() < 0.002


def test_muting_lasts_until_the_echo_has_died_away():
    room = Room(0.25, echo="mute", gain=1, reverberation=0.5)
    assert room.read(0.1).samples.all()
    room.play(Sound(np.random.default_rng(0).standard_normal(SPEECH_RATE) * 0.1))
    assert not room.read(1.79).samples[5:].any()
    assert 0.0009 < room.read(0.3).samples[200:].std() < 0.0011  # the room's own noise


@pytest.mark.parametrize("kind", [EchoCanceller, EchoMuter])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(cuts=st.lists(st.integers(0, 12_000), min_size=1, max_size=8).map(sorted))
def test_the_result_does_not_depend_on_how_the_stream_is_cut(kind, cuts):
    room = Room(echo="off")
    room.say(at_level("goodbye", 0.05))
    room.play(Sound(np.concatenate([np.zeros(7000), at_level("hello", 0.1).samples])))
    heard, played = room.read_raw(0.75)
    in_pieces = kind()
    pairs = zip(np.split(heard.samples, cuts), np.split(played.samples, cuts), strict=True)
    pieces = [in_pieces.process(Sound(one), Sound(other)).samples for one, other in pairs]
    np.testing.assert_allclose(np.concatenate(pieces), kind().process(heard, played).samples, atol=1e-6)


def test_silence_and_overload_do_no_lasting_harm():
    canceller = EchoCanceller()
    overload = np.random.default_rng(0).standard_normal(8000) * 1e6
    silence = np.zeros(8000)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        for heard, played in (silence, overload), (overload, overload), (overload, silence), *[(silence, silence)] * 2:
            canceller.process(Sound(heard), Sound(played))
    person = at_level("goodbye", 0.05)
    assert len(speech_times(canceller.process(person, Sound(np.zeros_like(person.samples)))))


def test_delays_and_shifts_are_found_only_where_there_are_some():
    noise, other = np.random.default_rng(0).standard_normal((2, 20_000))
    assert find_delay(noise[-13_333:-3333], noise) == 3333 and find_delay(other[:10_000], noise) is None
    assert find_shift(noise[300:4300], noise[:4000]) == -300 and find_shift(other[:4000], noise[:4000]) == 0


def test_mistakes_are_named():
    with pytest.raises(InputError, match="equally long"):
        EchoCanceller().process(Sound(np.zeros(10)), Sound(np.zeros(11)))
    with pytest.raises(InputError, match="48000 Hz"):
        EchoMuter().process(Sound(np.zeros(10), 48_000), Sound(np.zeros(10)))
    with pytest.raises(InputError, match="Did you mean 'cancel'"):
        echo_filter("cancle")
