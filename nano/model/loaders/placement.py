"""Chooses between GPU and CPU, and says why."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from nano.device.board import find_board
from nano.device.cpu import allowed_targets
from nano.device.cuda import Gpu, NoDriver, find_gpu
from nano.device.targets import Target
from nano.errors import DeviceError, MissingCompiler

logger = logging.getLogger(__name__)

T = TypeVar("T")

load_lock = threading.Lock()
"""The lock that a load holds from its memory plan to that plan's commit, so that no two count on the same memory."""


def targets_for(gpu: Gpu | None, kv_dtype: str) -> list[Target]:
    """Returns the targets whose kernels can run on the GPU, or else on this processor, best first."""
    if gpu:
        return [Target(gpu.target, gpu.driver_version[0], kv_dtype)]
    return [Target(name, kv_dtype=kv_dtype) for name in allowed_targets()]


def on_best_device(
    device: str, load: Callable[[Gpu | None], T], why_gpu: str = "it is there and passed its self-test"
) -> tuple[T, str]:
    """Calls `load` for the best device that `device` allows, and returns its result with the reason for that choice.

    A GPU that is found and then fails is an error, and no reason to use the CPU.
    """

    def on_cpu(reason: str, expected: bool) -> tuple[T, str]:
        loaded = load(None)
        if expected:
            logger.info("Running on the CPU, because %s.", reason)
        else:
            logger.warning("Running on the CPU, because %s", reason)
        return loaded, reason

    if device == "cpu":
        return load(None), "it was asked for"
    try:
        gpu = find_gpu()
    except DeviceError as absent:
        if device == "cuda":
            raise DeviceError(f"The GPU cannot be used: {absent}. Run `nano-edge doctor`, or use the CPU.") from None
        return on_cpu(str(absent), expected=isinstance(absent, NoDriver) and not find_board())
    try:
        loaded = load(gpu)
    except MissingCompiler as missing:
        if device == "cuda":
            raise
        return on_cpu(f"there are no kernels for the {gpu}. {missing}", expected=False)
    reason = "it was asked for" if device == "cuda" else why_gpu
    logger.info("Running on the GPU, %s, because %s.", gpu, reason)
    return loaded, reason
