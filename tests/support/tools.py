"""Tools that some checks need. Without one the check is skipped, and says what to install."""

import shutil

import pytest

from nano.builder import nvrtc

_PACKAGES = {
    "ffmpeg": "ffmpeg",
    "espeak-ng": "espeak-ng",
    "g++": "g++",
    "gst-launch-1.0": "gstreamer1.0-tools gstreamer1.0-plugins-good",
    "heif-convert": "libheif-examples",
    "heif-enc": "libheif-examples",
    "ip": "iproute2",
    "mosquitto": "mosquitto",
    "openssl": "openssl",
    "unshare": "util-linux",
    "qemu-aarch64": "qemu-user",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
}


def require_program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")  # which only root has in its PATH
    return found or pytest.skip(f"needs {name}: apt install {_PACKAGES[name]}")


def require_nvrtc(*version):
    """One whose version starts like this."""
    found = [each for each in nvrtc.installed() if each.version[: len(version)] == version]
    return found[0] if found else pytest.skip(f"needs NVRTC {'.'.join(map(str, version))}: pip install '.[cuda]'")
