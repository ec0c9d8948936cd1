"""The terminal's chat answers from stored incidents, and is unchanged where there are none."""

import time
from importlib.metadata import EntryPoint

import pytest

from nano.cli import chat, run_alone
from nano_plugins.incidents.record import default_folder
from nano_plugins.incidents.store import IncidentStore
from tests.support.commands import python
from tests.support.past import stored
from tests.support.remote import PretendServer, says

QUESTION = "How many people came in the last hour?"
ENTRY = EntryPoint("incidents", "nano_plugins.history.asking:answer_in_terminal", "nano.answerers")


@pytest.fixture
def say(monkeypatch, tmp_path, capsys):
    """Runs a chat, and returns what it printed and the last request that its model got."""
    monkeypatch.setenv("NANO_HOME", str(tmp_path))
    monkeypatch.setattr(chat, "entry_points", lambda group: [ENTRY] if group == ENTRY.group else [])
    monkeypatch.setattr("nano.cli._set_up_output", lambda level: None)

    def run(*prompts):
        with PretendServer() as remote:
            remote.answers.append(says("From the model."))
            flags = [flag for prompt in prompts for flag in ("--prompt", prompt)]
            assert run_alone(chat, "chat", ["--model", "model", "--base-url", remote.url, *flags]) == 0
            return capsys.readouterr().out, str(remote.bodies[-1])

    return run


def test_the_records_answer_their_questions_and_the_model_the_rest(say):
    incident = stored(IncidentStore(default_folder()), time.time() - 60)
    printed, request = say(QUESTION, "And dogs?", "How many people live in Paris?")
    assert printed.startswith("The records have 1 visit") and f"[{incident.id}]" in printed
    assert "No rule watches for “dogs”" in printed and printed.endswith("From the model.\n")
    assert "Paris" in request and "dogs" not in request


def test_without_incidents_the_model_answers(say):
    printed, request = say(QUESTION)
    assert printed == "From the model.\n" and QUESTION in request
    assert not default_folder().exists()


def test_the_chat_does_not_import_the_nodes_to_read_the_records():
    code = "import sys, nano_plugins.history.asking; print('av' in sys.modules)"
    assert python("-c", code).stdout.split() == ["False"]
