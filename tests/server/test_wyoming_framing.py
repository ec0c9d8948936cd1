"""Wyoming's parser against the stock library's, and the limits on connections, with no model."""

import asyncio
import io
import json
import socket
from contextlib import asynccontextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wyoming import event as stock

from nano.device.shares import MemoryPool
from nano.errors import InputError
from nano.server.wyoming.connections import MAX_CONNECTIONS, WyomingServer
from nano.server.wyoming.conversation import KEPT_SECONDS, MAX_CONVERSATIONS, MAX_TURNS, RecentTurns
from nano.server.wyoming.framing import MAX_JSON_BYTES, MAX_PAYLOAD_BYTES, Event, EventParser

values = st.none() | st.integers() | st.text(max_size=8) | st.lists(st.booleans(), max_size=2)
events = st.builds(Event, st.text(max_size=8), st.dictionaries(st.text(max_size=4), values), st.binary(max_size=30))
quick = settings(max_examples=50)


def parse(data, size):
    """Returns the events in the bytes, which are fed in pieces of the given size, and last any error's message."""
    parser, found = EventParser(), []
    try:
        for start in range(0, len(data), size):
            parser.feed(data[start : start + size])
            found += iter(parser.next_event, None)
    except InputError as error:
        found.append(str(error))
    return found


@quick
@given(st.lists(events, max_size=3), st.integers(1, 100))
def test_it_reads_what_the_stock_library_writes(sent, size):
    stream = io.BytesIO()
    for event in sent:
        stock.write_event(stock.Event(event.type, event.data, event.payload), stream)
    assert parse(stream.getvalue(), size) == sent


@quick
@given(events)
def test_the_stock_library_reads_what_it_writes(event):
    stream = io.BytesIO(event.encode())
    assert stock.read_event(stream) == stock.Event(event.type, event.data, event.payload or None)
    assert stream.read() == b""


@quick
@given(events, st.integers(0, 60), st.integers(0, 3), st.binary(max_size=3), st.integers(1, 20))
def test_damage_has_the_same_outcome_however_the_bytes_arrive(event, place, removed, added, size):
    data = event.encode() * 2
    damaged = data[:place] + added + data[place + removed :]
    assert parse(damaged, size) == parse(damaged, len(damaged))


def test_the_further_data_is_merged_over_the_lines():
    data = b'{"type": "a", "data": {"x": 1, "y": 1}, "data_length": 8, "payload_length": null}\r\n{"y": 2}'
    assert parse(data, 5) == [Event("a", {"x": 1, "y": 2})]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ({"type": "a", "payload_length": MAX_PAYLOAD_BYTES + 1}, "payload_length must be"),
        ({"type": "a", "data_length": MAX_JSON_BYTES + 1}, "data_length must be"),
        ({"type": "a", "data_length": -1}, "data_length must be"),
        ({"type": "a", "payload_length": True}, "payload_length must be"),
        ({"type": "a", "data": []}, "must be an object"),
        ({"type": "a", "data_length": 2}, "not valid JSON"),
        ({"type": "a" * MAX_JSON_BYTES}, "line is over"),
        ({"data": {}}, "must have a type"),
        ([], "speaks Wyoming"),
    ],
)
def test_nothing_is_read_after_a_bad_line(line, problem):
    for size in (1000, 100_000):
        (error,) = parse(json.dumps(line).encode() + b"\n" + Event("describe").encode(), size)
        assert problem in error


class Echo:
    """A handler that sends each event back, and never finishes with one of the type `hang`."""

    def __init__(self, send, cancelled):
        self.send, self.cancelled = send, cancelled

    async def handle(self, event):
        await self.send(event)
        if event.type == "hang":
            try:
                await asyncio.Future()
            finally:
                self.cancelled.set()

    def close(self):
        pass


@asynccontextmanager
async def echo_server(**options):
    """Yields a function that connects and sends bytes, the event that a cancelled handler sets, and the pool."""
    cancelled, pool, writers = asyncio.Event(), MemoryPool("test", 10_000_000), []

    async def connect(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(data)
        return await asyncio.wait_for(stock.async_read_event(reader), 60), writer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(
            WyomingServer(listener, lambda send: Echo(send, cancelled), pool, **options).serve()
        )
        yield connect, cancelled, pool
        for writer in writers:
            writer.close()
        serving.cancel()


def test_connections_are_limited_and_one_that_closes_cancels_its_work_and_frees_its_memory():
    async def run():
        async with echo_server() as (connect, cancelled, pool):
            _, first = await connect(Event("hang", {}, bytes(500_000)).encode())
            assert pool.held > 500_000
            for _ in range(MAX_CONNECTIONS - 1):
                assert (await connect(Event("ping").encode()))[0].type == "ping"
            assert (await connect(Event("ping").encode()))[0].data["code"] == "rate_limit_exceeded"
            first.close()
            await asyncio.wait_for(cancelled.wait(), 60)
            while (await connect(Event("ping").encode()))[0].type != "ping":
                await asyncio.sleep(0.1)
            assert pool.held == 0

    asyncio.run(asyncio.wait_for(run(), 120))


@pytest.mark.parametrize("data", [b"", b'{"type": "a", "payload_length": 9}\n1234'])
def test_an_idle_connection_is_closed(data):
    async def run():
        async with echo_server(idle_seconds=0.01) as (connect, _, _):
            return (await connect(data))[0]

    assert asyncio.run(run()).data["code"] == "timeout"


def test_conversations_are_apart_bounded_and_forgotten():
    now = [0]
    recent = RecentTurns(lambda: now[0])
    turns = [(f"question {number}", "answer") for number in range(MAX_TURNS + 1)]
    recent.add("oldest", turns[0])
    for number in range(MAX_CONVERSATIONS - 1):
        recent.add(str(number), turns[0])
    for turn in turns:
        recent.add("long", turn)
    assert (recent.get("oldest"), recent.get("0"), recent.get("long")) == ([], turns[:1], turns[1:])
    now[0] += KEPT_SECONDS + 1
    assert recent.get("long") == []
