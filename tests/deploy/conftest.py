import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RECORDER = """#!{python}
import json, os, sys
with open({log!r}, "w") as log:
    json.dump({{"arguments": sys.argv[1:], "environment": dict(os.environ)}}, log)
"""


class Machine:
    """A pretend root folder, with a docker that only records its last call."""

    def __init__(self, folder):
        self.root, self._programs, self._log = folder / "a root", folder / "bin", folder / "docker.json"
        self.write("etc/group", "root:x:0:\naudio:x:63:\nvideo:x:44:ada\nrender:x:993:\ndocker:x:998:\n")
        self.write("proc/meminfo", "MemTotal:        8000000 kB\nMemFree:         1000000 kB\n")
        self._programs.mkdir()
        (self._programs / "docker").write_text(RECORDER.format(python=sys.executable, log=str(self._log)))
        (self._programs / "docker").chmod(0o755)

    def write(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        return self.root / name

    def become_jetson(self, l4t=36):
        self.write("etc/nv_tegra_release", f"# R{l4t} (release), REVISION: 4.3, GCID: 1, BOARD: generic\n# KERNEL\n")
        self.write("sys/firmware/devicetree/base/model", "NVIDIA Jetson Orin Nano\0")

    def run(self, script, *arguments, status=0, **variables):
        environment = {"PATH": f"{self._programs}:{os.defpath}", "NANO_SYSROOT": self.root, "DESTDIR": self.root}
        result = subprocess.run(
            [Path(__file__).parents[2] / script, *arguments],
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    @property
    def docker(self):
        return json.loads(self._log.read_text()) if self._log.exists() else None


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def program():
    return lambda name, package: shutil.which(name) or pytest.skip(f"needs {name}: apt install {package}")
