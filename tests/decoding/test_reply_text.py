from itertools import pairwise

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from nano.decoding.reply_text import Detokenizer, Stops


def stream(text, tokens):
    pieces = []
    for token in tokens:
        pieces.append(text.add(token))
        if text.stopped:
            break
    return [*pieces, text.flush()]


def cut_anywhere(text, cuts):
    """A vocabulary of byte strings that spells `text`, with its decoder."""
    data = text.encode()
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    pieces = [data[start:stop] for start, stop in pairwise(edges)]
    return range(len(pieces)), lambda tokens: b"".join(pieces[token] for token in tokens).decode(errors="replace")


def words(least, most):
    return st.text("ab é猫🙂", min_size=least, max_size=most)


cuts = st.lists(st.integers(0, 200), max_size=60)


@given(words(0, 30), cuts)
def test_no_character_is_split(text, cuts):
    tokens, decode = cut_anywhere(text, cuts)
    assert "".join(stream(Detokenizer(decode), tokens)) == text


@given(words(0, 30), words(1, 3), cuts)
def test_text_ends_before_the_first_stop_string(text, stop, cuts):
    tokens, decode = cut_anywhere(text, cuts)
    reply = Detokenizer(decode, Stops(strings=(stop,)))
    assert "".join(stream(reply, tokens)) == text.partition(stop)[0]
    assert reply.stopped == (stop in text)


@given(st.text("abc", max_size=20), st.text("abc", min_size=1, max_size=3))
def test_text_ends_before_a_stop_sequence_of_tokens(text, stop):
    reply = Detokenizer(lambda tokens: bytes(tokens).decode(), Stops(sequences=(list(stop.encode()),)))
    assert "".join(stream(reply, text.encode())) == text.partition(stop)[0]


def test_text_is_held_back_only_while_it_could_be_a_stop():
    reply = Detokenizer(lambda tokens: bytes(tokens).decode(), Stops(strings=("END",)))
    assert stream(reply, b"aENxE") == ["a", "", "", "ENx", "", "E"]


@pytest.fixture
def sentencepiece():
    """As in Llama 2: a word's space is part of its token, and is dropped at the start of the text."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"▁upon": 256, "▁time": 257}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    decoders = tokenizers.decoders
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer.decode


def test_a_continuation_keeps_its_first_space(sentencepiece):
    assert "".join(stream(Detokenizer(sentencepiece, before=[256]), [257, 256])) == " time upon"


def test_a_reply_cut_off_inside_a_character_keeps_all_the_whole_ones(sentencepiece):
    assert "".join(stream(Detokenizer(sentencepiece), [257, *"猫猫🙂".encode()[:-1]])) == "time猫猫"
