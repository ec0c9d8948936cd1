"""The server as systemd and a monitor see it."""

import itertools
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from nano.builder.process import build_lock
from tests.support.appliance import eventually, serving
from tests.support.tools import require_program
from tests.support.video import MjpegCamera

STALLER = """
import os, time
from nano import NanoLLM, Plugin

class Staller(Plugin):
    def __init__(self, flag: str, model: str | NanoLLM = "", load: dict | None = None):
        super().__init__()
        self.flag, self.model, self.load = flag, model, load

    def hang(self, text):
        while os.path.exists(self.flag):
            time.sleep(0.01)

    def process(self, frame):
        if os.path.exists(self.flag):
            model = NanoLLM.from_pretrained(self.model, use_cache=True, **self.load)
            model.generate("Hello", functions=[self.hang], min_new_tokens=3, max_new_tokens=3, streaming=False)
"""
GRAPH = """
version: 1
nodes:
  porch: {type: VideoSource, video_input: "${CAMERA}", timeout: 1}
  hangs: {type: "staller:Staller", flag: "${FLAG}"}
edges: [porch -> hangs]
"""


@pytest.fixture
def systemd(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(f"\0{tmp_path}"[:100])
        inbox.settimeout(60)
        messages = (
            dict(line.split("=", 1) for line in inbox.recv(4096).decode().split("\n")) for _ in itertools.count()
        )
        yield {"NOTIFY_SOCKET": f"@{tmp_path}"[:100], "WATCHDOG_USEC": "1000000"}, messages


def first(messages, holds):
    return next(filter(holds, itertools.islice(messages, 200)))


def test_health_and_the_watchdog_follow_the_engine_and_the_cameras(tiny_folder, tmp_path, systemd, cat):
    (tmp_path / "staller.py").write_text(STALLER)
    (tmp_path / "graph.yaml").write_text(GRAPH)
    (variables, messages), flag = systemd, tmp_path / "flag"
    with closing(MjpegCamera(cat)) as camera:
        env = variables | {"CAMERA": f"http://user:s3cret@{camera.address}/", "FLAG": str(flag)}
        with serving("--model", tiny_folder, "--graph", tmp_path / "graph.yaml", env=env) as server:

            def health(status):
                return eventually(lambda: (answer := server.request("/healthz"))[1]["status"] == status and answer)

            first(messages, lambda message: message == {"READY": "1"})
            camera.picture = None
            status, body = health("degraded")
            assert status == 200 and body["problems"][0].startswith(f"porch: Cannot read http://{camera.address}/")
            assert server.metric("nano_node_up", node="porch") == 0
            assert first(messages, lambda message: "porch" in message["STATUS"])["WATCHDOG"] == "1"

            camera.picture = cat
            health("ok")
            flag.touch()
            assert health("stalled")[0] == 503
            eventually(lambda: "hangs: It has been stuck" in str(server.request("/healthz")))
            first(messages, lambda message: "WATCHDOG" not in message)
            assert all("no progress" in m["STATUS"] and len(m) == 1 for m in itertools.islice(messages, 4))

            flag.unlink()
            first(messages, lambda message: "WATCHDOG" in message)
            server.process.terminate()
            first(messages, lambda message: message == {"STOPPING": "1"})
            assert server.process.wait(15) == 0 and "s3cret" not in server.log


def test_while_it_loads_it_says_so_asks_for_time_and_can_be_stopped(tiny, tiny_folder, systemd, tmp_path):
    (variables, messages), bundle = systemd, tmp_path / "bundles" / tiny.backend.folder.name
    env = variables | {"NANO_HOME": tmp_path}
    with build_lock(bundle), serving("--model", tiny_folder, env=env, ready=False) as server:
        assert int(next(messages)["EXTEND_TIMEOUT_USEC"]) >= 60e6
        server.wait_for_log("Waiting for another process")
        assert server.request("/healthz")[0] == 503 and server.metric("nano_ready") == 0
        with server.socket() as websocket:
            assert websocket.expect("status")["model"] is None
            assert "still loading" in websocket.refusal("chat.send", text="Hello")
        server.process.terminate()
        assert server.process.wait(15) == 0
        assert first(messages, lambda message: "EXTEND_TIMEOUT_USEC" not in message) == {"STOPPING": "1"}


def test_an_api_request_that_comes_during_a_restart_waits_for_the_model(tiny, tiny_folder, tmp_path):
    bundle = tmp_path / "bundles" / tiny.backend.folder.name
    shutil.copytree(tiny.backend.folder, tmp_path / "built")
    with ExitStack() as lock, ThreadPoolExecutor() as pool:
        lock.enter_context(build_lock(bundle))
        with serving("--model", tiny_folder, env={"NANO_HOME": tmp_path}, ready=False) as server:
            server.wait_for_log("Waiting for another process")
            answer = pool.submit(server.request, "/v1/completions", {"prompt": "Once", "max_tokens": 1})
            eventually(lambda: server.metric("nano_api_requests") == 1)
            (tmp_path / "built").rename(bundle)
            lock.close()
            assert answer.result()[0] == 200


def test_it_starts_with_no_network_or_stdin_idles_and_logs_for_the_journal(smolvlm):
    offline = [require_program("unshare"), "--net", "--map-root-user"]
    script = 'export JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2); exec "$@" <&-'
    with serving(prefix=[*offline, "sh", "-c", script, "sh"]) as server:

        def cpu_seconds():
            fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
            return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")

        time.sleep(1)
        before = cpu_seconds()
        time.sleep(5)
        assert (cpu_seconds() - before) / 5 < 0.02
        server.process.terminate()
        assert server.process.wait(15) == 0
        assert all(line.startswith("<6>") for line in server.log.splitlines())
