import numpy as np
import pytest

from tests.support.kernels import TARGETS, Bench


@pytest.fixture(params=[target for target in TARGETS if target != "arm-i8mm"])
def bench(request, tmp_path):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    bench = Bench(request.param, tmp_path)
    yield bench
    bench.close()


@pytest.fixture
def random():
    return np.random.default_rng(0)
