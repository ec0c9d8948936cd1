"""Large requests, against a server whose memory limit leaves little room for them."""

import base64
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from nano.server.http import parse_object, picture_from_url
from nano.server.request_memory import parsed_size
from tests.support.appliance import serving

LIMIT = 300_000_000


@pytest.fixture(scope="module")
def server(tiny_vlm_folder):
    with serving("--model", tiny_vlm_folder, "--memory-limit", LIMIT, "--threads", 1) as server:
        yield server


def peak(server):
    with open(f"/proc/{server.process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def chat(server, content):
    body = {"model": server.request("/v1/models")[1]["data"][0]["id"], "max_tokens": 1}
    return json.dumps(body | {"messages": [{"role": "user", "content": content}]}, ensure_ascii=False).encode()


def test_many_large_requests_at_once_stay_within_the_limit(server):
    room = server.metric("nano_memory_planned_bytes", part="requests") * 7 / 8  # The rest is for small requests.
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * int(room / 17)}}
    bodies = [
        chat(server, [picture]),
        chat(server, "\N{CAT}" + "a" * int(room / 10)),
        chat(server, "\N{CAT}" + "a" * int(room / 5)),
        chat(server, "a" * 31_000_000),
        chat(server, [{"type": "text", "text": ""}] * 100_000),
    ]
    with ThreadPoolExecutor(15) as pool:
        answers = list(pool.map(lambda body: server.request("/v1/chat/completions", body), bodies * 3))
    assert {status for status, _ in answers} - {429} == {400, 413}
    assert all(len(answer["error"]["message"]) < 400 for _, answer in answers)
    assert "memory_limit leaves only" in answers[3][1]["error"]["message"]
    assert server.request("/v1/chat/completions", chat(server, "Hi"))[0] == 200
    assert peak(server) <= LIMIT


def test_a_websocket_message_that_memory_cannot_hold_is_not_read(server):
    room = server.metric("nano_memory_planned_bytes", part="requests")
    with server.socket() as websocket:
        assert "memory_limit leaves only" in websocket.refusal("chat.send", text="a" * int(room / 3.5))
        with pytest.raises(ConnectionClosed):
            websocket.ask("chat.send", text="a" * int(room / 2.5))
    assert peak(server) <= LIMIT


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("question", ["Who?", "Qui est l\N{LATIN SMALL LETTER A WITH GRAVE} ?", "\u732b", "\N{CAT}"])
def test_a_pictures_request_is_estimated_closely_in_any_language(cat_file, question, escaped):
    url = "data:image/jpeg;base64," + base64.b64encode(cat_file.read_bytes() + bytes(2_000_000)).decode()
    body = json.dumps({"url": url, "text": question}, ensure_ascii=escaped).encode()
    tracemalloc.start()
    try:
        picture_from_url(parse_object(body)["url"])
        measured = len(body) + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert measured <= parsed_size(body) < 1.5 * measured


def test_text_that_only_quotes_a_picture_counts_as_text():
    body = json.dumps({"text": '\N{CAT}"data:image/png;base64,' + "A" * 100_000}).encode()
    assert parsed_size(body) >= 9 * len(body)
