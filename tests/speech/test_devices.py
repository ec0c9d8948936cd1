"""Microphones and speakers, on a real PulseAudio through PortAudio and ALSA, and on made-up sound cards."""

import json
import os
import shutil
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from nano.cli.sound_checks import sound as check_sound
from nano.errors import Busy, InputError, NanoError
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.speech.devices import SoundDevice, SoundDeviceError, SoundInput, list_devices, microphone, process, stream
from nano.speech.devices.choice import DeviceInfo, choose_device
from nano.speech.devices.played import PlayedSound, StreamClock
from nano.speech.vad import VoiceDetector
from tests.support import pulse as pulse_audio
from tests.support.speech import recorded

USB = {"name": "USB Speakerphone: Audio (hw:2,0)", "rates": [44_100]}
HDMI = {"name": "HDA: HDMI 0 (hw:0,3)", "rates": [48_000]}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def listen(source, seconds):
    pieces = [source.read(120)]
    while sum(piece.duration for piece in pieces) < seconds:
        pieces.append(source.read(120))
    return join_sounds(pieces, SPEECH_RATE)


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def tone(seconds, rate=22_050):
    return Sound(0.5 + 0.25 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate), rate)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(stream, "RETRY_SECONDS", (0.05,))
    monkeypatch.setattr(stream, "STALL_SECONDS", 120)


@pytest.fixture
def plug_in(tmp_path, monkeypatch, system):
    """Gives a function that says which made-up cards there are."""
    shutil.copy(Path(pulse_audio.__file__).with_name("sound_cards.py"), tmp_path / "sounddevice.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    system({"proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 6000000 kB"})

    def plug_in(*cards):
        (tmp_path / "new.json").write_text(json.dumps(cards))
        (tmp_path / "new.json").replace(tmp_path / "cards.json")

    return plug_in


@pytest.fixture
def pulse(monkeypatch):
    if not pulse_audio.is_installed() or not find_spec("sounddevice"):
        pytest.skip("needs the voice extra, and: apt install pulseaudio libasound2-plugins libportaudio2")
    with pulse_audio.Pulse() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_pulseaudio_plays_is_heard_without_its_echo_and_comes_back(pulse, capfd):
    problems = []
    with (
        SoundDevice("speaker", problems.append) as speaker,
        SoundInput("loopback", problems.append, echo="off") as plain,
        SoundInput("loopback", problems.append) as cancelled,
    ):
        listen(cancelled, 0.2)
        speaker.play(Sound(recorded("dashwood")[0].samples[: 3 * SPEECH_RATE // 2]))
        eventually(lambda: not speaker.queued)
        assert VoiceDetector().probabilities(listen(plain, 1.5)).max() > 0.9
        assert VoiceDetector().probabilities(listen(cancelled, 1.5)).max() < 0.5
        cancelled.close()

        pulse.kill()
        eventually(lambda: len(problems) == 2)
        pulse.start()
        eventually(lambda: len(problems) == 4)
        assert all("is lost" in problem for problem in problems[:2]) and problems[2:] == [None, None]
        plain.read(0)
        speaker.play(tone(100))
        eventually(lambda: listen(plain, 0.1).samples.mean() > 0.4)
        speaker.stop()
        eventually(lambda: np.abs(listen(plain, 0.1).samples).max() < 0.01)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("rate", [44_100, 32_000])
def test_a_stereo_card_with_one_rate_keeps_the_pitch_and_the_length(plug_in, tmp_path, capfd, rate):
    plug_in(HDMI, USB | {"rates": [rate]})
    with SoundInput("usb", echo="off") as source, SoundDevice("1") as speaker:
        assert pitch(listen(source, 0.5).samples, SPEECH_RATE) == pytest.approx(1000, abs=3)
        assert [speaker.play(tone(0.5)), speaker.play(tone(0.25, 8000))] == [0, 0.5]
        eventually(lambda: not speaker.queued)
        assert speaker.position == 0.75
    played = np.fromfile(tmp_path / "played", "<i2")
    played = played[played != 0]
    assert len(played) / rate == pytest.approx(0.75, abs=0.005)
    assert pitch(played - played.mean(), rate) == pytest.approx(440, abs=3)
    assert capfd.readouterr().err == ""


def test_stopping_drops_the_queue_and_the_next_sound_starts_there(plug_in, tmp_path):
    plug_in(HDMI)
    with SoundDevice() as speaker:
        speaker.play(tone(100, 48_000))
        eventually(lambda: speaker.position > 0.1)
        speaker.stop()
        position = speaker.position
        assert speaker.queued == 0 and speaker.play(Sound(np.full(4800, -0.5), 48_000)) == position
        eventually(lambda: not speaker.queued)
        with pytest.raises(Busy, match="at most 300 s"):
            speaker.play(tone(301, 1000))
    played = np.fromfile(tmp_path / "played", "<i2")
    assert position - 1e-6 <= (played > 0).sum() / 48_000 < 50 and (played < 0).sum() == 4800
    with pytest.raises(NanoError, match="not open"):
        speaker.play(tone(1))


def test_an_unplugged_card_is_found_again_under_other_numbers(plug_in):
    plug_in(HDMI, USB)
    problems = []
    with SoundInput(1, problems.append, echo="mute") as source, SoundDevice("USB", lambda problem: None) as speaker:
        listen(source, 0.1)
        plug_in(HDMI, HDMI | {"name": "Webcam: Audio (hw:2,0)"})
        eventually(lambda: source.problem and speaker.problem)
        eventually(lambda: speaker.play(tone(1)) >= 0 and speaker.skipped_seconds and not speaker.queued)
        plug_in(USB | {"name": "USB Speakerphone: Audio (hw:3,0)"}, HDMI)
        eventually(lambda: len(problems) == 2)
        assert "No such device" in problems[0] and problems[1] is None and "hw:3,0" in source.name
        source.read(0)
        assert listen(source, 0.1).samples.any()
    source.read(0)
    assert source.read() is None


def test_a_driver_that_hangs_is_reported_and_leaves_no_process(plug_in, monkeypatch):
    monkeypatch.setattr(stream, "STALL_SECONDS", 0.05)
    monkeypatch.setattr(stream, "RETRY_SECONDS", (120,))
    monkeypatch.setattr(process, "_EXIT_SECONDS", 0.1)
    plug_in(USB | {"stuck": True})
    with SoundDevice(on_problem=lambda problem: None) as speaker:
        speaker.play(tone(10))  # far more than a socket holds
        eventually(lambda: speaker.problem and not speaker.queued)
        assert "no answer" in speaker.problem
    assert speaker._process._child.wait(120) == -9


def test_lost_sound_is_counted_and_logged_once(plug_in, monkeypatch, caplog):
    plug_in(USB | {"overruns": 3})
    with SoundInput(echo="off") as source:
        listen(source, 0.2)
        assert source.overruns == 3 and len(caplog.records) == 1
    plug_in(USB)
    monkeypatch.setattr(microphone, "MOST_UNREAD_BLOCKS", 5)
    with SoundInput(echo="off") as source:
        eventually(lambda: source.overruns > 5)
        assert source.read(0).duration < 0.11


def test_threads_take_shorter_turns_only_while_a_microphone_is_open(plug_in):
    plug_in(USB)
    usual = sys.getswitchinterval()
    with SoundInput():
        with SoundInput(echo="off"):
            pass
        assert sys.getswitchinterval() < usual / 10
    assert sys.getswitchinterval() == usual


def test_what_keeps_a_device_from_opening_is_named(plug_in, system, tmp_path, monkeypatch):
    def refusal(device=None):
        with pytest.raises(NanoError) as error:
            SoundInput(device).open()
        return str(error.value)

    plug_in()
    assert "There is no microphone. Plug one in" in refusal()
    plug_in(HDMI, USB | {"busy": True})
    assert "Device unavailable" in refusal("USB")
    system({"proc/asound/cards": " 1 [S330           ]: USB-Audio - Anker S330\n      Anker S330 at usb-1\n"})
    assert "'Anker S330' is plugged in, but is busy" in refusal("anker")
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    assert "apt install libportaudio2" in refusal() and "libportaudio2" in check_sound(None).fix
    (tmp_path / "sounddevice.py").write_text("import no_such_module")
    assert ".[voice]" in refusal()
    (tmp_path / "sounddevice.py").write_text("import os; os._exit(1)")
    with pytest.raises(SoundDeviceError, match="cannot be listed"):
        list_devices()


def test_a_choice_must_fit_one_device(system):
    names = ["sysdefault", "default", "USB A: Audio", "USB B: Audio"]
    devices = [DeviceInfo(number, name, 1, number != 2, number == 1, False) for number, name in enumerate(names)]
    assert [choose_device(devices, wanted, "input").number for wanted in (None, "Default", "usb b", 2)] == [1, 1, 3, 2]
    assert choose_device(devices, "usb", "output").number == 3
    with pytest.raises(InputError, match=r"Several microphones match 'usb'.*2 \(USB A"):
        choose_device(devices, "usb", "input")
    with pytest.raises(SoundDeviceError, match=r"There is no speaker 2\. Choose from: 0"):
        choose_device(devices, 2, "output")
    for mistake in "", -1, 1.5, True:
        with pytest.raises(InputError, match="part of its name"):
            SoundDevice(mistake)


def test_the_reference_holds_still_under_jitter_and_follows_a_drifting_clock():
    rng = np.random.default_rng(0)
    speaker, clock = PlayedSound(), StreamClock()
    offsets = []
    for block in range(3000):
        numbers = np.arange(320 * block, 320 * (block + 1))
        speaker.add(Sound(numbers / 2**20), 0.02 * block + rng.exponential(0.01), False)
        clock.advance(320, 0.02 * block * (1 - 0.002) - 0.1 + rng.exponential(0.01), False)
        offsets.append(round(speaker.during(clock, 320)[0] * 2**20) - numbers[0])
    true_offsets = (-0.1 - 0.002 * 0.02 * np.arange(3000)) * SPEECH_RATE
    assert np.abs(offsets - true_offsets)[50:].max() < 0.07 * SPEECH_RATE and len(set(offsets[50:])) <= 3


def test_the_doctor_lists_devices_and_only_advises(plug_in, system, monkeypatch):
    plug_in(USB, *({"name": f"APE: - (hw:1,{number})", "rates": [48_000]} for number in range(20)))
    system({"proc/asound/cards": " 3 [C920   ]: USB-Audio - Webcam C920\n", "dev/snd/pcmC2D0c": ""})
    monkeypatch.setenv("PATH", "")
    finding = check_sound(None)
    assert finding.status == "ok" and finding.fix == "If nano should speak: sudo apt install espeak-ng"
    assert f"Microphone 0: {USB['name']} (the default)\n" in finding.summary and "and 19 more" in finding.summary
    assert "Webcam C920 is in use" in finding.summary and len(finding.details["devices"]) == 21

    monkeypatch.setattr(os, "access", lambda path, mode: False)
    finding = check_sound(None)
    assert finding.status == "warning" and "usermod -aG audio" in finding.fix
    monkeypatch.setattr("nano.cli.sound_checks.find_spec", lambda name: None)
    finding = check_sound(None)
    assert finding.status == "ok" and ".[voice]" in finding.fix
