"""Models that cannot go on from just any row: hybrids, which keep states, and those that keep only their window."""

from random import Random

import pytest

from nano import ChatHistory, NanoError, NanoLLM
from nano.errors import InputError
from tests.support import oracle
from tests.support.architectures import WRITERS
from tests.support.oracle import random_tokens
from tests.support.sequences import EIGHT, assert_follows

HYBRIDS = ["lfm2", "qwen3.5"]
each_hybrid = pytest.mark.parametrize("name", HYBRIDS)
each_model = pytest.mark.parametrize("name", [*HYBRIDS, "gemma 4"])


@pytest.fixture
def folder(made_once, name):
    return made_once(name, WRITERS[name])


@pytest.fixture
def model(folder):
    with NanoLLM(folder, quantization="q0f16") as model:
        yield model


def clear_cache(model):
    model.backend.cache_control.provider.clear()


def scores_of(reply):
    return [(score.token, score.logprob) for score in reply.wait(60).scores]


class Session:
    """Does things at random with one model, and remembers every prompt with its reply."""

    def __init__(self, model, seed):
        self.model, self.random = model, Random(seed)
        self.replies = []
        self.ask(self.new_tokens(40))

    def new_tokens(self, most):
        return random_tokens(self.random.randint(1, most), self.random.randrange(1000))

    def ask(self, prompt, **options):
        self.replies.append((prompt, self.model.generate(prompt, **EIGHT, **options)))

    def earlier(self):
        prompt, reply = self.random.choice(self.replies)
        return (prompt + reply.wait(60).tokens)[:560]

    def branch(self):
        tokens = self.earlier()
        return tokens[: self.random.randint(1, len(tokens))] + self.new_tokens(20)

    def reuse(self):
        self.ask(self.earlier() + self.new_tokens(60))

    def fork(self):
        self.ask(self.branch())

    def pop(self):
        tokens, more = self.earlier(), self.new_tokens(5)
        cache = self.model.generate(tokens, max_new_tokens=0).wait().kv_cache
        cache.pop(self.random.randrange(len(cache)))
        prompt = tokens[: len(cache)] + more
        self.replies.append((prompt, self.model.generate(more, kv_cache=cache, **EIGHT).wait(60)))

    def batch(self):
        prompts = [self.branch() for _ in range(self.random.randint(2, 7))]
        with self.model.backend.scheduler.queue.changed:  # so that all arrive before the first step
            for prompt in prompts:
                self.ask(prompt)

    def speculate(self):
        """The prompt repeats itself, so the reply gets drafts from it. Few of them are right."""
        prompt, reply = self.random.choice(self.replies)
        tokens = prompt[-30:] + reply.wait(60).tokens
        self.ask(tokens[:-2] + self.new_tokens(3) + tokens[:-7])

    def act(self):
        self.random.choice([self.reuse, self.reuse, self.fork, self.pop, self.batch, self.speculate])()


@each_model
@pytest.mark.parametrize("seed", range(3))
def test_any_reuse_fork_pop_and_batch_gives_the_scores_of_a_fresh_prefill(model, folder, seed):
    session = Session(model, seed)
    for _ in range(25):
        session.act()
    found = [scores_of(reply) for _, reply in session.replies]
    assert sum(reply.stats.cached_tokens > 0 for _, reply in session.replies) > 8
    for (prompt, _), scores in zip(session.replies, found, strict=True):
        clear_cache(model)
        fresh = model.generate(prompt, speculate=False, **EIGHT)
        assert scores_of(fresh) == scores
        assert fresh.stats.cached_tokens == 0
    reference = oracle.load(folder)
    for prompt, reply in session.replies[-3:]:
        assert_follows(reference, prompt, reply, 0.02)


def say(history, text):
    """The reply is of digits, since random bytes would not give the same tokens when the chat is written out."""
    history.append("user", text)
    embedding, _ = history.embed_chat()
    reply = history.model.generate(
        embedding, kv_cache=history.kv_cache, regex="[0-9]{6}", logprobs=0, streaming=True
    ).wait(60)
    history.append("bot", reply)
    return reply


@each_model
def test_a_second_turn_computes_only_its_new_tokens(model):
    history = ChatHistory(model, system_prompt="the robot sees a red door " * 8)
    say(history, "the small cat " * 30)
    before = history.num_tokens
    assert say(history, "and the window").stats.cached_tokens >= before - 3  # The turn's end was not generated.


@each_hybrid
def test_another_chat_goes_on_from_the_system_prompt(model):
    first, second = (ChatHistory(model, system_prompt="the robot sees a red door " * 8) for _ in range(2))
    system_tokens = len(model.tokenize("the robot sees a red door " * 8)[0])
    say(first, "the small cat")
    assert say(second, "waits by the window").stats.cached_tokens > system_tokens


@each_hybrid
def test_a_template_that_rewrites_the_reply_goes_on_from_before_it(model):
    def chat(*texts):
        history = ChatHistory(model)
        for number, text in enumerate(texts):
            history.append("bot" if number % 2 else "user", text)
        return model.generate(history.embed_chat()[0], **EIGHT).wait(60)

    first = chat("the small cat " * 20)
    opening = len(model.tokenize("\n<|im_start|>assistant\n")[0])
    second = chat("the small cat " * 20, "other words", "and the door")
    assert second.stats.cached_tokens >= first.stats.input_tokens - opening


@each_model
def test_choices_have_the_probabilities_that_transformers_gives(model, folder):
    """Their tree branches below its root, so the model must go back to earlier rows several times."""
    prompt, choices = random_tokens(50), ["the red door", "the small cat", "the red window", "a robot"]
    found = model.generate(prompt, choices=choices, streaming=True).wait(60).probabilities
    with NanoLLM(folder, api="hf") as reference:
        expected = reference.generate(prompt, choices=choices, streaming=True).wait(60).probabilities
    assert found == pytest.approx(expected, rel=0.02)


@each_hybrid
def test_right_drafts_are_taken_and_wrong_ones_leave_no_trace(folder):
    """The draft model always has 4 bits, so it is always right about the first model, and often about the second."""
    prompt = random_tokens(30)
    long = {"max_new_tokens": 40, "min_new_tokens": 40, "logprobs": 0}
    guessed = []
    for quantization in (None, "q0f16"):
        with NanoLLM(folder, quantization=quantization, draft_model=folder) as model:
            expected = scores_of(model.generate(prompt, speculate=False, **long))
            reply = model.generate(prompt, **long)
            assert scores_of(reply) == expected
            guessed.append(reply.stats.guessed_tokens)
    assert guessed[0] >= 20 and 0 < guessed[1] < guessed[0]


@each_model
def test_a_saved_chat_goes_on_without_computing_its_rows_again(model, tmp_path):
    history = ChatHistory(model)
    say(history, "the small cat " * 60)
    history.save(tmp_path / "chat.json", cache=True)
    saved_rows = history.num_tokens
    expected = say(history, "and the door")
    clear_cache(model)
    history.load(tmp_path / "chat.json")
    found = say(history, "and the door")
    assert scores_of(found) == scores_of(expected)
    assert found.stats.cached_tokens >= saved_rows - 3


@each_hybrid
def test_what_cannot_be_exact_is_refused(model, folder):
    cache = model.generate(random_tokens(30), max_new_tokens=0).wait().kv_cache
    with pytest.raises(NanoError, match="computes the later messages again"):
        cache.remove(3, 9)
    with pytest.raises(InputError, match="Leave out eviction"):
        NanoLLM(folder, quantization="q0f16", eviction="window")


@pytest.mark.parametrize("name", ["gemma 4"])
def test_window_layers_keep_only_their_window(model, folder):
    limits = model.backend.scheduler.limits
    assert max(limits.windows.of_page) < limits.pages * 0.7
    prompt = random_tokens(limits.context - 8)
    assert_follows(oracle.load(folder), prompt, model.generate(prompt, **EIGHT), 0.02)
