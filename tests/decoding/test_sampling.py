import numpy as np
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from nano.decoding.options import Options
from nano.decoding.sampling import Categorical, Sampler


@given(
    st.integers(0, 1000),
    st.floats(0.1, 3),
    st.sampled_from([0, 1, 7, 500]),
    st.sampled_from([0.0, 0.3, 0.95, 1.0]),
    st.sampled_from([0.0, 0.05, 1.0]),
)
def test_the_distribution_is_that_of_transformers(seed, temperature, top_k, top_p, min_p):
    logits = np.random.default_rng(seed).standard_normal(200).astype(np.float32) * 3
    steps = [
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or 200),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    expected = transformers.LogitsProcessorList(steps)(None, torch.tensor(logits[None]).double()).softmax(-1)[0]
    lottery = Categorical(logits, Options(temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p))
    tokens = np.arange(200) if lottery.tokens is None else lottery.tokens
    np.testing.assert_allclose(np.bincount(tokens, lottery.weights / lottery.weights.sum(), 200), expected, atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from([1e-300, 0.25, 1, 1e300]), st.floats(0, 1, exclude_max=True))
def test_a_draw_inverts_the_running_total_and_never_gives_a_banned_token(seed, temperature, uniform):
    random = np.random.default_rng(seed)
    logits = random.standard_normal(1100).astype(np.float32) * 3
    logits[:300] = logits[-200:] = logits[random.integers(1100, size=200)] = -np.inf
    expected = ((torch.tensor(logits).double() - logits.max()) / temperature).softmax(-1).numpy()
    token, log_chance = Categorical(logits, Options(temperature=temperature, top_p=1)).draw(uniform)
    assert expected[:token].sum() - 1e-6 <= uniform <= expected[: token + 1].sum() + 1e-6
    assert expected[token] > 0 and abs(log_chance - np.log(expected[token])) < 1e-4


def test_draws_follow_the_distribution():
    shares = np.array([0.5, 0.3, 0.2], np.float32)
    sampler = Sampler(Options(do_sample=True, temperature=1, top_p=1, seed=0), [])
    draws = [sampler.choose(np.log(shares)) for _ in range(4000)]
    np.testing.assert_allclose(np.bincount(draws) / 4000, shares, atol=0.03)


def test_presence_and_frequency_count_only_the_reply():
    sampler = Sampler(Options(presence_penalty=0.5, frequency_penalty=0.25), prompt=[3])
    for token in (0, 0, 1):
        sampler.choose(np.eye(4, dtype=np.float32)[token] * 9)
    assert sampler.penalize(np.zeros(4, np.float32)).tolist() == [-1, -0.75, 0, 0]
