"""An option is declared in one place, and everything that lists options follows that declaration."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nano
from nano.cli import completion, flags, make_parser
from nano.decoding.options import Options, is_typed
from nano.model.options import LoadOptions

NEW_LOAD_OPTIONS = """
    fan_speed: int = option(
        3,
        integer(1, 9),
        Flag("how fast it turns", int),
        traits=[LoadTrait.MACHINE, LoadTrait.DRAFT, LoadTrait.CLIP, LoadTrait.LOCAL_ONLY],
    )
    proxy_port: int | None = option(None, integer(1), Flag("of a proxy", int), traits=[LoadTrait.REMOTE_ONLY])
"""
NEW_GENERATION_OPTIONS = """
    typical_p: float = option(0.5, _probability, Flag("how typical", float), [GenerationTrait.CHECKPOINT_DEFAULT])
    verse_form: str | None = option(None, _check_text, Flag("such as haiku"), [GenerationTrait.TYPED])
"""
PROBE = """
import json
from nano.cli import completion, flags, make_parser
from nano.decoding.options import Options
from nano.errors import InputError
from nano.model import clip
from nano.model.options import LoadOptions
from nano.server.models import ModelChoice
from nano_llm import options as compat

def refusal(parse, given):
    try:
        parse(given)
    except InputError as error:
        return str(error)

parser = make_parser(completion, "completion")
args = parser.parse(["--fan-speed", "7", "--typical-p", "0.25"])
load = flags.load_options(args)
parsed = LoadOptions.parse({name: value for name, value in load.items() if name != "api_token"})
print(json.dumps({
    "help": " ".join(parser.format_help().split()),
    "load": parsed.fan_speed,
    "draft": parsed.for_draft().fan_speed,
    "clip": clip.parse_options({"fan_speed": 7}).fan_speed,
    "machine": ModelChoice.make("some/model", load, None, "").machine_options,
    "compat": compat.program_load_options({"fan_speed": 7, "proxy_port": 1, "other": 2}),
    "generation": Options.parse(flags.generation_options(args)).typical_p,
    "typed": [flags.is_typed(args), flags.is_typed(parser.parse(["--verse-form", "haiku"]))],
    "compat typed": compat.pick({"verse_form": "haiku"}, compat.GENERATION),
    "refusals": [
        refusal(LoadOptions.parse, {"fan_speed": 10}),
        refusal(LoadOptions.parse, {"fan_speed": 7, "base_url": "http://localhost/v1"}),
        refusal(LoadOptions.parse, {"proxy_port": 1}),
        refusal(Options.parse, {"typical_p": 2}),
        refusal(Options.parse, {"verse_form": "haiku", "regex": "a"}),
    ],
}))
"""


def add_fields(path, fields):
    """Puts the fields at the end of the file's dataclass, ahead of its first method."""
    head, decorator, rest = path.read_text().partition("@dataclass(frozen=True)")
    path.write_text(head + decorator + rest.replace("\n    @", f"{fields}\n    @", 1))


def test_a_new_declaration_is_the_only_edit_that_an_option_needs(tmp_path):
    package = shutil.copytree(Path(nano.__file__).parent, tmp_path / "nano")
    add_fields(package / "model/options.py", NEW_LOAD_OPTIONS)
    add_fields(package / "decoding/options.py", NEW_GENERATION_OPTIONS)
    # The working directory comes first on the path, so the probe imports the edited copy.
    environment = os.environ | {"COLUMNS": "200"}
    probe = subprocess.run([sys.executable, "-c", PROBE], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert probe.returncode == 0, probe.stderr
    found = json.loads(probe.stdout)
    help_text = found.pop("help")
    assert "--fan-speed N how fast it turns (default: 3)" in help_text
    assert "--typical-p N how typical (default: when sampling the checkpoint's, or 0.5)" in help_text
    assert found == {
        "load": 7,
        "draft": 7,
        "clip": 7,
        "machine": {"fan_speed": 7},
        "compat": {"fan_speed": 7},
        "generation": 0.25,
        "typed": [False, True],
        "compat typed": {"verse_form": "haiku"},
        "refusals": [
            "fan_speed must be at most 9, not 10.",
            "api='openai' leaves the model to the server. Leave out fan_speed.",
            "proxy_port is for a remote server, with api='openai'. Leave it out.",
            "typical_p must be a number from 0 to 1, not 2.",
            "Give only one of schema, regex and choices.",
        ],
    }


def test_a_draft_model_gets_the_context_the_cache_type_and_the_machine_options_only():
    shared = {"max_context_len": 512, "kv_dtype": "int8", "memory_limit": "2GB", "device": "cpu", "threads": 3}
    own = {"draft_model": "some/draft", "quantization": "q4", "eviction": "window", "offload": True, "image_size": 64}
    assert LoadOptions.parse(shared | own).for_draft() == LoadOptions.parse(shared)


@pytest.mark.parametrize(
    ("given", "typed"),
    [
        ({}, False),
        ({"schema": None, "regex": None, "choices": None, "max_new_tokens": 3}, False),
        ({"schema": {}}, True),
        ({"regex": "a"}, True),
        ({"choices": ["a", "b"]}, True),
    ],
)
def test_which_options_make_a_reply_typed(given, typed):
    assert is_typed(given) is typed
    assert Options.parse(given).typed is typed


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", {}),
        ("--do-sample --no-speculate", {"do_sample": True, "speculate": False}),
        ("--thinking", {"thinking": True}),
        ("--no-thinking", {"thinking": False}),
        ("--stop a --stop b", {"stop_tokens": ["a", "b"]}),
        ("--choices a b", {"choices": ["a", "b"]}),
    ],
)
def test_flags_of_each_form_give_their_options(words, expected):
    args = make_parser(completion, "completion").parse(words.split())
    assert Options.parse(flags.generation_options(args)) == Options.parse(expected)
