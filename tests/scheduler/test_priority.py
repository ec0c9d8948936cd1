"""The scheduler's shares of time and pages, on a pretend engine whose clock counts the work that it is given."""

import itertools
import threading

import numpy as np
import pytest

from nano.engines.protocol import Limits, OutputRequest
from nano.prompt.rows import Rows, Tile
from nano.scheduler.admission import PATIENCE, Aging
from nano.scheduler.job import Job, Priority
from nano.scheduler.loop import Scheduler

STEP_SECONDS, ROW_SECONDS, TILE_SECONDS = 0.01, 0.003, 1.0
"""These are roughly SmolVLM's on two cores."""


class CountingEngine:
    def __init__(self, context, media_rows):
        pages = context // 16 + 4
        self.limits = Limits(1, 10**9, context, pages, rows=256, outputs=32, can_shift=True, media_rows=media_rows)
        self.now = 1.0

    def step(self, chunks):
        self.now += STEP_SECONDS + ROW_SECONDS * sum(len(chunk.keys) for chunk in chunks)
        return [np.ones(chunk.want.rows, int) for chunk in chunks]

    def encode_tile(self, pixels):
        self.now += TILE_SECONDS

    def ignore(self, *arguments):
        pass

    move = close = store_tile = read_tile = read_media = read_hidden_state = ignore


class RecurrentEngine(CountingEngine):
    can_rewind, max_idle = False, 4
    fork = truncate = CountingEngine.ignore


class Blank:
    def preprocess(self):
        return iter([np.zeros(1)])


def rows_of(tile):
    return Rows(list(tile.keys), tiles=dict.fromkeys(tile.keys, tile))


class Client:
    """Sends one request after another, each with a new prompt, and a `pause` between them.

    `picture` is the number of rows of a new picture in each prompt, or a tile that each has after its new text.
    """

    def __init__(self, bench, priority, rows, tokens, picture=0, pause=0.0):
        self.bench, self.priority, self.pause = bench, priority, pause
        self.rows, self.tokens, self.picture = rows, tokens, picture
        self.answers = 0

    def request(self):
        rows = Rows([7, 8, 9, *itertools.islice(self.bench.new_keys, self.rows)])
        if isinstance(self.picture, Tile):
            rows += rows_of(self.picture) + Rows([7])
        elif self.picture:
            first_key = -1000 * rows.keys[-1]
            rows = rows[:3] + rows_of(Tile(Blank(), 0, range(first_key, first_key + self.picture))) + rows[3:]
        return Request(self, rows)


class Request(Job):
    def __init__(self, client, rows):
        self.client, self.rows, self.priority = client, rows, client.priority
        self.max_rows = len(rows) + client.tokens

    @property
    def max_cached(self):
        return len(self.rows) - 1

    def plan(self, start, row_budget, output_budget):
        return row_budget, OutputRequest(int(start + row_budget == len(self.rows)))

    def receive(self, result):
        self.rows.keys.append(1)
        self.done = len(self.rows) == self.max_rows

    def finish(self, error):
        if not self.client.bench.over.is_set():
            self.client.bench.errors += [error] if error else []
            self.client.answers += 1
            self.client.bench.due[self.client] = self.client.bench.engine.now + self.client.pause


class Bench:
    """Runs clients for some pretend seconds. Only the engine's work and the scheduler's sleep take any."""

    def __init__(self, context=4096, media_rows=256, engine=CountingEngine):
        self.engine = engine(context, media_rows)
        self.new_keys = itertools.count(10)
        self.due, self.errors, self.over = {}, [], threading.Event()

    def add(self, *arguments, count=1, **options):
        clients = [Client(self, *arguments, **options) for _ in range(count)]
        self.due.update(dict.fromkeys(clients, 0))
        return clients

    def run(self, seconds):
        scheduler = Scheduler(self.engine, clock=lambda: self.engine.now)
        take_turn = scheduler._take_turn

        def turn():
            for client in [client for client, time in self.due.items() if time <= self.engine.now]:
                del self.due[client]
                scheduler.queue.add_request(client.request())
            for thread in threading.enumerate():
                if thread.name == "nano-preprocess":
                    thread.join()
            if self.engine.now > seconds:
                self.over.set()
            take_turn()

        def sleep(timeout):
            if any(thread.name == "nano-preprocess" for thread in threading.enumerate()):
                return
            waits = [time - self.engine.now for time in self.due.values()]
            self.engine.now += max(min([*waits, 0.01 if timeout is None else timeout]), 1e-6)

        scheduler.queue.sleep, scheduler._take_turn = sleep, turn
        scheduler.queue.wake()
        finished = self.over.wait(120)
        scheduler.close()
        assert finished and not self.errors


CAMERAS = {
    "a frame": {"rows": 20, "tokens": 8, "picture": 64, "pause": 0.03},
    "a long prompt": {"rows": 150, "tokens": 1, "pause": 0.002},
    "quick questions": {"rows": 5, "tokens": 1, "pause": 0.002},
}


def answers_alone(priority, seconds, count=1, context=4096, **client):
    bench = Bench(context)
    clients = bench.add(priority, count=count, **client)
    bench.run(seconds)
    return sum(each.answers for each in clients)


API_CLIENTS = {
    "short": {"rows": 10, "tokens": 2},
    "long": {"rows": 60, "tokens": 40},
    "pictures": {"rows": 10, "tokens": 2, "picture": 64},
}


@pytest.mark.parametrize(
    ("camera", "api", "seconds"),
    [
        ("a frame", "short", 30),
        ("a frame", "long", 120),
        ("a frame", "pictures", 200),
        ("a long prompt", "short", 30),
        ("a long prompt", "long", 120),
        ("quick questions", "short", 20),
    ],
)
def test_a_camera_keeps_most_of_its_rate_beside_32_api_clients_who_all_finish(camera, api, seconds):
    camera, api = CAMERAS[camera], API_CLIENTS[api]
    bench = Bench()
    clients = bench.add(Priority.LOW, count=32, **api)
    (watcher,) = bench.add(Priority.HIGH, **camera)
    bench.run(seconds)
    assert watcher.answers >= 0.65 * answers_alone(Priority.HIGH, seconds, **camera)
    assert min(client.answers for client in clients) >= 1


def test_cameras_that_never_pause_leave_the_api_its_share():
    bench = Bench()
    bench.add(Priority.HIGH, count=4, rows=20, tokens=8, picture=64)
    (client,) = bench.add(Priority.LOW, rows=30, tokens=20)
    bench.run(100)
    assert client.answers >= 0.2 * answers_alone(Priority.LOW, 100, rows=30, tokens=20)


def test_a_camera_that_is_mostly_idle_costs_the_api_little():
    bench = Bench()
    bench.add(Priority.HIGH, rows=20, tokens=2, pause=5)
    (client,) = bench.add(Priority.LOW, rows=30, tokens=20)
    bench.run(50)
    assert client.answers >= 0.93 * answers_alone(Priority.LOW, 50, rows=30, tokens=20)


def test_requests_that_need_the_whole_cache_and_cameras_both_get_their_turns():
    camera = {"count": 2, "rows": 100, "tokens": 8}
    bench = Bench(context=1024)
    cameras = bench.add(Priority.HIGH, **camera)
    clients = bench.add(Priority.LOW, count=3, rows=1000, tokens=10)
    bench.run(100)
    assert min(client.answers for client in clients) >= 1
    assert sum(each.answers for each in cameras) >= 0.6 * answers_alone(Priority.HIGH, 100, context=1024, **camera)


@pytest.mark.parametrize("priority", Priority)
def test_short_prompts_do_not_starve_a_long_one_of_their_own_priority(priority):
    bench = Bench()
    (long,) = bench.add(priority, rows=600, tokens=1)
    bench.add(priority, count=12, rows=60, tokens=2)
    bench.run(20)
    assert long.answers >= 2


def test_a_camera_keeps_most_of_its_rate_when_the_media_store_holds_one_picture():
    """Qwen3-VL's store is that small. A picture from the API then stands in the way of the camera's."""
    bench = Bench(media_rows=64)
    clients = bench.add(Priority.LOW, count=8, **API_CLIENTS["pictures"])
    (watcher,) = bench.add(Priority.HIGH, **CAMERAS["a frame"])
    bench.run(60)
    assert watcher.answers >= 0.65 * answers_alone(Priority.HIGH, 60, **CAMERAS["a frame"])
    assert min(client.answers for client in clients) >= 1


@pytest.mark.parametrize("others", [0, 4])
def test_cameras_that_keep_the_media_store_full_leave_room_for_a_picture_from_the_api(others):
    bench = Bench(media_rows=64)
    bench.add(Priority.HIGH, count=4, rows=5, tokens=1, picture=64)
    bench.add(Priority.LOW, count=others, rows=5, tokens=40)
    (client,) = bench.add(Priority.LOW, **API_CLIENTS["pictures"])
    bench.run(60)
    assert client.answers >= 3


@pytest.mark.parametrize("large", Priority)
@pytest.mark.parametrize("small", Priority)
def test_small_pictures_do_not_starve_one_that_needs_the_whole_media_store(large, small):
    bench = Bench(media_rows=256)
    bench.add(small, count=8, rows=100, tokens=30, picture=64)
    (client,) = bench.add(large, rows=5, tokens=1, picture=256)
    bench.run(100)
    assert client.answers >= 2


def test_a_picture_that_the_api_keeps_asking_about_does_not_keep_a_cameras_out_of_the_media_store():
    bench = Bench(media_rows=64)
    clients = bench.add(Priority.LOW, count=32, rows=10, tokens=2, picture=Tile(Blank(), 0, range(-64, 0)))
    (watcher,) = bench.add(Priority.HIGH, **CAMERAS["a frame"])
    bench.run(150)
    assert watcher.answers >= 0.65 * answers_alone(Priority.HIGH, 150, **CAMERAS["a frame"])
    assert min(client.answers for client in clients) >= 1


def test_a_request_does_not_wait_for_a_prefix_that_a_recurrent_model_cannot_share():
    bench = Bench(engine=RecurrentEngine)
    bench.add(Priority.HIGH, rows=20, tokens=1)
    (client,) = bench.add(Priority.LOW, rows=20, tokens=2)
    bench.run(5)
    assert client.answers >= 5


def test_a_long_promotion_delays_only_the_promotions_soon_after_it():
    aging = Aging(weight=3)

    def seconds_until_promotion(request, start):
        for waited in itertools.count():
            aging.observe(request, True, start + waited)
            if aging.promoted == request:
                return waited

    assert seconds_until_promotion(1, 0) == PATIENCE
    assert seconds_until_promotion(2, PATIENCE + 100) == 300
    aging.observe(None, False, 1000)
    assert seconds_until_promotion(3, 100_000) == PATIENCE
