"""Windows, loops and fallbacks. Whisper misbehaves only by chance, so a script stands in for its logits here."""

import itertools
import threading
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from nano.device.arbiter import arbiter
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.prompt.tokenizer import Tokenizer
from nano.speech.segment_stream import SegmentStream
from nano.speech.whisper_decoding import Cancelled, Request, WindowDecoder
from tests.support.speech import recorded, silence, whisper_folder

END, NO_SPEECH, TRANSCRIBE, NO_TIMESTAMPS = 50257, 50362, 50359, 50363
LOOP = " Go" + " on and" * 200


class ScriptedModel:
    """Writes the text that `script` gives for a window's seconds of sound and the number of the attempt."""

    mel_bins, max_frames, max_tokens, vocab_size = 80, 3000, 448, 51865

    def __init__(self):
        self.folder = whisper_folder()
        self._tokenizer = Tokenizer(self.folder)

    def start(self, script, no_speech, sureness, on_step):
        self._sureness = sureness
        self._script, self._no_speech, self._on_step = script, no_speech, on_step
        self.attempts = []
        self.turns = 0

    @contextmanager
    def window(self, features):
        self.turns += 1
        self._features = features
        yield self

    def logits(self, tokens, positions=None):
        self._on_step()
        if positions:
            sounding = np.flatnonzero(self._features.max(0) > self._features.min())
            self.attempts.append((sounding[-1] / 100, self._features.shape[1]))
            self._text = [*self._tokenizer.encode(self._script(self.attempts[-1][0], len(self.attempts))), END]
            self._prompt_length = len(tokens)
        logits = np.zeros((len(positions or [-1]), self.vocab_size), np.float32)
        logits[0, NO_SPEECH] = 30 * self._no_speech
        logits[-1, self._text[len(tokens) - self._prompt_length]] = self._sureness
        return logits


class RecordingDecoder(WindowDecoder):
    def decode(self, samples, request):
        self.lengths.append(len(samples))
        return super().decode(samples, request)


@pytest.fixture(scope="module")
def decoder():
    return RecordingDecoder(ScriptedModel())


@pytest.fixture
def run(decoder):
    def run(sounds, script, no_speech=False, sureness=30, on_step=lambda: None, **options):
        decoder.model.start(script, no_speech, sureness, on_step)
        decoder.lengths = []
        usual = {"language": "en", "translate": False, "context": [], "timestamps": False, "temperature": None}
        request = Request(**(usual | {"live": False, "cancel": None} | options))
        stream = SegmentStream(decoder, lambda warn: (sound for sound in sounds), request)
        return list(stream), stream

    return run


def texts(segments):
    return [segment.text for segment in segments]


def timed(text, end):
    return f"<|0.00|>{text}<|{min(round(end * 5) / 5, 30):.2f}|>"


def test_a_loop_is_stopped_early_and_sampled_again(run, decoder):
    steps = itertools.count()
    script = lambda seconds, attempt: LOOP if attempt < 3 else " Go on."  # noqa: E731
    (segment,), stream = run([recorded("young man")[0]], script, on_step=steps.__next__)
    assert (segment.text, segment.temperature, stream.warnings) == (" Go on.", 0.4, [])
    assert next(steps) < 70


def test_a_loop_that_never_ends_is_cut_with_a_warning(run):
    segments, stream = run([recorded("young man")[0]], lambda *_: LOOP)
    assert texts(segments) == [" Go on and"]
    assert stream.warnings == ["Whisper looped between 0.0 s and 3.0 s. Some words there may be missing."]


@pytest.mark.parametrize(
    ("quick", "frames"),
    [(" Go on.", [1000]), (" Go on. Go on", [1000, 3000]), (LOOP, [1000, 3000])],
    ids=["sound", "doubled", "loop"],
)
def test_a_live_turn_gets_the_full_context_only_if_the_short_one_fails(run, decoder, quick, frames):
    segments, _ = run([recorded("young man")[0]], lambda _, attempt: quick if attempt == 1 else " Go on.", live=True)
    assert texts(segments) == [" Go on."]
    assert [frames for _, frames in decoder.model.attempts] == frames


def test_a_file_always_gets_the_full_context(run, decoder):
    run([recorded("hello")[0]], lambda *_: " Hello.")
    assert [frames for _, frames in decoder.model.attempts] == [3000]


def test_whispers_sense_of_silence_counts_only_with_an_unsure_text(run):
    speech = [recorded("young man")[0]]
    assert texts(run(speech, lambda *_: " Sure.", no_speech=True)[0]) == [" Sure."]
    segments, stream = run(speech, lambda *_: " Unsure.", no_speech=True, sureness=9)
    assert not segments and "could make out no words" in stream.warnings[0]


def test_a_speaker_may_repeat_a_word(run):
    segments, stream = run([recorded("young man")[0]], lambda *_: " Stop!" * 8)
    assert texts(segments) == [" Stop!" * 8] and not stream.warnings


def test_a_window_that_loops_is_divided_at_a_pause(run, decoder):
    first, second = recorded("young man")[0], recorded("amiable")[0]
    segments, stream = run([first, second], lambda seconds, _: LOOP if seconds > 5 else " Fine.", temperature=0)
    assert texts(segments) == [" Fine."] * 2 and not stream.warnings
    assert segments[0].end == pytest.approx(first.duration, abs=0.3)


def test_speech_that_whisper_leaves_out_is_transcribed_again(run, decoder):
    first, second = recorded("young man")[0], recorded("amiable")[0]
    script = lambda seconds, attempt: timed([" One.", " One.", " Two."][attempt - 1], 2.8)  # noqa: E731
    segments, _ = run([first, second], script, timestamps=True)
    assert texts(segments) == [" One.", " Two."]
    assert decoder.lengths[0] == decoder.lengths[1] + decoder.lengths[2]


def test_speech_that_whisper_always_leaves_out_gets_a_warning(run):
    _, stream = run([recorded("dashwood")[0]] * 3, lambda *_: timed(" And", 0.4), timestamps=True)
    assert any("skipped what seems to be speech" in warning for warning in stream.warnings)


def test_text_where_nobody_speaks_is_left_out(run):
    script = lambda *_: "<|0.00|> Real.<|3.00|><|5.00|> Thanks for watching!<|8.00|>"  # noqa: E731
    assert texts(run([recorded("young man")[0], silence(6)], script, timestamps=True)[0]) == [" Real."]


def test_windows_meet_between_words_and_cover_all_the_speech(run, decoder):
    """The words follow each other with no more than their own margins between them, in noise."""
    days = [recorded(f"digits/day-{day % 7}")[0] for day in range(70)]
    clean = join_sounds(days, SPEECH_RATE).samples
    noisy = clean + np.random.default_rng(0).normal(0, 0.01, len(clean))
    run([Sound(noisy)], lambda seconds, _: timed(" Days.", seconds))
    assert len(decoder.lengths) == 3 and sum(decoder.lengths) == len(clean)
    for cut in np.cumsum(decoder.lengths[:-1]):
        assert clean[cut - 400 : cut + 400].std() < clean.std() / 20


def test_a_long_recording_takes_no_more_memory_than_a_window(run):
    pause = silence(60)
    tracemalloc.start()
    try:
        segments, stream = run([*[pause] * 20, recorded("hello")[0]], lambda seconds, _: timed(" Hello.", seconds))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert segments[0].start == pytest.approx(1200, abs=0.5) and stream.duration == pytest.approx(1200.8, abs=0.1)
    assert peak < 20_000_000


def test_cancelling_is_seen_between_tokens(run):
    cancel = threading.Event()
    steps = []
    with pytest.raises(Cancelled):
        run([recorded("hello")[0]], lambda *_: " A b c d", on_step=lambda: steps.append(cancel.set()), cancel=cancel)
    assert len(steps) == 1


def test_other_work_waits_for_a_live_turn_only(run):
    def others_must_wait():
        thread = threading.Thread(target=lambda: waits.append(arbiter.seconds_to_wait()))
        thread.start()
        thread.join()

    for live in (False, True):
        waits = []
        run([recorded("hello")[0]], lambda *_: " Hello", on_step=others_must_wait, live=live)
        assert any(waits) == live


def test_the_engine_is_lent_to_waiting_speech_between_tokens(run, decoder, monkeypatch):
    monkeypatch.setattr(arbiter, "seconds_to_wait", lambda: 1.0)
    segments, _ = run([recorded("hello")[0]], lambda *_: " One two three")
    assert texts(segments) == [" One two three"] and decoder.model.turns == 4
