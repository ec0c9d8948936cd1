"""The server under test, which is started again whenever it has been killed."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families


@dataclass
class Life:
    """What was seen of one process, from its start to its end."""

    started: float = field(default_factory=time.time)
    seconds_to_ready: float | None = None
    peak: int = 0
    plan: dict[str, float] = field(default_factory=dict)
    """The plan by part, at the time when its total was largest."""


class Server:
    """`nano-edge serve` in a cgroup, with its log in a file."""

    def __init__(self, arguments: list[str], port: int, home: Path, cgroup: Path, log: Path) -> None:
        self.lives: list[Life] = []
        self.crashes = 0
        self.health: Counter[int] = Counter()
        """How many times /healthz gave each status, once a process had been ready."""
        self._port = port
        self._home = home
        self._log = log
        join_cgroup = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]
        self._command = [*join_cgroup, sys.executable, "-m", "nano", "serve", "--port", str(port), *arguments]
        self._start()

    def _start(self) -> None:
        self.lives.append(Life())
        with self._log.open("a") as log:
            environment = os.environ | {"NANO_HOME": str(self._home)}
            self._process = subprocess.Popen(self._command, env=environment, stdin=subprocess.DEVNULL, stderr=log)

    def _read_peak(self) -> None:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        if found := re.search(r"VmHWM:\s+(\d+)", status):
            self.lives[-1].peak = max(self.lives[-1].peak, int(found[1]) * 1024)

    def _get(self, path: str) -> tuple[int, str]:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self._port}{path}", timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def look(self) -> None:
        """Notes the server's memory, plan and health. One that has ended by itself counts as a crash."""
        if self._process.poll() is not None:
            self.crashes += 1
            self._start()
        self._read_peak()
        life = self.lives[-1]
        with suppress(OSError):
            status, text = self._get("/healthz")
            if life.seconds_to_ready is None and json.loads(text)["status"] == "loading":
                return
            life.seconds_to_ready = life.seconds_to_ready or time.time() - life.started
            self.health[status] += 1
            families = text_string_to_metric_families(self._get("/metrics")[1])
            samples = next(family.samples for family in families if family.name == "nano_memory_planned_bytes")
            plan = {sample.labels["part"]: sample.value for sample in samples}
            life.plan = max(life.plan, plan, key=lambda parts: sum(parts.values()))

    def kill_and_start(self) -> None:
        self._read_peak()
        self._process.kill()
        self._process.wait()
        self._start()

    def stop(self) -> int:
        """Stops the server gently, and returns its exit status."""
        if self._process.poll() is None:
            self._read_peak()
            self._process.terminate()
        try:
            return self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()
