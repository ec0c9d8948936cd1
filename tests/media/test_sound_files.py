"""Sound files of many kinds, made by the ffmpeg program, and what is said about broken ones."""

import io
import random
import subprocess
import tracemalloc
import wave

import numpy as np
import pytest

from nano.errors import InputError
from nano.media.sound import SPEECH_RATE, join_sounds
from nano.media.sound_files import read_sound
from tests.support.peers import Peer
from tests.support.tools import require_program

SECONDS = 4
KINDS = {
    "mono.wav": "-ar 16000",
    "stereo.wav": "-ar 44100 -ac 2 -c:a pcm_s24le",
    "phone.wav": "-ar 8000 -c:a pcm_mulaw",
    "bytes.wav": "-ar 11025 -c:a pcm_u8",
    "array.wav": "-ar 16000 -af pan=8c|" + "|".join(f"c{channel}=c0" for channel in range(8)),
    "a.aiff": "-ar 22050",
    "a.flac": "-ar 96000",
    "a.mp3": "-ar 22050",
    "a.opus": "-compression_level 0",
    "a.ogg": "-ar 22050",
    "a.m4a": "-ar 16000 -movflags faststart",
    "a.webm": "-compression_level 0",
    "video.mkv": "-map 0 -map 1 -c:v mpeg4 -c:a flac",
    "video.mp4": "-map 0 -map 1 -c:v mpeg4 -ar 16000 -movflags faststart",
}
WITHOUT_LENGTH = {
    "a.aac": "-ar 16000",
    "plain.mp3": "-q:a 5 -write_xing 0",
    "video.ts": "-map 0 -map 1 -c:v mpeg2video -c:a mp2",
    "live.webm": "-live 1 -compression_level 0",
}


def tone(seconds, rate=SPEECH_RATE):
    return 0.25 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)


def wav_bytes(channels):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((len(channels), 2, SPEECH_RATE, 0, "NONE", ""))
        file.writeframes((np.stack(channels, axis=1) * 32767).astype("<i2").tobytes())
    return data.getvalue()


@pytest.fixture(scope="module")
def files(made_once):
    def fill(folder):
        command = f"-v error -f lavfi -i aevalsrc=0.25*sin(2*PI*440*t):d={SECONDS}:s=48000"
        command += f" -f lavfi -i color=s=32x32:r=25:d={SECONDS + 2}"
        others = {"silent.mp4": "-map 1 -c:v mpeg4", "late.mkv": "-map 0 -map 1 -c:v mpeg4 -af asetpts=PTS+1/TB"}
        others["gap.mkv"] = r"-af aselect=not(between(t\,1\,2)) -c:a pcm_s16le"
        others["float.wav"] = "-ar 16000 -c:a pcm_f32le"
        for name, options in (KINDS | WITHOUT_LENGTH | others).items():
            command += f" {options} {name}" if "-map" in options else f" -map 0 {options} {name}"
        subprocess.run([require_program("ffmpeg"), *command.split()], cwd=folder, check=True)

    return made_once("sound-files", fill)


def read(file):
    warnings = []
    return join_sounds(read_sound(file, warn=warnings.append), SPEECH_RATE), warnings


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("name", KINDS | WITHOUT_LENGTH)
def test_any_format_gives_the_tone_and_no_warning(files, name):
    sound, warnings = read(files / name)
    assert warnings == []
    assert sound.duration == pytest.approx(SECONDS, abs=0.15)
    second = sound.samples[SPEECH_RATE : 2 * SPEECH_RATE]
    assert np.abs(np.fft.rfft(second)).argmax() == 440
    assert second.std() == pytest.approx(tone(1).std(), rel=0.35 if name == "stereo.wav" else 0.06)


def test_samples_are_exact_from_an_open_file_at_any_position_and_from_a_pipe():
    data = wav_bytes([tone(3)])
    expected = np.frombuffer(data[44:], "<i2") / 32768
    within = io.BytesIO(b"before" + data)
    within.seek(6)
    unknown_sizes = data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]
    for file in (within, Pipe(data), Pipe(unknown_sizes), io.BytesIO(unknown_sizes)):
        sound, warnings = read(file)
        assert np.array_equal(sound.samples, expected) and warnings == []
    assert not within.closed


def test_channels_are_averaged_unless_they_cancel_out():
    assert np.allclose(read(io.BytesIO(wav_bytes([tone(1), 0 * tone(1)])))[0].samples, tone(1) / 2, atol=1e-4)
    assert np.allclose(read(io.BytesIO(wav_bytes([tone(1), -tone(1)])))[0].samples, tone(1), atol=1e-4)


def test_an_inverted_channel_is_noticed_through_noise():
    left, right = np.random.default_rng(0).normal(0, 0.03, (2, SPEECH_RATE))
    sound, _ = read(io.BytesIO(wav_bytes([left + tone(1), right - 0.8 * tone(1)])))
    assert np.allclose(sound.samples, left + tone(1), atol=1e-4)


def test_a_piped_mp4_whose_index_comes_last_is_not_called_damaged(tmp_path):
    path = tmp_path / "phone.m4a"
    subprocess.run(
        [require_program("ffmpeg"), *f"-v error -f lavfi -i anoisesrc=d=3 -c:a alac {path}".split()], check=True
    )
    assert read(path)[0].duration == pytest.approx(3, abs=0.1)
    with pytest.raises(InputError, match="cannot be piped"):
        read(Pipe(path.read_bytes()))


def test_the_rate_may_change_on_the_way(files):
    joined = (files / "plain.mp3").read_bytes() + (files / "a.mp3").read_bytes()
    assert read(io.BytesIO(joined))[0].duration == pytest.approx(2 * SECONDS, abs=0.3)


def test_sound_stays_in_step_with_the_pictures(files):
    late, warnings = read(files / "late.mkv")
    assert np.flatnonzero(np.abs(late.samples) > 0.1)[0] / SPEECH_RATE == pytest.approx(1, abs=0.05) and not warnings
    broken, warnings = read(files / "gap.mkv")
    assert broken.duration == pytest.approx(SECONDS, abs=0.05)
    assert not broken.samples[18_000:30_000].any() and "first at 1.0 s" in warnings[0]


@pytest.mark.parametrize("name", KINDS)
def test_a_truncated_file_gets_a_warning(files, name):
    data = (files / name).read_bytes()
    sound, warnings = read(io.BytesIO(data[: len(data) * 3 // 4]))
    assert 0.5 < sound.duration < SECONDS
    assert warnings == [f"The file is cut short or damaged. Only {sound.duration:.1f} s of it could be read."]


@pytest.mark.parametrize("name", ["mono.wav", "a.flac", "a.webm"])
def test_a_truncated_pipe_gets_a_warning(files, name):
    data = (files / name).read_bytes()
    assert read(Pipe(data))[1] == []
    assert "cut short" in read(Pipe(data[: len(data) // 2]))[1][0]


@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.opus", "a.m4a", "a.aac", "a.webm"])
def test_a_hole_in_a_file_gets_a_warning(files, name):
    data = bytearray((files / name).read_bytes())
    hole = slice(len(data) // 2, len(data) * 7 // 10)
    data[hole] = bytes(len(data[hole]))
    assert "damaged" in read(io.BytesIO(data))[1][0]


def test_samples_that_are_no_numbers_get_a_warning(files):
    data = (files / "float.wav").read_bytes()
    sound, warnings = read(io.BytesIO(data[:-8] + np.array([np.nan, np.inf], "<f4").tobytes()))
    assert sound.duration == SECONDS and "damaged" in warnings[0]


def test_a_file_without_sound_is_refused_with_the_reason(files, tmp_path):
    contents = {"empty.wav": b"", "header.wav": wav_bytes([tone(0)]), "words.wav": b"Not sound.\n" * 50}
    contents["call.ul"] = b"\xff" * 8000
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    reasons = {
        tmp_path / "call.ul": "no header that gives its sample rate",
        tmp_path / "empty.wav": "it is empty",
        tmp_path / "header.wav": "holds no sound",
        tmp_path / "words.wav": "not an audio or video file",
        tmp_path / "missing.wav": "No such file",
        tmp_path: "Is a directory",
        files / "silent.mp4": "holds no sound",
    }
    for path, reason in reasons.items():
        with pytest.raises(InputError, match=f"Cannot read {path}: .*{reason}"):
            read(path)
    for wrong in (b"bytes", np.zeros(10), io.StringIO("text")):
        with pytest.raises(InputError, match="binary mode"):
            read(wrong)


def test_a_failing_disk_is_an_error_and_not_the_end():
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 100_000:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(InputError, match="Input/output error"):
        read(Failing(wav_bytes([tone(10)])))


def test_a_playlist_opens_no_file_and_no_url(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.aac").write_bytes((files / "a.aac").read_bytes())
    with Peer(lambda connection: None) as peer:
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        lists = {
            "files.ffconcat": "ffconcat version 1.0\nfile private.aac\n",
            "file.m3u8": playlist.format("private.aac"),
            "url.m3u8": playlist.format(f"{peer.url}/a.aac"),
        }
        for name, text in lists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(InputError, match="Playlists are not followed"):
                read(name)
        for name in (f"{peer.url}/a.aac", "concat:private.aac"):
            with pytest.raises(InputError, match="No such file"):
                read(name)
        assert peer.connections == 0


def test_random_damage_gives_sound_or_an_input_error(files):
    generator = random.Random(0)
    refused = 0
    for name in [*KINDS, *WITHOUT_LENGTH] * 3:
        data = bytearray((files / name).read_bytes()[:20_000])
        for _ in range(6):
            data[generator.randrange(generator.choice([60, 600, len(data)]))] = generator.randrange(256)
        try:
            assert read(io.BytesIO(data))[0].duration > 0
        except InputError:
            refused += 1
    assert 0 < refused < 40


def test_a_long_file_is_read_in_little_memory():
    file = io.BytesIO(wav_bytes([np.zeros(100 * SPEECH_RATE, np.float32)]))
    tracemalloc.start()
    try:
        seconds = sum(piece.duration for piece in read_sound(file))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seconds == pytest.approx(100) and peak < 2_000_000
