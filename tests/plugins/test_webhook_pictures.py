"""A webhook that carries pictures, as the standard library's MIME parser and Pillow read them."""

import base64
import email
import email.policy
import io
import json
import threading

import numpy as np
import pytest
from PIL import Image

from nano import Agent, NanoError, Pipeline
from nano_plugins import Webhook
from nano_plugins.nodes import outbox
from nano_vision.frame import Frame
from tests.support.graphs import drops, until
from tests.support.servers import serve

RED = Frame(np.full((900, 2560, 3), (200, 0, 0), np.uint8), "door", 0, 0.0)
NOISE = Frame(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8), "door", 0, 0.0)
OK = (204, {}, b"")


def received(server):
    """Returns each request's event and JPEG."""
    found = []
    for (_, headers), body in zip(server.requests, server.bodies, strict=False):
        if headers["Content-Type"] == "application/json":
            event = json.loads(body)
            picture = event.pop("picture")
            found.append((event, picture and base64.b64decode(picture, validate=True)))
            continue
        head = f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + body, policy=email.policy.HTTP.clone(raise_on_defect=True))
        fields = {part.get_param("name", header="Content-Disposition"): part for part in form.iter_parts()}
        picture = fields.get("picture")
        assert picture is None or (picture.get_filename(), picture.get_content_type()) == ("picture.jpg", "image/jpeg")
        found.append((json.loads(fields["event"].get_content()), picture and picture.get_content()))
    return found


def send(hook, server, frames, meanwhile=lambda: None):
    agent = Agent(Pipeline([hook])).start()
    try:
        for n, frame in enumerate(frames):
            hook({"n": n}, frame=frame, live=True)
            until(lambda n=n: hook.runner.inputs > n)
        meanwhile()
        assert agent.wait(30)
    finally:
        agent.stop()
    return received(server)


@pytest.mark.parametrize("form", ["base64", "multipart"])
def test_the_picture_arrives_beside_its_event_and_an_event_needs_none(form):
    event = {"rule": 'caf\N{LATIN SMALL LETTER E WITH ACUTE} "\r\n--'}
    with serve(lambda path: OK) as server:
        hook = Webhook(server.url, picture=form)
        hook.process(event, frame=RED)
        hook.process(event, frame=None)
        hook.process(event, frame=Frame(np.zeros((2, 2, 3)), "floats", 0, 0.0))
    (first, jpeg), *others = received(server)
    picture = Image.open(io.BytesIO(jpeg))
    assert first == event and others == [(event, None)] * 2
    assert picture.size == (hook.largest_frame_side(), 450) and np.abs(np.asarray(picture) - [200, 0, 0]).max() < 5


def test_no_picture_goes_unless_it_is_asked_for():
    with serve(lambda path: OK) as server:
        hook = Webhook(server.url)
        hook.process({"n": 0}, frame=RED)
    assert server.bodies == [b'{"n": 0}'] and hook.largest_frame_side() == 0
    with pytest.raises(NanoError, match="base64, multipart"):
        Webhook(server.url, picture=True)
    with pytest.raises(NanoError, match="own Content-Type"):
        Webhook(server.url, {"content-type": "text/plain"}, picture="multipart")


def test_a_full_queue_gives_up_the_oldest_pictures_and_no_event(monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MOST_BYTES", int(3.5 * len(NOISE.jpeg())))
    is_back = threading.Event()

    def release():
        until(lambda: drops(hook) == {outbox.NO_PICTURE: 7})
        is_back.set()

    with serve(lambda path: is_back.wait(30) and OK) as server:
        hook = Webhook(server.url, timeout=60, picture="multipart")
        arrived = send(hook, server, [NOISE] * 10, release)
    assert [event["n"] for event, _ in arrived] == list(range(10))
    assert [jpeg for _, jpeg in arrived[1:7] + arrived[8:]] == [None] * 6 + [NOISE.jpeg()] * 2
    assert caplog.text.count("Too many pictures") == 1


@pytest.mark.parametrize(("refusal", "tries"), [("413", 1), ("hang up", 2)])
def test_an_event_goes_without_a_picture_that_the_peer_cannot_take(refusal, tries, monkeypatch):
    def answer(path):
        if len(server.bodies[-1]) < 1000:
            return OK
        if refusal == "hang up":
            raise ConnectionAbortedError
        return 413, {}, b""

    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.01)
    with serve(answer) as server:
        server.handle_error = lambda *arguments: None
        hook = Webhook(server.url, picture="base64")
        assert send(hook, server, [NOISE]) == [({"n": 0}, NOISE.jpeg())] * tries + [({"n": 0}, None)]
    assert drops(hook) == {outbox.NO_PICTURE: 1}
