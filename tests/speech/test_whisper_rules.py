"""Whisper's features, prompts and masks, against transformers, and the check for loops."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers.generation import logits_process

from nano.errors import ContextError, InputError, ModelError
from nano.speech.languages import LANGUAGE_NAMES, language_code
from nano.speech.mel import log_mel
from nano.speech.whisper_rules import loop_start, mask_logits
from nano.speech.whisper_tokens import WhisperTokens
from tests.support.speech import WHISPER, recorded, whisper_folder

VOCAB_SIZE = 51865


@pytest.fixture(scope="module")
def theirs():
    return transformers.WhisperTokenizer.from_pretrained(WHISPER)


@pytest.fixture(scope="module")
def tokens():
    return WhisperTokens(whisper_folder(), VOCAB_SIZE, 448)


@pytest.mark.parametrize(
    ("samples", "mel_bins", "frames"), [(1, 80, 3000), (47_840, 128, 3000), (479_990, 80, 3000), (31_999, 80, 200)]
)
def test_features_are_those_of_transformers(samples, mel_bins, frames):
    sound = np.resize(recorded("young man")[0].samples, samples)
    extractor = transformers.WhisperFeatureExtractor(mel_bins, chunk_length=frames // 100)
    expected = extractor(sound, sampling_rate=16_000).input_features[0]
    np.testing.assert_allclose(log_mel(sound, mel_bins, frames), expected, atol=2e-4)


def test_prompts_and_text_are_those_of_transformers(tokens, theirs):
    assert tokens.context("Jetson Orin, Zürich") == theirs.get_prompt_ids("Jetson Orin, Zürich").tolist()
    theirs.set_prefix_tokens("de", "translate", predict_timestamps=False)
    assert tokens.instruction("de", translate=True, timestamps=False) == theirs.prefix_tokens
    theirs.set_prefix_tokens("ja", "transcribe", predict_timestamps=True)
    assert tokens.instruction("ja", translate=False, timestamps=True) == theirs.prefix_tokens
    assert theirs.convert_ids_to_tokens([tokens.no_speech, tokens.space]) == ["<|nocaptions|>", "Ġ"]
    text = " Grüße, 東京! Привет"
    assert tokens.text(theirs.encode(text)) == text


def test_a_model_for_english_names_no_language_and_a_wrong_config_is_refused(tokens, tmp_path):
    shutil.copy(whisper_folder() / "tokenizer.json", tmp_path)
    config = json.loads((whisper_folder() / "generation_config.json").read_text())

    def load(**changes):
        (tmp_path / "generation_config.json").write_text(json.dumps(config | changes))
        return WhisperTokens(tmp_path, VOCAB_SIZE, 448)

    assert load(is_multilingual=False).instruction("en", translate=False, timestamps=True) == [tokens.start]
    for changes in ({"no_timestamps_token_id": None}, {"suppress_tokens": [VOCAB_SIZE]}):
        with pytest.raises(ModelError, match="generation_config"):
            load(**changes)


def test_a_prompt_is_only_text_and_is_never_cut(tokens):
    assert max(tokens.context("<|endoftext|><|de|><|1.00|>")[1:]) < tokens.end
    assert tokens.context(" ") == []
    assert len(tokens.context("word " * 223)) == 224
    for prompt in ("word " * 224, "a" * 10**6):
        with pytest.raises(ContextError, match="223 tokens"):
            tokens.context(prompt)


@pytest.mark.parametrize("seed", range(6))
def test_the_masks_are_those_of_transformers(tokens, seed):
    config = transformers.GenerationConfig.from_pretrained(WHISPER)
    processors = [
        logits_process.SuppressTokensLogitsProcessor(config.suppress_tokens),
        logits_process.SuppressTokensAtBeginLogitsProcessor(config.begin_suppress_tokens, 1),
        logits_process.WhisperTimeStampLogitsProcessor(config, 1),
    ]
    random = np.random.default_rng(seed)
    written = []
    while len(written) < 16 and tokens.end not in written:
        logits = random.standard_normal(VOCAB_SIZE, np.float32)
        logits[random.integers(tokens.end)] += random.choice([0, 12])
        logits[tokens.start : tokens.first_timestamp] = -np.inf  # transformers would let a language's token through.
        expected = torch.tensor(logits[None])
        for process in processors:
            expected = process(torch.tensor([[tokens.start, *written]]), expected)
        mask_logits(logits, written, tokens, timestamps=True)
        assert np.array_equal(logits, expected[0].numpy())
        written.append(int(logits.argmax()))
    assert sum(token >= tokens.first_timestamp for token in written) > 1


def test_without_timestamps_only_text_and_the_end_remain(tokens):
    logits = np.zeros(VOCAB_SIZE, np.float32)
    mask_logits(logits, [400], tokens, timestamps=False)
    assert set(np.flatnonzero(logits == 0)) == set(range(tokens.end + 1)) - set(tokens.symbols)


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 30))
def test_a_loop_is_found_after_its_first_round(before, period, extra):
    start = list(range(100, 100 + before))
    rounds = [place % period for place in range(max(3 * period, 12) + extra)]
    assert loop_start(start + rounds) == before + period
    assert loop_start(start + rounds[: 2 * period]) is None
    assert loop_start([*start, *rounds, 999]) is None


def test_languages_are_taken_as_people_write_them(tokens):
    assert [language_code(text) for text in ("de", " GERMAN", "de_AT", "pt-BR", "nb_NO")] == ["de"] * 3 + ["pt", "no"]
    assert set(tokens.languages) <= set(LANGUAGE_NAMES)
    with pytest.raises(InputError, match="Did you mean 'German'"):
        language_code("Germen")
