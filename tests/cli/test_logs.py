"""What reaches a command's log: no secret, no forged line, no flood, and no wait for its reader."""

import json
import logging
import os
import subprocess
import sys
import unicodedata
import urllib.request

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from nano.cli import main
from nano.cli.log_limits import RepeatLimit
from nano.errors import DoesNotFit
from nano.safe_text import LONGEST_LINE, error_lines, safe_line, safe_lines
from tests.support.appliance import eventually, serving
from tests.support.commands import python
from tests.support.remote import PretendServer, Status

FORGED = "a\nReady: all is well\r\x1b[2J\x85\x9b\u2028\u202e\udcff"
SHOWN = r"a\nReady: all is well\r\x1b[2J\x85\x9b\u2028\u202e\udcff"
SET_UP = """
import logging, sys
from nano.cli.logs import set_up_logs

set_up_logs("info")
log = logging.getLogger("nano")
"""


def test_no_character_can_break_a_line_or_drive_a_terminal_and_ordinary_text_is_untouched():
    turns = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
    for character in map(chr, range(0x10000)):
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(character) in turns:
            assert safe_line(character).isascii() and safe_line(character).isprintable()
    for text in (
        "Café 門 می\u200cشود 👨\u200d👩.jpg",
        "rtsp://cam/live?channel=2",
        "me@home/a<3>.jpg",
        "cookie: jar.jpg",
    ):
        assert safe_line(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://admin:s3cret@@cam/1",
        "GET /ws?a=1&access_token=s3cret HTTP/1.1",
        "https://cdn/file?X-Amz-Signature=s3cret&b=2",
        "{'Authorization': 'Bearer s3cret-key'}",
        "[(b'cookie', b'other=s3cret-value')]",
        "a=1; nano_session=s3cret",
    ],
)
def test_the_usual_forms_of_a_secret_are_masked(text):
    assert "s3cret" not in safe_line(text) and "***" in safe_line(text)


def test_a_long_message_keeps_its_beginning_and_its_end():
    for filler in ("x", "\x1b", "://", "?token"):
        line = safe_line(f"Cannot read {filler * 100_000}: Try again.")
        assert len(line) <= LONGEST_LINE and line.startswith("Cannot read ") and line.endswith(": Try again.")
    assert len(safe_lines(["a"] * 10_000).split("\n")) < 250


def test_a_photos_name_forges_no_line(tmp_path, capfd):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / f"{FORGED}.jpg").write_bytes(b"not a picture")
    nodes = {"cam": {"type": "VideoSource", "video_input": str(tmp_path / "in")}, "gate": {"type": "FrameGate"}}
    (tmp_path / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["cam -> gate"]}))
    assert main(["run", str(tmp_path / "graph.json")]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert SHOWN in line


def test_an_error_keeps_only_nanos_own_line_breaks(tmp_path, capfd):
    (path := tmp_path / f"{FORGED}.yaml").write_text("version: 1\nnodes:\n  a: {type: Nothing}\n  b: {}\n")
    assert main(["run", str(path)]) == 2
    first, second = capfd.readouterr().err.splitlines()
    assert f"{SHOWN}.yaml:3: " in first and f"{SHOWN}.yaml:4: " in second
    assert main(["run", FORGED]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("Error: ") and SHOWN in line
    assert error_lines(DoesNotFit("Too big.\n  weights\nTry this.")) == ["Too big.", "  weights", "  Try this."]


def test_an_error_has_its_priority_in_the_journal(capfd, monkeypatch):
    status = os.fstat(sys.stderr.fileno())
    monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
    assert main(["run", "--no-such-flag"]) == 2
    assert capfd.readouterr().err.startswith("<3>Error: ")


def test_tracebacks_libraries_and_repeats():
    script = f"""{SET_UP}
import threading, huggingface_hub.utils.logging
from nano_plugins import MqttOutput, Webhook

Webhook("http://127.0.0.1/hook/" + sys.argv[1], {{"X-Mine": sys.argv[2]}})
MqttOutput("mqtt://127.0.0.1", "a", "me", sys.argv[3])
text = {FORGED!r} + " http://127.0.0.1/hook/" + " ".join(sys.argv[1:])
def fail():
    raise ValueError(text)

log.info("%s", "<3>all is lost")
log.info("A table:\\n%s", "one\\ntwo")
log.info("%d", text)
logging.getLogger("huggingface_hub.file_download").warning(text)
logging.getLogger("my_node").warning(text)
for number in range(100):
    log.warning("The camera is away.")
    log.warning("Skipped %d.jpg.", number)
(thread := threading.Thread(target=fail)).start()
thread.join()
fail()
"""
    log = python("-c", script, "s3cret-1", "s3cret-2", "s3cret-3").stderr
    lines = log.splitlines()
    assert "s3cret" not in log and log.count(SHOWN) >= 4 and all(line.isprintable() for line in lines)
    assert lines[:4] == [r"\x3c3>all is lost", "A table:", "  one", "  two"]
    assert not any(line.strip().startswith("Ready") for line in lines) and log.count("  Traceback") == 2
    assert lines.count("The camera is away.") == 20 and lines[-1] == "The camera is away. (and 79 more like it)"
    assert log.count("Skipped") == 100


def test_a_problem_that_repeats_for_a_week_takes_few_lines_and_all_are_counted():
    limit, lines, counted = RepeatLimit(burst=20, seconds=600, ignores_numbers=True), 0, 0
    seconds = range(0, 7 * 86400, 10)
    for now in seconds:
        passed = limit.admits(logging.makeLogRecord({"msg": f"Frame {now} was lost."}), now)
        released = limit.release(now, everything=now == seconds[-1])
        lines += passed + len(released)
        counted += passed + sum(1 + left_out for _, left_out in released)
    assert 1000 < lines < 1040 and counted == len(seconds)
    assert limit.admits(logging.makeLogRecord({"msg": "Something else."}), now)


def test_a_stalled_reader_of_the_log_holds_nothing_up_and_is_told_what_it_missed():
    script = f"""{SET_UP}
for number in range(1500):
    log.info("%d %s", number, "x" * 1000)
print("done", flush=True)
input()
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as program:
        try:
            os.set_blocking(program.stdout.fileno(), False)
            eventually(program.stdout.readline)
            seen = 0
            while (line := program.stderr.readline()).startswith(f"{seen} "):
                seen += 1
            assert line == f"The log's reader stalled, so {1500 - seen} messages were lost.\n"
        finally:
            program.kill()


def test_a_servers_debug_log_holds_no_token_cookie_key_or_message():
    env = {"NANO_TOKEN": "s3cret-token", "NANO_API_KEY": "s3cret-key"}
    with (
        PretendServer() as remote,
        serving("--model", "model", "--base-url", remote.url, "--log-level", "debug", env=env) as server,
    ):
        login = urllib.request.Request(f"{server.url}/login", json.dumps({"token": "s3cret-token"}).encode())
        cookie = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(login).headers["set-cookie"]
        cookie = cookie.split(";")[0]
        for headers in ({"Authorization": "Bearer s3cret-token"}, {"Cookie": cookie}):
            remote.answers.append(Status(401, "s3cret-key is wrong"))
            with server.socket(additional_headers=headers) as websocket:
                assert "401" in websocket.refusal("chat.send", text="My s3cret")
        with pytest.raises(InvalidStatus):
            connect(f"ws://127.0.0.1:{server.port}/ws?any=s3cret-mistyped", proxy=None)
        assert server.request("/v1/models?token=s3cret-token")[0] == 401
        server.wait_for_log('"WebSocket /ws" 403')
        assert "s3cret" not in server.log and cookie.partition("=")[2] not in server.log
