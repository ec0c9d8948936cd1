import re
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano import NanoError, NanoLLM
from nano.device import memory, plan
from nano.device.cpu import default_threads
from nano.device.plan import Needs, make_plan
from tests.support import checkpoints
from tests.support.commands import python

MB = 10**6
NEEDS = Needs(
    weights=900 * MB, vision=50 * MB, scratch=30 * MB, runtime=20 * MB, cache=lambda n: n * MB // 4, mapped=True
)


@pytest.fixture
def machine(system, monkeypatch):
    """Sets the available megabytes, in a process that has 100 and no other model."""
    monkeypatch.setattr(plan, "_committed", [])

    def with_available(megabytes):
        system({"proc/meminfo": f"MemFree: 1 kB\nMemAvailable: {megabytes * MB // 1024} kB"})
        system({"proc/self/status": f"VmRSS:\t{100 * MB // 1024} kB"})

    return with_available


def test_the_longest_context_that_fits_is_chosen(machine):
    machine(8000)
    assert make_plan("m", NEEDS, 4096, may_shorten=True).context == 4096
    assert make_plan("m", NEEDS, 4096, may_shorten=True, limit=1500 * MB).context == 1536
    machine(1500)  # of which 200 are left for the system
    assert make_plan("m", NEEDS, 4096, may_shorten=True).context == 1152


def test_a_context_that_was_asked_for_is_not_shortened(machine):
    machine(1500)
    with pytest.raises(NanoError) as refusal:
        make_plan("m", NEEDS, 4096, may_shorten=False)
    for line in ("needs 724 MB more than the available memory", r"vision tower +50 MB", "max_context_len=1152"):
        assert re.search(line, str(refusal.value))


def test_a_gpu_with_its_own_memory_is_a_budget_of_its_own(machine):
    machine(300)
    assert make_plan("m", NEEDS, 4096, may_shorten=True, gpu_free=1240 * MB).context == 1024
    with pytest.raises(NanoError, match="the GPU's free memory"):
        make_plan("m", NEEDS, 4096, may_shorten=True, gpu_free=900 * MB)


def test_models_that_are_already_loaded_count(machine):
    machine(2200)
    first = make_plan("m", NEEDS, 512, may_shorten=False)
    first.commit()
    with pytest.raises(NanoError, match="available memory"):  # whose figure still includes the first's mapped weights
        make_plan("m", NEEDS, 512, may_shorten=False)
    first.release()
    machine(8000)
    on_gpu = make_plan("m", replace(NEEDS, mapped=False, on_gpu=True), 512, may_shorten=False)
    on_gpu.commit()
    with pytest.raises(NanoError, match=r"rest of process +1,208 MB"):  # though only 100 are resident
        make_plan("m", NEEDS, 512, may_shorten=False, limit=2000 * MB)
    on_gpu.release()
    assert make_plan("m", NEEDS, 512, may_shorten=False, limit=2000 * MB)


def test_a_limit_on_a_parent_cgroup_applies(machine, system):
    machine(8000)
    slice_ = "sys/fs/cgroup/robot.slice"
    system({"proc/self/cgroup": "0::/robot.slice/nano.service", f"{slice_}/nano.service/memory.max": "max"})
    system({f"{slice_}/memory.max": str(2000 * MB), f"{slice_}/memory.current": str(900 * MB)})
    system(
        {
            f"{slice_}/memory.stat": f"anon 1\ninactive_file {150 * MB}\nactive_file {50 * MB}",
            f"{slice_}/cpu.max": "50000 100000",
        }
    )
    assert memory.cgroup_available_bytes() == 1300 * MB
    assert make_plan("m", NEEDS, 4096, may_shorten=True).context == 1152
    assert default_threads() == 1


def test_cgroups_of_version_1(system):
    system({"proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1"})
    system({"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712"})
    assert memory.cgroup_available_bytes() is None
    system({"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000", "sys/fs/cgroup/memory/memory.usage_in_bytes": "400"})
    system({"sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100"})
    assert memory.cgroup_available_bytes() == 700


@given(st.integers(1, 999), st.sampled_from([("MB", 10**6), ("g", 10**9), (" GiB", 2**30), ("mi", 2**20)]))
def test_sizes(number, unit):
    assert memory.parse_size(f"{number}{unit[0]}") == memory.parse_size(number * unit[1]) == number * unit[1]
    assert memory.parse_size(f"{number}.5{unit[0]}") == (2 * number + 1) * unit[1] // 2


@pytest.mark.parametrize("size", ["2", 8, "lots", "-1GB", "1,5GB", True])
def test_bad_sizes(size):
    with pytest.raises(NanoError, match="such as 2GB"):
        memory.parse_size(size)


@pytest.mark.parametrize("size", ["300kB", "0.5 MiB", "999999B", "0GB"])
def test_a_size_that_is_too_small_is_told_the_least(size):
    with pytest.raises(NanoError, match=f"quota must be at least 1MB, not '{size}'"):
        memory.parse_size(size, "quota")


@pytest.mark.parametrize("api", ["mlc", "hf"])
def test_a_refusal_comes_before_any_weights_are_read(tiny_folder, tmp_path, empty_home, api):
    folder = shutil.copytree(tiny_folder, tmp_path / "huge")
    checkpoints.edit_json(folder / "config.json", max_position_embeddings=10**9)
    with pytest.raises(NanoError, match="KV cache, 1000000000 tokens"):
        NanoLLM(folder, api=api, max_context_len=10**9, memory_limit="50GB")
    assert not list(empty_home.glob("bundles/*/*"))


def test_the_settings_that_a_refusal_offers_do_fit(smollm):
    chat = ["-m", "nano", "chat", "--model", checkpoints.SMOLLM, "--prompt", "Hi", "--memory-limit", "270MB"]
    refusal = python(*chat, "--max-context-len", "8192")
    offers = re.findall(r"^  (max_context_len|memory_limit)=(\w+)$", refusal.stderr, re.MULTILINE)
    assert refusal.returncode == 1 and len(offers) == 2
    for name, value in offers:
        assert python(*chat, "--max-context-len", "8192", "--" + name.replace("_", "-"), value).returncode == 0
    assert "To fit in memory, the context is" in python(*chat).stderr


def test_two_loads_at_once_share_one_limit(smollm):
    script = """if True:
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from nano import NanoLLM
        with ThreadPoolExecutor(2) as threads:
            loads = [threads.submit(NanoLLM, sys.argv[1], memory_limit="350MB", max_context_len=4096) for _ in "ab"]
        print(sorted(type(load.exception()).__name__ for load in loads))
    """
    assert python("-c", script, checkpoints.SMOLLM).stdout == "['DoesNotFit', 'NoneType']\n"
