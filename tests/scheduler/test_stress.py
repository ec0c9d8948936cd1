"""Many threads mix priorities, pictures, edits, cancellations and errors on a small cache.

The model is a hash: each row's state is a hash of its input and of all the states before it. So any row that is
missing, stale or in the wrong place changes the reply, which is checked against `Reference`. That has no cache.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from nano.backends import saved_cache
from nano.backends.cache_file import CacheReader
from nano.cache.eviction import Eviction
from nano.cache.windows import LOST, WindowPages
from nano.engines.protocol import Limits, OutputRequest
from nano.prompt.rows import Rows, Tile
from nano.scheduler.job import Prefill, Priority
from nano.scheduler.loop import Scheduler

CONTEXT, PAGE, PAGES, SEATS, MEDIA_ROWS, VOCABULARY = 64, 4, 20, 4, 12, 3
POISON = 99
"""The engine fails on this token, after it has written its rows."""


class Injected(Exception):
    pass


class Reference:
    """Computes one sequence alone. A picture's row has its key as its input."""

    def __init__(self, keys, evicts=False):
        self.states, self.evicts = [], evicts
        for key in keys:
            self.add(key)

    def add(self, key):
        if self.evicts and len(self.states) == CONTEXT:
            self.states = self.states[:4] + self.states[-52:]
        self.states.append(hash((*self.states, key)))

    def reply(self, count):
        tokens = []
        for _ in range(count):
            tokens.append(self.states[-1] % VOCABULARY)
            self.add(tokens[-1])
        return tokens


class HashEngine:
    """Has a vision tower whose output is its input. Subclasses store the rows."""

    def __init__(self):
        self.limits = Limits(1, 100, CONTEXT, PAGES, 16, SEATS, True, media_rows=MEDIA_ROWS, page_size=PAGE)
        self.media = np.zeros(MEDIA_ROWS, int)

    def step(self, chunks):
        assert sum(len(chunk.keys) for chunk in chunks) <= self.limits.rows
        assert sum(chunk.want.rows for chunk in chunks) <= self.limits.outputs
        results = []
        for chunk in chunks:
            states = self.read(chunk.sequence, chunk.start)
            for key in chunk.keys:
                states.append(hash((*states, key if key >= 0 else int(self.media[chunk.media_slots[key]]))))
            self.write(chunk, states)
            results.append(np.array(states[len(states) - chunk.want.rows :], int) % VOCABULARY)
        if any(POISON in chunk.keys for chunk in chunks):
            raise Injected
        return results

    def encode_tile(self, pixels):
        self.tile = pixels

    def store_tile(self, slots):
        self.media[slots] = self.tile

    def ignore(self, *arguments):
        pass

    move = close = read_tile = read_media = read_hidden_state = ignore


class PagedEngine(HashEngine):
    identity = "hash"

    def __init__(self):
        super().__init__()
        self.slots = np.zeros((PAGES * PAGE, 2), np.int64)
        """The state and the position of the row in each slot."""

    def read(self, sequence, rows):
        states, positions = self.slots.reshape(PAGES, PAGE, 2)[sequence.pages].reshape(-1, 2)[:rows].T
        assert positions.tolist() == list(range(rows))
        return states.tolist()

    def write(self, chunk, states):
        for row, position in enumerate(chunk.positions, chunk.start):
            self.slots[chunk.pages[row // PAGE] * PAGE + row % PAGE] = states[row], position

    def move(self, moves):
        for source, destination, shift in moves:
            self.slots[destination] = self.slots[source] + [0, shift]

    def page_bytes(self, with_window):
        return self.slots[:PAGE].nbytes

    def state_bytes(self):
        return 0

    read_state = write_state = HashEngine.ignore

    def read_page(self, page):
        return self.slots[page * PAGE : (page + 1) * PAGE].tobytes()

    def write_page(self, page, data):
        self.slots[page * PAGE : (page + 1) * PAGE] = np.frombuffer(data, np.int64).reshape(PAGE, 2)


class HybridEngine(PagedEngine):
    """Also keeps a recurrent state, and checks that it and the rows in the window agree with the full pages."""

    def __init__(self, states=0, window=0):
        super().__init__()
        self.windows = WindowPages(window, PAGES, self.limits.rows, PAGE) if window else None
        self.limits = replace(self.limits, states=states, windows=self.windows, can_shift=not states)
        self.recurrent = np.zeros(states, np.int64)
        self.in_window = np.zeros((PAGES, PAGE), np.int64)

    def window_slot(self, slot):
        return self.windows.of_page[slot // PAGE], slot % PAGE

    def write(self, chunk, states):
        super().write(chunk, states)
        if chunk.states:
            source, saved = chunk.states
            assert self.recurrent[source] == states[chunk.start - 1] if chunk.start else source is None
            for length, slot in saved.items():
                self.recurrent[slot] = states[length - 1]
        if self.windows:
            for row in range(max(chunk.start - self.windows.window + 1, 0), len(states)):
                place = self.window_slot(chunk.pages[row // PAGE] * PAGE + row % PAGE)
                assert place[0] != LOST
                if row >= chunk.start:
                    self.in_window[place] = states[row]
                assert self.in_window[place] == states[row]

    def move(self, moves):
        super().move(moves)
        for source, destination, _ in moves if self.windows else []:
            self.in_window[self.window_slot(destination)] = self.in_window[self.window_slot(source)]

    def page_bytes(self, with_window):
        return super().page_bytes(with_window) + (8 * PAGE if with_window and self.windows else 0)

    def read_page(self, page):
        window_page = self.windows.of_page[page] if self.windows else LOST
        return super().read_page(page) + (b"" if window_page == LOST else self.in_window[window_page].tobytes())

    def write_page(self, page, data):
        size = self.page_bytes(with_window=False)
        super().write_page(page, data[:size])
        if data[size:]:
            self.in_window[self.windows.of_page[page]] = np.frombuffer(data[size:], np.int64)

    def state_bytes(self):
        return 8 if self.limits.states else 0

    def read_state(self, slot):
        return self.recurrent[slot].tobytes()

    def write_state(self, slot, data):
        (self.recurrent[slot],) = np.frombuffer(data, np.int64)


class StatefulEngine(HashEngine):
    """Keeps each sequence itself, and has numbers for only so many, as llama.cpp does."""

    max_idle = SEATS

    def __init__(self, can_rewind):
        super().__init__()
        self.can_rewind, self.states = can_rewind, {}

    def read(self, sequence, rows):
        states = self.states.get(sequence, [])
        assert len(states) == rows
        return list(states)

    def write(self, chunk, states):
        self.states[chunk.sequence] = states
        assert len(self.states) <= 2 * SEATS

    def fork(self, source, copy):
        assert self.can_rewind or len(copy) == len(source)
        self.states[copy] = self.states[source][: len(copy)]
        assert len(self.states) <= 2 * SEATS

    def truncate(self, sequence, length):
        if length:
            assert self.can_rewind or length == len(self.states[sequence])
            del self.states[sequence][length:]
        else:
            self.states.pop(sequence, None)


class Picture:
    """Has up to three tiles of unequal sizes. Number 0 cannot be decoded."""

    def __init__(self, number):
        self.number, self.tiles = number, []
        first_key = -100 * (number + 1)
        for length in [(3,), (MEDIA_ROWS,), (5, 5), (4, 7, 2), (2,), (9, 3)][number]:
            self.tiles.append(Tile(self, len(self.tiles), range(first_key, first_key + length)))
            first_key += length

    def preprocess(self):
        if not self.number:
            raise Injected
        return (np.array(tile.keys) for tile in self.tiles)

    def rows(self):
        tiles = {key: tile for tile in self.tiles for key in tile.keys}
        return Rows(list(tiles), tiles=tiles)


class Reply(Prefill):
    """Generates tokens with random drafts, and fails in the method that `fault` names."""

    def __init__(self, prompt, count, random, fault=None):
        super().__init__(prompt[:])
        self.max_rows = len(prompt) + count
        self.priority = random.choice(list(Priority))
        self.random, self.fault = Random(random.random()), fault
        self.tokens, self.drafts, self.cached = [], [], []
        self.stopping = threading.Event()

    @property
    def max_cached(self):
        return len(self.rows) - 1

    def cancelled(self):
        return self.stopping.is_set()

    def begin(self, cached):
        self.cached.append(cached)

    def propose(self, limit):
        if self.fault == "propose":
            raise Injected
        count = min(limit, self.max_rows - len(self.rows) - 1)
        self.drafts = self.random.choices(range(VOCABULARY), k=max(count, 0))
        return self.drafts

    def plan(self, start, row_budget, output_budget):
        return row_budget, OutputRequest(1 + len(self.drafts) if start + row_budget == len(self.rows) else 0)

    def receive(self, result):
        if self.fault == "receive":
            raise Injected
        for token, draft in zip(result.tolist(), [*self.drafts, None], strict=True):
            self.tokens.append(token)
            self.rows.keys.append(token)
            if token != draft:
                self.rewrote_rows = draft is not None
                break
        self.done = len(self.rows) == self.max_rows


class User:
    """Does one thing with the scheduler, as its seed decides, and checks the result."""

    def __init__(self, scheduler, evicts, folder, seed):
        self.scheduler, self.evicts, self.file = scheduler, evicts, folder / str(seed)
        self.random = random = Random(seed)
        self.prompt = Rows([1] * random.choice([0, 6, 9]))
        for _ in range(random.randint(0, 2)):
            self.prompt += Picture(random.randint(1, 5)).rows() + Rows(random.choices([0, 1], k=random.randint(0, 4)))
        self.prompt += Rows(random.choices([0, 1], k=random.randint(3, 8)))

    def act(self):
        actions = [self.ask, self.ask, self.ask, self.cancel, self.fail]
        if isinstance(self.scheduler.engine, PagedEngine):
            actions += [self.remove] if self.scheduler.limits.can_shift else []
            actions += [self.save_and_restore]
        self.random.choice(actions)()

    def start(self, prompt, fault=None):
        longest = CONTEXT + 10 if self.evicts else CONTEXT - len(prompt)
        reply = Reply(prompt, self.random.randint(1, longest), self.random, fault)
        self.scheduler.submit(reply)
        return reply

    def ask(self):
        reply = self.start(self.prompt)
        reply.wait()
        assert reply.tokens == Reference(self.prompt.keys, self.evicts).reply(reply.max_rows - len(self.prompt))

    def cancel(self):
        reply = self.start(self.prompt)
        reply.stopping.wait(self.random.random() / 200)
        reply.stopping.set()
        reply.wait()
        assert reply.tokens == Reference(self.prompt.keys, self.evicts).reply(len(reply.tokens))

    def fail(self):
        fault = self.random.choice(["propose", "receive", "engine", "picture"])
        ending = {"engine": Rows([POISON]), "picture": Picture(0).rows()}.get(fault, Rows())
        with pytest.raises(Injected):
            self.start(self.prompt + ending, fault).wait()

    def remove(self):
        """Removes some rows, and goes on from the others. Those that have been lost by then are computed again."""
        start, stop = sorted(self.random.sample(range(len(self.prompt)), 2))
        salt = self.scheduler.edit(self.prompt, lambda rows: self.scheduler.editor.remove_rows(rows, start, stop))
        prompt = self.prompt[:start] + self.prompt[stop:] + Rows([2])
        reply = Reply(prompt, 10, self.random)
        reply.salt, reply.pinned = salt, True
        self.scheduler.submit(reply)
        reply.wait()
        (cached,) = reply.cached
        reference = Reference(self.prompt.keys if salt else prompt.keys)  # Without a salt, no row was moved.
        del reference.states[start : stop if salt else start]
        del reference.states[cached:]
        for key in prompt.keys[cached:]:
            reference.add(key)
        assert reply.tokens == reference.reply(10)

    def save_and_restore(self):
        saved_cache.save_cache(self.scheduler, self.prompt, self.file)
        self.scheduler.call(self.scheduler.cache.clear)
        try:
            saved_cache.restore_cache(self.scheduler, self.file, migrate_keys=list)
        except saved_cache.UnusableCache as reason:
            assert "lost its pages" in str(reason)
        self.ask()


ENGINES = {
    "pages": PagedEngine,
    "pages with eviction": PagedEngine,
    "checkpoints": lambda: HybridEngine(states=9),
    "window pages": lambda: HybridEngine(window=7),
    "checkpoints and window pages": lambda: HybridEngine(states=12, window=10),
    "own states": lambda: StatefulEngine(can_rewind=True),
    "recurrent": lambda: StatefulEngine(can_rewind=False),
}


@pytest.mark.parametrize("kind", ENGINES)
def test_each_request_gets_its_solo_result_and_nothing_leaks(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_cache, "BYTES_AT_ONCE", 200)
    evicts = kind == "pages with eviction"
    engine = ENGINES[kind]()
    scheduler = Scheduler(engine, Eviction.window(CONTEXT) if evicts else None)
    with ThreadPoolExecutor(12) as threads, closing(scheduler):
        users = [User(scheduler, evicts, tmp_path, seed) for seed in range(120)]
        for outcome in [threads.submit(user.act) for user in users]:
            outcome.result(60)
        scheduler.call(scheduler.cache.clear)
        assert (scheduler.jobs, scheduler.cache.pool.free) == ((0, 0), PAGES)
        assert scheduler.preemptions > 0
        assert not getattr(engine, "states", None)
        assert not scheduler.cache.checkpoints or scheduler.cache.checkpoints.pool.free == engine.limits.states
        encoder = scheduler.encoder
        assert not (encoder._loaders or encoder._holders or encoder._waiting_since)


def test_a_restore_gives_up_if_it_loses_its_first_pages_meanwhile(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_cache, "BYTES_AT_ONCE", 200)
    read_page = CacheReader.page
    with closing(Scheduler(PagedEngine())) as scheduler:
        saved_cache.save_cache(scheduler, Rows([1] * 30), tmp_path / "cache")

        def read_after_losing_the_cache(*arguments):
            scheduler.call(scheduler.cache.clear)
            return read_page(*arguments)

        monkeypatch.setattr(CacheReader, "page", read_after_losing_the_cache)
        with pytest.raises(saved_cache.UnusableCache, match="lost its pages"):
            saved_cache.restore_cache(scheduler, tmp_path / "cache", migrate_keys=list)
        assert scheduler.cache.pool.free == PAGES
