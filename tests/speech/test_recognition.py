"""Recognition with the real whisper-tiny, on recorded speech."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.word_errors import word_errors
from nano.cli import run_alone, transcribe
from nano.device.shares import process_plan
from nano.errors import InputError, NanoError
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.speech.recognition import Cancelled, SpeechRecognizer
from tests.support.speech import WHISPER, recorded, recorded_file, silence, words
from tests.support.tools import require_program


def test_a_sentence_is_heard_at_any_rate_and_level(recognizer):
    sound, text = recorded("young man")
    for variant in (Sound(sound.samples / 500), Sound(sound.resampled(44_100).samples * 32768, 44_100)):
        transcript = recognizer.transcribe(variant)
        assert words(transcript.text) == words(text)
        assert (transcript.language, transcript.warnings) == ("en", ())
        assert transcript.duration == pytest.approx(sound.duration, abs=0.01)


@pytest.mark.parametrize("name", ["hello", "vm-no", "activated"])
def test_a_single_word_is_heard_in_a_live_turn(recognizer, name):
    sound, text = recorded(name)
    assert words(recognizer.transcribe(sound, language="English", live=True).text) == words(text)


def test_silence_and_noise_give_no_text(recognizer):
    seconds = np.arange(3 * SPEECH_RATE) / SPEECH_RATE
    hiss = np.random.default_rng(0).normal(0, 0.1, len(seconds))
    hum = np.sin(2 * np.pi * 50 * seconds) / 3
    sounds = [silence(0), silence(0.001), silence(70), Sound(hiss), Sound(hiss / 1000), Sound(hum), recorded("beep")[0]]
    for sound in sounds:
        transcript = recognizer.transcribe(sound)
        assert (transcript.segments, transcript.language, transcript.duration) == ((), None, sound.duration)


def test_the_language_is_detected_and_translated(recognizer, tmp_path):
    german = "Guten Morgen. Ich habe eine Frage. Wo ist mein Auto?"
    subprocess.run([require_program("espeak-ng"), "-vde", "-s140", "-w", tmp_path / "de.wav", german], check=True)
    transcript = recognizer.transcribe(tmp_path / "de.wav")
    assert transcript.language == "de" and {"ich", "frage"} <= set(words(transcript.text))
    translation = recognizer.transcribe(tmp_path / "de.wav", translate=True)
    assert translation.language == "de" and {"i", "question"} <= set(words(translation.text))


def test_a_prompt_sets_the_spelling(recognizer):
    sound, _ = recorded("dashwood")
    assert "John" in recognizer.transcribe(sound).text
    assert "Jon " in recognizer.transcribe(sound, prompt="Mister Jon Dashwood met Jon's sister.").text


def test_a_long_recording_loses_and_doubles_nothing(recognizer):
    names = ["young man", "all-circuits-busy-now", "agent-pass", "amiable", "check-number-dial-again", "selfish"]
    names += ["conf-onlyperson", "three cards", "invalid", "vm-tocancel"]
    speech = join_sounds((recorded(name)[0] for name in names), SPEECH_RATE)
    assert speech.duration > 31
    stream = recognizer.stream(join_sounds([silence(100), speech, silence(100)], SPEECH_RATE))
    segments = [next(stream)]
    assert stream.language == "en" and stream.duration < 150
    segments += stream
    heard = "".join(segment.text for segment in segments)
    assert word_errors(" ".join(recorded(name)[1] for name in names), heard) <= 5, heard
    times = [time for segment in segments for time in (segment.start, segment.end)]
    assert times == sorted(times)
    assert (times[0], times[-1]) == pytest.approx((100, 100 + speech.duration), abs=1)


def test_a_distant_speaker_is_heard_beside_a_near_one(recognizer):
    sounds, texts = zip(*map(recorded, ["conf-invalid", "privacy-unident", "queue-youarenext"]), strict=True)
    levelled = (Sound(sound.samples * gain) for sound, gain in zip(sounds, [0.01, 1, 0.01], strict=True))
    heard = recognizer.transcribe(join_sounds(levelled, SPEECH_RATE), language="en").text
    assert word_errors(" ".join(texts), heard) <= 2


def test_threads_get_their_own_texts(recognizer):
    names = ["young man", "hello"]
    with ThreadPoolExecutor(2) as pool:
        texts = pool.map(lambda name: recognizer.transcribe(recorded(name)[0], live=name == "hello").text, names)
        assert list(map(words, texts)) == [words(recorded(name)[1]) for name in names]


def test_a_cancelled_transcription_stops(recognizer):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(Cancelled):
        recognizer.transcribe(silence(1), cancel=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "Klingon"}, "Unknown language"),
        ({"language": "auto"}, "give none"),
        ({"language": "yue"}, "does not know Cantonese"),
        ({"temperature": 2}, "from 0 to 1"),
        ({"prompt": 3}, "Expected text"),
    ],
)
def test_options_are_checked_before_the_file_is_opened(recognizer, options, message):
    with pytest.raises(InputError, match=message):
        recognizer.stream("missing.wav", **options)


def test_a_shared_recognizer_holds_its_memory_until_it_is_closed():
    before = process_plan().get("Speech recognition", 0)
    with SpeechRecognizer.from_pretrained(WHISPER, use_cache=True) as first:
        assert SpeechRecognizer.from_pretrained(WHISPER, use_cache=True) is first
        assert process_plan()["Speech recognition"] > before
    assert process_plan().get("Speech recognition", 0) == before
    with pytest.raises(NanoError, match="closed"):
        first.transcribe(recorded("hello")[0])


def run_command(*arguments):
    return run_alone(transcribe, "nano-edge transcribe", ["--model", WHISPER, *map(str, arguments)])


def test_the_command_prints_a_line_for_each_file_and_goes_on_after_a_bad_one(tmp_path, capfd):
    whole = recorded_file("young man")
    (tmp_path / "cut.wav").write_bytes(whole.read_bytes()[:-6000])
    assert run_command(tmp_path / "missing.wav", whole, tmp_path / "cut.wav", "--json", "--timestamps") == 1
    missing, good, cut = map(json.loads, capfd.readouterr().out.splitlines())
    assert "No such file" in missing["error"] and "text" not in missing
    assert words(good["text"]) == words(recorded("young man")[1]) and "warnings" not in good
    assert (good["file"], good["language"], good["duration"]) == (str(whole), "en", 2.99)
    assert good["segments"][-1]["end"] == pytest.approx(2.8, abs=0.3)
    assert "cut short" in cut["warnings"][0] and cut["text"]


def test_the_command_prints_text_or_subtitles(capfd):
    assert run_command(recorded_file("beep"), recorded_file("all-circuits-busy-now")) == 0
    assert capfd.readouterr().out == "\nAll circuits are busy now.\n"
    assert run_command(recorded_file("all-circuits-busy-now"), "--srt") == 0
    number, times, text = capfd.readouterr().out.strip().splitlines()
    assert (number, text) == ("1", "All circuits are busy now.") and times.startswith("00:00:00,")


@pytest.mark.parametrize(
    ("flags", "status"), [("--language Elvish", 2), ("b.wav --srt", 2), ("--timestamps", 2), ("--json", 1)]
)
def test_the_command_finds_a_mistake_before_it_loads_a_model(monkeypatch, flags, status):
    monkeypatch.setattr(transcribe, "SpeechRecognizer", lambda *arguments, **options: pytest.fail("It loaded."))
    assert run_command("missing.wav", *flags.split()) == status
