import re

import pytest

from nano import NanoError
from nano.backends.remote.typed import schema_for
from nano.decoding.grammar import Lark, json_rule
from nano.decoding.options import Options

STEP = {
    "type": "object",
    "properties": {"fast": {"type": "boolean"}},
    "required": ["fast"],
    "additionalProperties": False,
}
ORDER = Lark(f'reply: "go(" step ")" | "wait " /[0-9]/\nstep: {json_rule(STEP)}')


def test_a_random_model_follows_a_lark_grammar(tiny):
    replies = [tiny.generate("the", regex=ORDER, do_sample=True, temperature=5, seed=n).wait() for n in range(20)]
    for reply in replies:
        assert re.fullmatch(r'go\(\{"fast": (true|false)\}\)|wait \d', reply.data)
        assert reply.text == reply.data
    assert {reply.text[0] for reply in replies} == {"g", "w"}


def test_a_grammar_without_a_reply_rule_is_refused():
    with pytest.raises(NanoError, match=r"cannot be used.*reply"):
        Options(regex=Lark('answer: "a"'))


def test_a_remote_server_is_not_sent_a_lark_grammar():
    with pytest.raises(NanoError, match="cannot follow a Lark grammar"):
        schema_for(Options(regex=ORDER))
