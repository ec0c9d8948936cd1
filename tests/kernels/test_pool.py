import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from nano import NanoLLM
from tests.support.oracle import random_tokens

ROOT = Path(__file__).parents[2]


def test_every_task_runs_exactly_once_with_more_threads_than_cores(tiny_folder):
    """The residual stream accumulates, so a task that ran twice, early or never would change the result."""
    tokens = random_tokens(40)
    with NanoLLM(tiny_folder, threads=1) as alone, NanoLLM(tiny_folder, threads=9) as crowded:
        expected = alone.logits(tokens)
        for attempt in range(400):
            np.testing.assert_array_equal(crowded.logits(tokens), expected)
            if attempt % 20 == 0:
                time.sleep(0.002)  # so that the workers go to sleep, and must be woken


def test_idle_threads_use_no_processor_time(tiny_folder):
    with NanoLLM(tiny_folder, threads=4) as model:
        model.logits([5, 6, 7])
        time.sleep(0.3)
        before = time.process_time()
        time.sleep(0.5)
        assert time.process_time() - before < 0.1


def test_thread_sanitizer_finds_no_race(tmp_path):
    """It checks the C11 ordering and not this processor's, so it speaks for Arm too."""
    program = tmp_path / "stress"
    sources = [f"-I{ROOT / 'nano/kernels/cpu'}", ROOT / "tests/support/pool_stress.c"]
    subprocess.run(["cc", "-O1", "-g", "-fsanitize=thread", *sources, "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True, timeout=300)
    if "unexpected memory mapping" in result.stderr:
        pytest.skip("needs a ThreadSanitizer that knows this kernel's address space")
    assert result.returncode == 0, result.stderr
