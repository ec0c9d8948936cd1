import io
import subprocess
import wave

import numpy as np
import pytest

from nano.errors import InputError
from nano.files import DiskError
from nano.media.sound import Sound
from nano.media.sound_encoding import encode_sound, save_sound
from tests.support.tools import require_program

RATE = 22050
TONE = np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE) / 2
HALVES = [Sound(half, RATE) for half in np.split(TONE, 2)]


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("wav", "pcm_s16le", RATE),
        ("flac", "flac", RATE),
        ("mp3", "mp3", RATE),
        ("opus", "opus", 48000),
        ("aac", "aac", RATE),
    ],
)
def test_ffmpeg_reads_a_stream_that_began_before_the_sound_ended(name, codec, rate):
    sounds = iter(HALVES)
    stream = encode_sound(sounds, name)
    early = next(stream)
    assert sounds.__length_hint__() == 1 and len(early) > 1000
    command = [require_program("ffmpeg"), "-i", "-", "-f", "f32le", "-ar", "16000", "-"]
    result = subprocess.run(command, input=early + b"".join(stream), capture_output=True, check=True)
    described = next(line for line in result.stderr.decode().splitlines() if "Audio:" in line)
    assert f"Audio: {codec}" in described and f"{rate} Hz" in described
    samples = np.frombuffer(result.stdout, np.float32)
    assert 1 <= len(samples) / 16000 < 1.15
    assert np.abs(np.fft.rfft(samples, 16000)).argmax() == 440
    assert samples[4000:12000].std() == pytest.approx(TONE.std(), rel=0.1)


def test_a_file_and_a_list_have_their_length_in_the_header(tmp_path):
    save_sound(iter(HALVES), tmp_path / "tone.WAV")
    data = (tmp_path / "tone.WAV").read_bytes()
    assert data == b"".join(encode_sound(HALVES, "wav"))
    with wave.open(io.BytesIO(data)) as file:
        assert (file.getnchannels(), file.getframerate(), file.getnframes()) == (1, RATE, RATE)
        assert file.readframes(RATE) == Sound(TONE, RATE).pcm16().tobytes()
    with wave.open(io.BytesIO(b"".join(encode_sound([], "wav")))) as file:
        assert file.getnframes() == 0


def test_pcm_is_resampled_without_a_seam():
    samples = Sound.from_pcm16(b"".join(encode_sound(iter(HALVES), "pcm", 24000)), 24000).samples
    expected = np.sin(2 * np.pi * 440 * np.arange(24000) / 24000) / 2
    np.testing.assert_allclose(samples[100:-100], expected[100:-100], atol=1e-3)


def test_mistakes_are_found_before_any_sound_is_made_and_a_failure_keeps_the_old_file(tmp_path):
    def failing():
        yield HALVES[0]
        raise RuntimeError("no more")

    with pytest.raises(InputError, match="Unknown sound format"):
        encode_sound(failing(), "midi")
    with pytest.raises(InputError, match="cannot have the rate 22050"):
        encode_sound(failing(), "opus", RATE)
    with pytest.raises(InputError, match=r"\.wav"):
        save_sound(failing(), tmp_path / "tone.txt")
    with pytest.raises(DiskError, match="No such file"):
        save_sound(failing(), tmp_path / "missing/tone.wav")
    (tmp_path / "old.mp3").write_bytes(b"old")
    with pytest.raises(RuntimeError):
        save_sound(failing(), tmp_path / "old.mp3")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
