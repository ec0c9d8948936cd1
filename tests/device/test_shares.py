import gc
import random
import threading
import weakref
from contextlib import ExitStack

import pytest

from nano import Plugin
from nano.device import plan, shares
from nano.device.shares import MemoryClaim, MemoryPool, borrow_memory, process_plan
from nano.errors import Busy, DoesNotFit, TooLarge
from nano.graph import Graph, control
from nano_plugins import EventFilter, FrameGate, VideoSource

MB = 1_000_000


def needs(weights):
    return plan.Needs(weights, 0, 0, shares.RESERVED_FOR_WORK, lambda context: context * 10_000)


@pytest.fixture
def machine(system, monkeypatch):
    """A machine with memory to spare, on which this process takes 100 MB and has nothing planned."""
    system({"proc/meminfo": "MemAvailable: 8000000 kB", "proc/self/status": f"VmRSS: {100 * MB}"})
    monkeypatch.setattr(plan, "_committed", [])
    monkeypatch.setattr(plan, "_shares", {})
    monkeypatch.setattr(shares, "_pools", weakref.WeakSet())


@pytest.fixture
def limited(machine):
    """A model whose plan comes to 400 MB, under a limit of 600 MB."""
    plan.make_plan("model", needs(200 * MB), 4000, may_shorten=False, limit=600 * MB).commit()
    assert plan.planned_bytes() == 400 * MB


def test_a_model_shortens_its_context_to_leave_room_for_earlier_claims(machine):
    camera = MemoryClaim("camera")
    camera.resize(220 * MB)
    made = plan.make_plan("model", needs(200 * MB), 4000, may_shorten=True, limit=600 * MB)
    assert made.context == 1920  # 600 - 100 - 220 - 260 leaves 20 MB, which is 2,000 tokens
    made.commit()
    assert plan.planned_bytes() == made.peak <= 600 * MB
    camera.release()
    assert plan.planned_bytes() == made.peak - 220 * MB


def test_a_claim_that_does_not_fit_is_refused_and_keeps_its_size(limited):
    first, second = MemoryClaim("door"), MemoryClaim("yard")
    first.resize(150 * MB)
    second.resize(50 * MB)
    with pytest.raises(TooLarge, match="yard needs 100 MB, but memory_limit leaves only 80 MB"):
        second.resize(100 * MB)
    assert second.size == 50 * MB
    del first
    gc.collect()
    assert second.try_resize(100 * MB)


def test_requests_and_pictures_divide_what_is_unplanned_so_that_neither_waits_for_the_other(limited):
    pool = MemoryPool("requests", 500 * MB)
    parts = process_plan()
    assert parts["requests"] == 115 * MB and parts["model"] == 300 * MB
    assert sum(parts.values()) == 600 * MB
    assert pool.try_take("one", 100 * MB) and pool.try_take("small", 10 * MB) and not pool.try_take("two", 10 * MB)
    with pytest.raises(TooLarge, match="three needs 102 MB, but memory_limit leaves only 101 MB"):
        pool.try_take("three", 102 * MB)
    with borrow_memory("its picture", 130 * MB, timeout=0):
        pass
    pool.give_back(110 * MB)
    assert pool.try_take("two", 10 * MB)


def test_large_requests_leave_room_for_ordinary_ones(limited):
    pool = MemoryPool("requests", 80 * MB)
    assert pool.try_take("huge", 50 * MB) and not pool.try_take("large", 21 * MB) and pool.try_take("large", 20 * MB)
    assert [pool.try_take("photo", 2 * MB) for _ in range(6)] == [True] * 5 + [False]


def test_a_large_loan_waits_for_another_but_a_small_one_does_not(limited):
    with borrow_memory("one", 245 * MB):
        with pytest.raises(Busy), borrow_memory("two", 100 * MB, timeout=0.01):
            pass
        assert not MemoryClaim("camera").try_resize(100 * MB)
        with borrow_memory("a frame", 10 * MB, timeout=0):
            pass
    with pytest.raises(TooLarge, match="three needs 246 MB"), borrow_memory("three", 246 * MB):
        pass


def test_loans_and_claims_on_many_threads_never_pass_the_limit(limited):
    held, peaks, lock = [], [], threading.Lock()

    def work(seed):
        chance = random.Random(seed)
        for _ in range(60):
            size = chance.choice([1, 10, 40, 120, 200]) * MB
            with ExitStack() as stack:
                claim = MemoryClaim("camera")
                stack.callback(claim.release)
                try:
                    if chance.random() < 0.3:
                        claim.resize(size)
                    else:
                        stack.enter_context(borrow_memory("picture", size))
                except TooLarge:
                    continue
                with lock:
                    held.append(size)
                    peaks.append(sum(held))
                threading.Event().wait(0.001)
                with lock:
                    held.remove(size)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(peaks) > 200
    assert 200 * MB < max(peaks) <= 260 * MB


def test_a_cgroup_bounds_claims_that_are_not_in_use_yet(machine, system):
    folder = "sys/fs/cgroup/box"
    system(
        {"proc/self/cgroup": "0::/box", f"{folder}/memory.max": "500000000", f"{folder}/memory.current": "100000000"}
    )
    plan.make_plan("model", needs(100 * MB), 4000, may_shorten=False).commit()
    first = MemoryClaim("door")
    first.resize(160 * MB)
    system({"proc/self/status": f"VmRSS: {100 * MB}\nRssFile: {40 * MB}"})
    with pytest.raises(TooLarge, match="container's or service's limit leaves only 30 MB"):
        MemoryClaim("yard").resize(31 * MB)


class Hungry(Plugin):
    def __init__(self, size):
        super().__init__()
        self.claim_memory(size)


def test_a_plugins_claim_holds_from_its_start_to_its_stop(limited):
    plugin = Hungry(100 * MB)
    assert plan.planned_bytes() == 400 * MB
    plugin.start()
    assert plan.planned_bytes() == 500 * MB
    with pytest.raises(DoesNotFit):
        plugin.claim_memory(300 * MB)
    plugin.stop()
    assert plan.planned_bytes() == 400 * MB


def test_a_graph_that_does_not_fit_is_refused_and_gives_its_memory_back(limited):
    graph = Graph()
    graph.connect(Hungry(150 * MB), Hungry(150 * MB))
    with pytest.raises(DoesNotFit, match="Hungry needs 150 MB"):
        graph.start()
    assert plan.planned_bytes() == 400 * MB


def test_frames_are_wanted_at_the_largest_size_that_any_plugin_downstream_can_use():
    class Wants(Plugin):
        def largest_frame_side(self):
            return 1920

    class OwnGate(FrameGate):
        def process(self, input, **metadata):
            return input

    camera, gate, events = Plugin(inputs=0), FrameGate(), EventFilter(words="yes")
    assert camera.frame_side_wanted() is None
    camera.connect(gate)
    assert camera.frame_side_wanted() == 1280
    gate.connect(Wants().connect(events))
    assert camera.frame_side_wanted() == 1920
    for unknown in (print, OwnGate()):
        camera.connect(unknown)
        assert camera.frame_side_wanted() is None
        camera.disconnect(unknown)


def test_logits_count_for_as_long_as_they_are_kept(tiny, monkeypatch):
    tokens = list(range(3, 103))
    size = tiny.logits(tokens).nbytes
    gc.collect()
    limit = plan.planned_bytes() + size * 3 // 2 - 30 * MB  # Claims may take 30 MB of what is kept for loans.
    monkeypatch.setattr(plan.committed_plans()[-1], "budgets", [plan.Budget("memory_limit", limit, None)])
    kept = tiny.logits(tokens)[-1]
    with pytest.raises(TooLarge, match=r"logits for 100 positions needs .* memory_limit .* Pass fewer tokens"):
        tiny.logits(tokens)
    del kept
    gc.collect()
    assert tiny.logits(tokens).nbytes == size


def test_cameras_of_unknown_size_shorten_the_context_but_never_refuse_the_model(machine):
    cameras = [VideoSource(f"http://127.0.0.1:1/cam{number}") for number in range(4)]
    control.reserve_memory(cameras)
    assert plan.make_plan("model", needs(50 * MB), 4000, may_shorten=True, limit=390 * MB).context == 1920
    with pytest.raises(DoesNotFit):
        plan.make_plan("model", needs(300 * MB), 4000, may_shorten=True, limit=400 * MB)
    assert plan.planned_bytes() == 160 * MB
    made = plan.make_plan("model", needs(200 * MB), 4000, may_shorten=True, limit=450 * MB)
    made.commit()
    assert made.context == 512
    control.reserve_memory(cameras)  # The graph's start does this again.
    for camera in cameras[:3]:
        camera.claim_memory(30 * MB)
    with pytest.raises(TooLarge):
        cameras[3].claim_memory(30 * MB)
