"""Runs ros_checks.py against real rclpy, where DDS can find no other machine and no other program."""

import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest

from nano import NanoError, NanoLLM
from nano.model.defaults import VISION_MODEL
from nano_plugins import RosOutput, VideoSource
from tests.support.tools import require_program


def ros_environment():
    """What ROS's setup.bash would set, for the wheels that the Makefile installs apart from the rest."""
    if not (packages := next(Path(sys.prefix).glob("ros/lib/*/site-packages"), None)):
        return {} if find_spec("rclpy") else pytest.skip("needs rclpy: source ROS 2, or on x86-64 run make test")
    libraries = [packages.parents[1], *packages.glob("*.libs"), sysconfig.get_config_var("LIBDIR")]
    folders = {"PYTHONPATH": [packages], "LD_LIBRARY_PATH": libraries}
    return {name: ":".join(map(str, filter(None, [*ours, os.environ.get(name)]))) for name, ours in folders.items()}


def test_with_real_rclpy(tiny_vlm, tiny_vlm_folder, cat_file, tmp_path):
    NanoLLM.from_pretrained(str(VISION_MODEL)).close()  # The example's model is built before anything waits for it.
    setup = f'{require_program("ip")} link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"'
    alone = [require_program("unshare"), "--net", "--mount", "--map-root-user", "sh", "-c", setup, "sh"]
    checks = ["-m", "pytest", "--noconftest", "-p", "no:cacheprovider", Path(__file__).with_name("ros_checks.py")]
    given = {"CAT": str(cat_file), "TINY_VLM": str(tiny_vlm_folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        [*alone, sys.executable, *checks, "--exitfirst", f"--basetemp={tmp_path}/checks"],
        env=os.environ | ros_environment() | given,
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0


@pytest.mark.parametrize("make", [lambda: VideoSource("ros://camera"), lambda: RosOutput("/answer")])
def test_without_rclpy_the_fix_is_named(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(NanoError, match=r"source /opt/ros/\w+/setup.bash"):
        make()
