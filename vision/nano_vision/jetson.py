"""Reads CSI cameras, and decodes RTSP in hardware, through jetson-utils."""

import importlib
from collections.abc import Generator
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.errors import InputError


def find_jetson_utils() -> Any:
    """Returns the jetson_utils module, or None. The packages of that name on PyPI have no video, and do not count."""
    try:
        module = importlib.import_module("jetson_utils")
    except ImportError:
        return None
    return module if hasattr(module, "videoSource") else None


def decodes(utils: Any, location: str) -> bool:
    """Returns whether to use jetson-utils for a stream. A release whose log cannot be silenced would print the URL."""
    return location.startswith("rtsp://") and hasattr(utils, "Log")


def capture(utils: Any, uri: str, timeout: float) -> Generator[Array, None, None]:
    source = None
    try:
        if hasattr(utils, "Log"):  # Its log goes to stdout, and quotes URLs with their passwords.
            utils.Log.SetLevel("silent")
        source = utils.videoSource(uri, options={"zeroCopy": True})
        while True:
            image = source.Capture(format="rgb8", timeout=int(timeout * 1000))
            if image is None:
                break
            utils.cudaDeviceSynchronize()  # Its colour conversion may still be running.
            yield np.array(utils.cudaToNumpy(image))  # This copies it, since the image is only lent.
    except Exception as cause:  # The library raises nothing more specific.
        raise InputError(str(cause).replace(uri, "the camera")) from None
    finally:
        if source is not None:
            source.Close()
    raise InputError(f"it was silent for {timeout:g} s")
