"""The bookkeeping, against a pretend engine whose slots hold the prefix that each row was computed from."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nano.cache.eviction import Eviction, H2OPolicy
from nano.cache.prefix import MAX_IDLE, PrefixCache
from nano.errors import NanoError
from nano.scheduler.edits import PageEditor

PAGES, PAGE, LONGEST = 12, 4, 16
some_keys = st.lists(st.integers(0, 1), max_size=LONGEST)
MOST_OPEN = PAGES * PAGE // LONGEST
some_sequence = st.integers(0, MOST_OPEN - 1)


def fill(cache, keys):
    sequence = cache.open(keys)
    found = len(sequence)
    cache.make_writable(sequence, found, len(keys))
    cache.append(sequence, keys[found:])
    cache.close(sequence)
    return found


class Machine(RuleBasedStateMachine):
    """Runs every operation of the cache in any order. A row's content is the keys that it was computed from."""

    def __init__(self):
        super().__init__()
        self.cache = self.make_cache()
        self.slots = {}
        self.expected = {}
        self.survivors = {}
        """The rows that stayed, for each unsalted history that ends in an eviction."""

    def make_cache(self):
        return PrefixCache(PAGES, PAGE)

    def move(self, moves):
        for source, destination, shift in moves:
            history, position = self.slots[source]
            self.slots[destination] = (history, position + shift)

    def write(self, sequence, row, history):
        self.slots[self.cache.slot(sequence, row)] = (history, row)

    def read(self, sequence, row):
        return self.slots[self.cache.slot(sequence, row)]

    def history(self, sequence, keys):
        return (("salt", sequence.salt), *keys) if sequence.salt else tuple(keys)

    def before_step(self, sequence, keys):
        pass

    def pick(self, number):
        return self.cache.active[number % len(self.cache.active)]

    def everything(self):
        return self.cache.active + self.cache.idle

    def rows_that_others_lend(self, keys, salt):
        """Lists, for each length, the rows that some sequence with this salt has for so many of the keys."""
        lent = {0: [[]]}
        for other in self.everything():
            for length in range(1, len(other) + 1):
                may_cut = length == len(other) or (self.cache.can_rewind and length >= other.min_prefix)
                if other.salt == salt and other.keys[:length] == keys[:length] and may_cut:
                    lent.setdefault(length, []).append(self.expected[other][: other.num_rows - len(other) + length])
        return lent

    @precondition(lambda self: len(self.cache.active) < MOST_OPEN)
    @rule(keys=some_keys, salt=st.sampled_from([0, 0, -1, -2]))
    def open(self, keys, salt):
        lent = self.rows_that_others_lend(keys, salt)
        sequence = self.cache.open(keys, salt)
        assert (sequence.keys, sequence.salt) == (keys[: max(lent)], salt)
        rows = [self.read(sequence, row)[0] for row in range(sequence.num_rows)]
        assert rows in lent[len(sequence)]
        if not salt:
            later = [tuple(keys[: row + 1]) for row in range(sequence.min_prefix, len(sequence))]
            survivors = self.survivors.get(tuple(keys[: sequence.min_prefix]), [[]])
            assert rows in [each + later for each in survivors]
        self.expected[sequence] = rows

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, keys=some_keys)
    def extend(self, number, keys):
        sequence = self.pick(number)
        start = sequence.num_rows
        keys = keys[: LONGEST - start]
        self.move(self.cache.make_writable(sequence, start, start + len(keys)))
        del self.expected[sequence][start:]
        self.before_step(sequence, keys)
        for row, key in enumerate(keys, start):
            self.cache.append(sequence, [key])
            history = self.history(sequence, sequence.keys)
            self.write(sequence, row, history)
            self.expected[sequence].append(history)

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, cut=st.integers(0, LONGEST))
    def truncate(self, number, cut):
        sequence = self.pick(number)
        length = max(len(sequence) - cut, 0)
        possible = length == len(sequence) or (self.cache.can_rewind and length >= sequence.min_prefix)
        self.cache.truncate(sequence, length)
        assert len(sequence) == (length if possible else 0)

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, keys=some_keys, back=st.integers(0, 3))
    def reopen(self, number, keys, back):
        """Sends a whole conversation again, perhaps with its end rewritten."""
        sequence = self.pick(number)
        self.cache.close(sequence)
        self.open(sequence.keys[: len(sequence) - back] + keys, sequence.salt)

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence)
    def close(self, number):
        self.cache.close(self.pick(number))

    @rule(really=st.integers(0, 5))
    def clear(self, really):
        if not really:
            self.cache.clear()
            assert not self.cache.idle

    @invariant()
    def every_row_holds_what_was_computed_for_it(self):
        for sequence in self.everything():
            for row in range(sequence.num_rows):
                assert self.read(sequence, row) == (self.expected[sequence][row], row)

    @invariant()
    def keys_and_rows_pair_up_after_the_shortest_prefix(self):
        for sequence in self.everything():
            paired = sequence.keys[sequence.min_prefix :]
            rows = self.expected[sequence][sequence.num_rows - len(paired) : sequence.num_rows]
            assert [history[-1] for history in rows] == paired

    @invariant()
    def no_page_leaks(self):
        holders = Counter(page for sequence in self.everything() for page in sequence.pages)
        assert [self.cache.pool.references(page) for page in range(PAGES)] == [holders[page] for page in range(PAGES)]
        assert self.cache.pool.free == PAGES - len(holders)


def attention_for(history):
    return (len(history) * 7 + 3 * history[-1]) % 5 + 1


class PagedMachine(Machine):
    """Adds the page edits, under H2O. It is also the engine that they act on."""

    identity = "pretend"

    def make_cache(self):
        self.policy = H2OPolicy(Eviction(LONGEST, recent=6))
        cache = PrefixCache(PAGES, PAGE, policy=self.policy)
        self.editor = PageEditor(self, cache, self.policy)
        self.saved = None
        self.restored = set()
        """The rows that have come from a file, and so may have no attention score."""
        return cache

    # It has no recurrent states, and nothing here asks for the size of a page.
    page_bytes = state_bytes = read_state = write_state = NotImplemented

    def read_page(self, page):
        return pickle.dumps([self.slots.get(page * PAGE + line) for line in range(PAGE)])

    def write_page(self, page, data):
        self.slots.update(enumerate(pickle.loads(data), page * PAGE))

    def before_step(self, sequence, keys):
        scores = self.policy.scores_for_step(sequence, len(keys))
        histories = [self.history(sequence, sequence.keys + keys[: count + 1]) for count in range(len(keys))]
        scores[sequence.num_rows :] += np.array([attention_for(history) for history in histories])
        if keys:
            self.policy.record_scores(sequence, scores)

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, start=st.integers(0, LONGEST), count=st.integers(1, 5))
    def remove(self, number, start, count):
        sequence = self.pick(number)
        if start + count >= len(sequence):
            return
        if sequence.min_prefix:
            with pytest.raises(NanoError, match="Eviction has begun"):
                self.editor.remove_rows(sequence, start, start + count)
            return
        salts = {other.salt for other in self.everything()}
        assert self.editor.remove_rows(sequence, start, start + count) not in {0, *salts}
        del self.expected[sequence][start : start + count]

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, keys=st.lists(st.integers(0, 1), min_size=LONGEST, max_size=LONGEST))
    def fill_and_evict(self, number, keys):
        self.extend(number, keys)
        sequence = self.pick(number)
        scores = self.policy.scores(sequence, LONGEST)
        heavy = sorted(sorted(range(4, 10), key=lambda row: -scores[row])[:4])
        self.editor.evict_if_full(sequence)
        self.expected[sequence] = [self.expected[sequence][row] for row in (*range(4), *heavy, *range(10, LONGEST))]
        if not sequence.salt:
            self.survivors.setdefault(tuple(sequence.keys), []).append(list(self.expected[sequence]))

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence, start=st.integers(1, 4), count=st.integers(2, 5), is_lost=st.booleans())
    def skip(self, number, start, count, is_lost):
        sequence = self.pick(number)
        keys, salt, stop = list(sequence.keys), sequence.salt, start + count
        if stop > len(keys):
            return
        self.cache.close(sequence)
        if is_lost:
            self.cache.clear()
        lent = self.rows_that_others_lend(keys, salt)
        new_salt = self.editor.skip_keys(keys, salt, start, stop)
        assert bool(new_salt) == (max(lent) >= stop - 1)
        if not max(lent):
            return
        after = self.cache.idle[-1]
        self.expected[after] = [self.read(after, row)[0] for row in range(after.num_rows)]
        assert self.expected[after] in lent[max(lent)]
        if new_salt:
            assert (after.keys, after.salt) == (keys[:start] + keys[stop : max(lent)], new_salt)

    @precondition(lambda self: self.cache.idle)
    @rule(number=st.integers(0, 9))
    def discard(self, number):
        others = list(self.cache.idle)
        sequence = others[number % len(others)]
        same = [other for other in others if (other.keys, other.salt) == (sequence.keys, sequence.salt)]
        self.editor.discard(list(sequence.keys), sequence.salt)
        assert self.cache.idle == [other for other in others if other is not same[0]]

    @precondition(lambda self: self.cache.active)
    @rule(number=some_sequence)
    def save(self, number):
        sequence = self.pick(number)
        if sequence.keys and not sequence.salt and not sequence.min_prefix and len(sequence) < LONGEST:
            self.saved = list(sequence.keys), self.editor.read_pages(sequence, 0)
            rows = [row for page in self.saved[1] for row in pickle.loads(page)]
            assert {history for history, _ in rows} == set(self.expected[sequence][: len(sequence)])

    @precondition(lambda self: self.saved and len(self.cache.active) < MOST_OPEN)
    @rule(first_page=st.integers(0, 1))
    def restore(self, first_page):
        keys, pages = self.saved
        if first_page < len(pages):
            self.open(keys, 0)
            sequence, cached = self.cache.active[-1], len(self.cache.active[-1])
            restored = self.editor.write_pages(sequence, keys, first_page, pages[first_page:])
            assert restored == (cached >= first_page * PAGE)
            assert sequence.keys == (keys if restored else keys[:cached])
            self.expected[sequence] = [tuple(keys[: row + 1]) for row in range(len(sequence))]
            self.restored.update(self.expected[sequence])

    @invariant()
    def attention_scores_follow_their_rows(self):
        assert set(self.policy._scores) <= set(self.everything())
        for sequence in self.everything():
            scores = self.policy.scores(sequence, sequence.num_rows)
            for history, score in zip(self.expected[sequence], scores, strict=False):
                assert score == attention_for(history) or (score == 0 and history in self.restored)


class PretendStates:
    """An engine that keeps each sequence's rows itself, as llama.cpp and recurrent models do."""

    max_idle = 2

    def __init__(self, can_rewind):
        self.can_rewind = can_rewind
        self.states = {}

    def fork(self, source, copy):
        assert self.can_rewind or len(copy) == len(source)
        self.states[copy] = self.states[source][: len(copy)]

    def truncate(self, sequence, length):
        if length:
            assert self.can_rewind or length == len(self.states[sequence])
            del self.states[sequence][length:]
        else:
            self.states.pop(sequence, None)


class StatefulMachine(Machine):
    can_rewind = True

    def make_cache(self):
        self.engine = PretendStates(self.can_rewind)
        return PrefixCache(PAGES, PAGE, self.engine)

    def move(self, moves):
        """The pages hold nothing."""

    def write(self, sequence, row, history):
        self.engine.states.setdefault(sequence, []).append(history)

    def read(self, sequence, row):
        return self.engine.states[sequence][row], row

    @invariant()
    def no_state_leaks(self):
        assert set(self.engine.states) == {sequence for sequence in self.everything() if len(sequence)}
        assert len(self.cache.idle) <= self.engine.max_idle


class RecurrentMachine(StatefulMachine):
    can_rewind = False


TestAnyOrderOfOperations = PagedMachine.TestCase
TestAnyOrderOfOperations.settings = settings(max_examples=150, stateful_step_count=50)
TestAnEngineWithItsOwnStates = StatefulMachine.TestCase
TestAnEngineWithItsOwnStates.settings = settings(max_examples=40, stateful_step_count=50)
TestARecurrentEngine = RecurrentMachine.TestCase
TestARecurrentEngine.settings = settings(max_examples=40, stateful_step_count=50)


def test_the_least_recently_used_sequence_gives_way_from_its_end():
    cache = PrefixCache(6, 4)
    old, recent = [1] * 12, [2] * 8
    fill(cache, recent), fill(cache, old), fill(cache, recent)
    fill(cache, [3] * 8)
    assert len(cache.open(recent)) == 8
    assert len(cache.open(old)) == 8


def test_sequences_that_begin_alike_share_pages():
    cache = PrefixCache(10, 4)
    assert fill(cache, [1] * 9 + [2]) == 0
    assert fill(cache, [1] * 9 + [3]) == 9
    assert cache.pool.free == 6


def test_idle_sequences_are_bounded():
    cache = PrefixCache(1000, 4)
    for key in range(200):
        fill(cache, [key])
    assert len(cache.idle) == MAX_IDLE
