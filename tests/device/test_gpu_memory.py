"""Loads on a Jetson whose driver keeps freed memory, and may fail while the page cache is full."""

import ctypes
import mmap
import os
import resource
import shutil

import numpy as np
import pytest

from nano import NanoError, NanoLLM
from nano.device import cuda, gpu_memory, plan, reclaim, shares
from nano.device.plan import Needs, make_plan
from tests.support.emulated_gpu.board_memory import BoardMemory

MB = 10**6
PIECE = 2 << 20
MODEL = Needs(weights=40 * MB, vision=0, scratch=0, runtime=10 * MB, cache=lambda rows: rows * 10_000, on_gpu=True)
"""A model that takes 91 MB at a context of 4,096 tokens, of which 81 MB are on the GPU."""


@pytest.fixture
def board(emulated_gpu, system, monkeypatch):
    """Makes a board's memory, in a process that has no other model. The plan can use all of it but 200 MB."""
    for name, value in {"_committed": [], "_shares": {}, "_last_shortage": plan._Shortage()}.items():
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(gpu_memory, "_PIECE", PIECE)
    monkeypatch.setattr(gpu_memory, "_MOST_FROM_SYSTEM", 3 * PIECE)

    def make(**sizes):
        memory = BoardMemory(system, **sizes)
        emulated_gpu.use_memory(memory)
        monkeypatch.setattr(reclaim, "_touch", memory.touch)
        cuda.find_gpu()
        return memory

    return make


def load(memory, context=4096):
    """Plans MODEL and takes its memory. Returns the function that closes it."""
    made = make_plan("m", MODEL, context, may_shorten=False)
    assert memory.take(MODEL.on_device(context))
    made.commit()
    return lambda: (made.release(), memory.give(MODEL.on_device(context)))


@pytest.mark.parametrize("pool_limit", [10**12, 30 * MB, 0], ids=["Thor", "Orin", "no pool"])
def test_a_model_loads_again_and_again_with_its_whole_context(board, pool_limit):
    memory = board(free=300 * MB, pool_limit=pool_limit)
    for _ in range(3):
        load(memory)()
        assert make_plan("m", MODEL, 4096, may_shorten=True).context == 4096
    assert memory.held == 0


def test_a_real_load_after_a_program_has_left_its_memory_in_the_pool(board, tiny_folder):
    memory = board(free=450 * MB, pool=100 * MB)  # The plan allows 300 MB for CUDA itself.
    for _ in range(2):
        with NanoLLM(tiny_folder, quantization="q4", device="cuda") as model:
            assert model.config.max_length == 640
    assert memory.held == 0


@pytest.mark.parametrize(("free", "pool"), [(230 * MB, 0), (220 * MB, 20 * MB), (90 * MB, 20 * MB)])
def test_a_true_shortage_is_refused_and_takes_little_from_the_system(board, free, pool):
    memory = board(free=free, pool=pool)
    with pytest.raises(NanoError, match=r"(?s)more than the available memory.*sudo sysctl vm.drop_caches=3"):
        make_plan("m", MODEL, 4096, may_shorten=True)
    assert memory.held == 0 and memory.least_available >= free - 4 * PIECE


def test_refusals_without_end_never_take_the_last_of_the_memory(board):
    memory = board(free=130 * MB)
    for _ in range(8):  # as under Restart=always, with each try leaving its pieces in the pool
        with pytest.raises(NanoError):
            make_plan("m", MODEL, 4096, may_shorten=True)
    assert 100 * MB <= memory.least_available < 110 * MB


def test_a_pool_that_is_too_small_still_lengthens_the_context(board):
    board(free=230 * MB, pool=40 * MB)
    assert make_plan("m", MODEL, 4096, may_shorten=True).context == 1920  # of 70 MB, the cache gets 20


def test_the_driver_is_not_asked_when_the_pool_could_not_help(board):
    memory = board(free=1000 * MB, pool=100 * MB)
    make_plan("m", MODEL, 4096, may_shorten=False)
    with pytest.raises(NanoError, match="memory_limit") as refusal:
        make_plan("m", MODEL, 4096, may_shorten=False, limit=20 * MB)
    assert memory.allocations == 0 and "drop_caches" not in str(refusal.value)


def test_headroom_finds_the_pool_and_does_not_search_in_vain_for_each_request(board):
    memory = board(free=210 * MB, pool=50 * MB)
    assert plan.headroom(wanted=40 * MB)[0] >= 40 * MB
    assert plan.headroom(wanted=500 * MB)[0] == pytest.approx(60 * MB, abs=MB)
    available = memory.available
    for _ in range(5):
        assert plan.headroom(wanted=500 * MB)[0] < 61 * MB
    assert memory.available == available
    assert plan.headroom(wanted=40 * MB)[0] >= 40 * MB
    memory.take(memory.pool)  # by another program
    assert plan.headroom(wanted=40 * MB)[0] < 11 * MB


def test_claims_and_loans_get_what_lies_in_the_pool(board, monkeypatch):
    monkeypatch.setattr(shares, "_pools", set())  # of the servers that other tests have run
    board(free=200 * MB, pool=200 * MB)
    claim = shares.MemoryClaim("A camera")
    claim.resize(80 * MB)
    claim.release()
    with shares.borrow_memory("A picture", 80 * MB):
        pass
    with pytest.raises(NanoError, match="the available memory leaves only"):
        claim.resize(300 * MB)


@pytest.mark.parametrize("charges", [False, True])
def test_a_cgroups_limit_bounds_the_gpus_memory_whether_or_not_the_driver_charges_it(board, charges):
    memory = board(free=5000 * MB, limit=250 * MB, charges=charges)
    for _ in range(2):  # The second time, a driver that charges has its pool in the cgroup's figure.
        first = load(memory, context=4096)
        second = load(memory, context=4096)
        assert plan.headroom(wanted=87 * MB)[0] == pytest.approx((250 - 2 * 91 - 1) * MB, abs=3 * MB)
        with pytest.raises(NanoError, match="container's or service's limit"):
            load(memory)
        second()
        first()
        memory.pool, memory.free = min(memory.pool, 130 * MB), 5000 * MB  # The shrinker has taken some back.
        memory.report()


def test_a_load_reclaims_the_page_cache_that_the_driver_will_not(board, tiny_folder):
    memory = board(free=100_000, cache=900 * MB, reclaims=False)
    with NanoLLM(tiny_folder, quantization="q4", device="cuda") as model:
        assert model.generate([20], max_new_tokens=1).wait().tokens
    assert len(memory.touched) == 1


@pytest.mark.parametrize("kind", ["refusals", "pinned_refusals"])
def test_a_passing_failure_is_tried_again_and_a_lasting_one_gets_advice(board, system, emulated_gpu, tiny_folder, kind):
    memory = board(free=600 * MB)
    setattr(emulated_gpu.state, kind, 2)
    NanoLLM(tiny_folder, quantization="q4", device="cuda").close()
    setattr(emulated_gpu.state, kind, 1000)
    system({"etc/nv_tegra_release": "# R36 (release), REVISION: 4.7, GCID: 1"})
    with pytest.raises(NanoError, match=r"out of memory.* has 59\d MB available.*drop_caches.*36\.4\.7") as error:
        NanoLLM(tiny_folder, quantization="q4", device="cuda")
    assert "max_context_len" not in str(error.value)
    assert (memory.held, emulated_gpu.state.handles) == (0, 0)
    assert max(memory.touched) <= 500 * MB


def test_reclaiming_really_takes_the_pages_and_keeps_within_what_is_available(system):
    def pages_taken(size):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        reclaim.reclaim(size)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    BoardMemory(system, free=1000 * MB)
    taken = pages_taken(64 << 20)
    assert taken >= 32  # even in huge pages
    BoardMemory(system, free=1000 * MB, limit=90 * MB)
    assert pages_taken(64 << 20) < taken / 2


def cached_share(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        pages = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
        address = ctypes.c_void_p(np.frombuffer(mapped, np.uint8).ctypes.data)
        assert ctypes.CDLL(None).mincore(address, ctypes.c_size_t(len(mapped)), ctypes.c_void_p(pages.ctypes.data)) == 0
    return (pages & 1).mean()


def test_a_build_leaves_its_checkpoint_out_of_the_page_cache(tiny_folder, tmp_path, empty_home):
    folder = shutil.copytree(tiny_folder, tmp_path / "downloaded")
    blob = (folder / "model.safetensors").rename(tmp_path / "blob")  # as in the Hub's cache
    (folder / "model.safetensors").symlink_to(blob)
    with (tmp_path / "other").open("wb", buffering=0) as other:
        other.write(bytes(1 << 16))
        os.fsync(other.fileno())
        os.posix_fadvise(other.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_share(tmp_path / "other"):
        pytest.skip("needs a temporary folder on a disk")
    assert cached_share(blob) == 1
    NanoLLM(folder, quantization="q4", device="cpu").close()
    assert cached_share(blob) == 0
