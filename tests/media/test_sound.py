import numpy as np
import pytest

from nano import NanoError
from nano.media.sound import Resampler, Sound, join_sounds


def tone(rate, seconds=0.5, pitch=440):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
def test_a_stream_in_pieces_is_resampled_to_the_same_tone(rate):
    resampler = Resampler(16000)
    pieces = [resampler.convert(Sound(piece, rate)) for piece in np.array_split(tone(rate), 37)]
    joined = join_sounds([*pieces, resampler.flush()], 16000)
    assert len(joined.samples) == 8000
    np.testing.assert_allclose(joined.samples[100:-100], tone(16000)[100:-100], atol=2e-3)
    np.testing.assert_allclose(joined.samples, Sound(tone(rate), rate).resampled(16000).samples, atol=1e-6)


def test_every_16_bit_level_survives_and_louder_samples_are_clipped():
    levels = np.arange(-32768, 32768).astype(np.int16)
    assert np.array_equal(Sound.from_pcm16(levels.tobytes()).pcm16(), levels)
    assert Sound(np.array([-2.0, 2.0])).pcm16().tolist() == [-32768, 32767]


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros((4, 2)), 16000, "one channel"),
        (np.zeros(4, np.int32), 16000, "int32"),
        (np.array([np.nan]), 16000, "NaN"),
        (np.zeros(4), 16, "sample rate"),
    ],
)
def test_a_wrong_sound_is_refused(samples, rate, cause):
    with pytest.raises(NanoError, match=cause):
        Sound(samples, rate)
