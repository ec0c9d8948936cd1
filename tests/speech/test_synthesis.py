# ruff: noqa: RUF001
import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

from nano.device.arbiter import arbiter
from nano.device.shares import process_plan
from nano.errors import InputError, ModelError
from nano.media.sound import join_sounds
from nano.speech import phonemes, piper, synthesis
from nano.speech.phonemes import Phonemizer
from nano.speech.recognition import SpeechRecognizer
from nano.speech.synthesis import Voice
from nano.speech.voice_files import REPOSITORY, VoiceConfig, find_voice
from tests.support.hub import stand_in_hub
from tests.support.speech import WHISPER, silence, words
from tests.support.steady_voice import steady_voice
from tests.support.voices import tiny_voice


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return steady_voice(tmp_path_factory.mktemp("voice"))


@pytest.fixture(scope="module")
def voice(model):
    with Voice.from_pretrained(model, threads=1) as voice:
        yield voice


@pytest.fixture
def tiny(tmp_path):
    with Voice.from_pretrained(tiny_voice(tmp_path / "tiny.onnx")) as voice:
        yield voice


def test_whisper_hears_what_was_written(voice):
    sound = voice.synthesize("<think>Hm.</think>## Warning 🚨\nThe **door** is [open](http://a.b). It is 21°C.")
    # whisper-tiny tends to leave out a lone word with which a recording starts at once.
    sound = join_sounds([silence(0.25).resampled(voice.rate), sound], voice.rate)
    with SpeechRecognizer.from_pretrained(WHISPER) as recognizer:
        heard = recognizer.transcribe(sound, language="en").text
    assert words(heard) == words("warning the door is open it is 21 degrees celsius")


def test_the_split_network_gives_the_samples_of_the_whole_one(voice, model):
    ids = VoiceConfig.read(model).phoneme_ids(voice._phonemes("Nobody has come to the back door."))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": [0.0, 1.0, 0.0]}
    expected = onnxruntime.InferenceSession(model, options).run(None, inputs)[0].ravel()
    frames = voice._network.encode(ids, (0, 1, 0), None, live=False)
    windows = list(voice._network.vocode(frames, False, piper.GROWING_WINDOWS))
    assert len(windows) >= 3
    np.testing.assert_allclose(np.concatenate(windows), expected, atol=1e-4)


def test_live_speech_starts_at_once_and_comes_in_pieces_only_if_the_machine_keeps_up(voice, monkeypatch):
    whole = voice.synthesize("The door is open.")
    assert np.flatnonzero(np.abs(whole.samples) > 0.01)[0] <= 0.02 * voice.rate
    assert 0.08 < whole.samples.std() < 0.18 and np.abs(whole.samples).max() < 1
    for load, (shortest, longest) in {np.inf: (0.2, 0.4), 0: (0.9, 2)}.items():
        monkeypatch.setattr(synthesis, "STREAMING_LOAD", load)
        pieces = list(voice.stream("The door is open.", live=True))
        assert shortest < pieces[0].duration < longest
        np.testing.assert_allclose(join_sounds(pieces, voice.rate).samples, whole.samples, atol=1e-4)
    assert voice.synthesize("The door is open.", speed=2).duration < 0.75 * whole.duration


@pytest.mark.parametrize(
    ("language", "text", "expected"),  # as piper-tts 1.8 has them
    [
        ("en", "Well; is it a bottle, or a button: who knows?", "wˈɛl; ɪz ɪt ɐ bˈɒtəl, ɔːɹ ɐ bˈʌtən: hˌuː nˈəʊz?"),
        ("en", "It is 3.5, or 1,000!", "ɪt ɪz θɹˈiː pɔɪnt fˈaɪv, ɔː wˈɒn θˈaʊzənd!"),
        ("de", "Ich möchte ein Baby.", "ɪc\u0327 mˈœc\u0327tə aɪn bˈeɪbi."),
        ("de", "zum Turm.", "tsʊm tˈʊɐm."),
        ("cmn", "好", "χˈɑu2"),
        ("fr", "Bonjour, un bon vin blanc!", "bɔ̃ʒˈuʁ, œ̃ bˈɔ̃ vˈɛ̃ blˈɑ̃!"),
    ],
)
def test_phonemes_are_those_of_piper(language, text, expected):
    assert Phonemizer(language).phonemes(text) == expected


def test_ids_are_those_of_piper(model):
    expected = [1, 0, 20, 0, 120, 0, 14, 0, 74, 0, 8, 0, 3, 0, 22, 0, 120, 0, 33, 0, 122, 0, 10, 0, 2]
    assert VoiceConfig.read(model).phoneme_ids("hˈaɪ, jˈuː.") == expected


def test_text_is_never_an_option_or_a_command_for_espeak():
    phonemizer = Phonemizer("en")
    assert phonemizer.phonemes("--version") == phonemizer.phonemes("version")
    assert phonemizer.phonemes("[[cat]] \x0150S\0 dog") == phonemizer.phonemes("cat 50S dog")
    assert phonemizer.phonemes("one, ', two?") == phonemizer.phonemes("one, two?")


def test_a_long_sentence_runs_in_bounded_parts_and_loses_nothing(tiny, monkeypatch):
    runs = []
    encode = tiny._network.encode
    monkeypatch.setattr(tiny._network, "encode", lambda ids, *more: runs.append(ids) or encode(ids, *more))
    tiny.synthesize("777,777 " * 8, speed=0.5)
    assert len(runs) > 4 and max(map(len, runs)) <= piper.MOST_PHONEMES + 3
    assert sum(ids.count(tiny._config.ids["v"][0]) for ids in runs) == 8 * 6


def test_speakers_are_chosen_by_name_or_number(tmp_path, tiny):
    with Voice.from_pretrained(tiny_voice(tmp_path / "many.onnx", speakers=["ann", "7", "bob"])) as voice:
        assert voice.speakers == ("ann", "7", "bob")
        hums = {each: voice.synthesize("Hi.", speaker=each).samples.tobytes() for each in (None, "ann", "7", 1, "2")}
        assert hums[None] == hums["ann"] != hums["7"] == hums[1] != hums["2"]
        with pytest.raises(InputError, match="Did you mean 'bob'"):
            voice.stream("Hi.", speaker="bop")
    with pytest.raises(InputError, match="only one speaker"):
        tiny.stream("Hi.", speaker="bob")


def test_a_voice_of_letters_with_clusters_and_replacements(tmp_path):
    ids = {"^": [1], "_": [0], "$": [2], "k": [5], "a": [6], "ai": [7]}
    settings = {"phoneme_id_map": ids, "phoneme_map": {"c": ["k"]}, "vowel_clusters": [["a", "i"]]}
    path = tiny_voice(tmp_path / "letters.onnx", phoneme_type="text", **settings)
    assert VoiceConfig.read(path).phoneme_ids("cai$a") == [1, 0, 5, 0, 7, 0, 6, 0, 2]
    with Voice.from_pretrained(path) as voice:
        assert voice.synthesize("KAKA").duration > voice.synthesize("KAXX").duration


def test_a_voice_downloads_once_and_then_needs_no_network(tmp_path, monkeypatch):
    name = "pt_PT-tugão-x_low"
    tiny_voice(tmp_path / f"voices/pt/pt_PT/tugão/x_low/{name}.onnx", espeak={"voice": "pt"})
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories[REPOSITORY] = tmp_path / "voices"
        with pytest.raises(InputError, match=f"Did you mean '{name}'"):
            find_voice("pt_PT-tugao-low")
        find_voice(name)
        hub.requests.clear()
        with Voice.from_pretrained(name) as voice:
            assert (voice.name, voice.language) == (name, "pt")
        assert hub.requests == []


def test_memory_is_claimed_and_a_shared_voice_is_loaded_again_once_closed(tmp_path):
    path = tiny_voice(tmp_path / "shared.onnx")
    with Voice.from_pretrained(path, use_cache=True) as voice:
        assert Voice.from_pretrained(str(path), use_cache=True) is voice
        assert process_plan()["the voice shared"] > 100e6
    assert "the voice shared" not in process_plan()
    with pytest.raises(ModelError, match="closed"):
        voice.synthesize("Hi.")
    with Voice.from_pretrained(path, use_cache=True) as again:
        assert again.synthesize("Hi.").duration > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"phoneme_type": "pinyin"}, "needs pinyin phonemes"),
        ({"audio": {}}, "lacks 'sample_rate'"),
        ({"phoneme_id_map": {"a": [1]}}, r"lacks '\^'"),
        ({"espeak": {"voice": "../../x"}}, "not a language"),
        ({"espeak": {"voice": "zzz"}}, "espeak-ng failed for the language zzz"),
        ({"num_speakers": 2}, "The voice bad failed"),
    ],
)
def test_bad_settings_are_explained(tmp_path, settings, message):
    with pytest.raises(ModelError, match=message):
        Voice.from_pretrained(tiny_voice(tmp_path / "bad.onnx", **settings))
    assert "the voice bad" not in process_plan()


def test_bad_files_and_arguments_are_explained(tmp_path, tiny, monkeypatch):
    path = tiny_voice(tmp_path / "cut.onnx")
    for data in (path.read_bytes()[:-40], b"", b"<html>Not found</html>"):
        path.write_bytes(data)
        with pytest.raises(ModelError, match=r"Cannot load the voice .*cut\.onnx: it is"):
            Voice.from_pretrained(path)
    for name, message in {"alloy": "Give a Piper name", "../en_US-a-low": "Piper name", "no.onnx": "no file"}.items():
        with pytest.raises(InputError, match=message):
            Voice.check(name)
    for text, speed in (("Hi.", 0), ("Hi.", float("nan")), (None, 1), (b"Hi.", 1)):
        with pytest.raises(InputError):
            tiny.synthesize(text, speed=speed)
    assert tiny.synthesize("🎉").duration == 0
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ModelError, match="apt install espeak-ng"):
        Voice.check()


@pytest.mark.parametrize(("script", "message"), [("exec sleep 60", "no answer"), ("kill -SEGV $$", "status -11")])
def test_a_stalled_or_crashed_espeak_is_reported_and_the_next_sentence_works(tmp_path, monkeypatch, script, message):
    program = tmp_path / "espeak-ng"
    program.write_text(f'#!/bin/sh\nrm {tmp_path}/broken && {script}\nexec {shutil.which("espeak-ng")} "$@"\n')
    program.chmod(0o755)
    (tmp_path / "broken").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    phonemizer = Phonemizer("en")
    with monkeypatch.context() as patch, pytest.raises(ModelError, match=message):
        patch.setattr(phonemes, "TIMEOUT", 0.2 if "sleep" in script else 60)
        phonemizer.phonemes("cat")
    (tmp_path / "broken").unlink(missing_ok=True)
    assert phonemizer.phonemes("cat").startswith("k")


def test_a_waiting_espeak_is_replaced_if_killed_and_ends_on_closing():
    with closing(Phonemizer("en")) as phonemizer:
        phonemizer.prepare()
        phonemizer._spare.kill()
        phonemizer._spare.wait()
        assert phonemizer.phonemes("cat").startswith("k")
        phonemizer.prepare()
        waiting = phonemizer._spare
    assert waiting.poll() is not None


def test_a_stalled_network_is_stopped_and_works_again(voice, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="made no sound"):
        patch.setattr(piper, "TIMEOUT", 0)
        voice.synthesize("This takes far longer than no time at all, on any machine that there is.")
    assert voice.synthesize("Hi.").duration > 0.2


def test_other_models_wait_only_for_live_speech(tiny, monkeypatch):
    waits = []
    session = tiny._network._sessions["vocoder"]
    run = session.run
    monkeypatch.setattr(session, "run", lambda *args: waits.append(arbiter.seconds_to_wait()) or run(*args))
    tiny.synthesize("Hi.")
    tiny.synthesize("Hi.", live=True)
    assert waits[0] == 0 < waits[1]


def test_threads_share_a_voice(tiny):
    texts = ["One.", "Number two.", "And then three."]
    results = {}
    threads = [threading.Thread(target=lambda t=t: results.update({t: tiny.synthesize(t)})) for t in texts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(np.array_equal(results[text].samples, tiny.synthesize(text).samples) for text in texts)


def test_a_program_that_ends_during_synthesis_does_not_abort():
    program = """
import threading, onnxruntime
from nano.speech.synthesis import Voice
voice = Voice.from_pretrained(threads=1)
running = threading.Event()
run = onnxruntime.InferenceSession.run
onnxruntime.InferenceSession.run = lambda *arguments: running.set() or run(*arguments)
threading.Thread(target=lambda: list(voice.stream("The door is open. " * 50)), daemon=True).start()
running.wait()
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120).returncode == 0
