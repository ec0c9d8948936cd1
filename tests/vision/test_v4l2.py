"""FFmpeg's real V4L2 reader, on a stand-in for the device."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cameras import first_problem, grey
from tests.support.tools import require_program

PROGRAM = """
from tests.support.cameras import first_frame, first_problem
for options in [{}, {"size": (1280, 720)}, {"size": (1280, 720), "rate": 10}, {"size": (1280, 720), "rate": 5},
                {"rate": 60}, {"format": "yuyv", "rate": 10}]:
    print(round(first_frame("/dev/video77", **options).pixels.mean() / 10))
for options in [{"size": (1920, 1080)}, {"format": "h264"}, {"format": "yuyv", "size": (1280, 720), "rate": 30}]:
    print(first_problem("/dev/video77", **options))
"""
OFFER = "It offers yuyv 1280x720 at 10/5, 640x480 at 30/15; mjpeg 1280x720 at 30/10, 640x480 at 60/30."


def test_the_best_mode_is_chosen_and_a_refusal_lists_them_all(tmp_path):
    tests = Path(__file__).parents[1]
    build = ["-x", "c", "-shared", "-fPIC", tests / "support/v4l2_device.c", "-o", tmp_path / "device.so"]
    subprocess.run([require_program("g++"), *build], check=True)
    grey(90).save(tmp_path / "grey.jpg")
    variables = {"LD_PRELOAD": str(tmp_path / "device.so"), "JPEG": str(tmp_path / "grey.jpg")}
    command = [sys.executable, "-u", "-c", PROGRAM]
    output = subprocess.check_output(command, env=os.environ | variables, cwd=tests.parent, text=True, timeout=300)
    lines = output.splitlines()
    assert list(zip(lines[0:12:2], lines[1:12:2], strict=True)) == [
        ("YUYV 640x480 30", "19"),
        ("MJPG 1280x720 30", "9"),
        ("MJPG 1280x720 10", "9"),
        ("YUYV 1280x720 5", "19"),
        ("MJPG 640x480 60", "9"),
        ("YUYV 1280x720 10", "19"),
    ]
    for line, wanted in zip(lines[12:], ["1920x1080", "h264", "yuyv 1280x720 at 30 frames a second"], strict=True):
        assert f"it has no mode {wanted}. {OFFER}" in line


def test_a_device_that_is_not_plugged_in_is_waited_for():
    assert "No such file or directory. Trying again" in first_problem("/dev/video77")
