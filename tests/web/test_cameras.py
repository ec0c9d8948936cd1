"""What the cameras' cards say, on a graph that has no Alerts node."""

import re
import time

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.alerts import LEFT, MODEL, SENTENCE, SeeingServer, scene, write_visits
from tests.support.cameras import MULTIPART, encoded, part, tcp_server
from tests.web.pages import button, serving_from, show

GRAPH = """\
version: 1
nodes:
  red: {{type: VideoSource, video_input: "http://me:hunter2@{camera}/live?token=red"}}
  empty: {{type: VideoSource, video_input: "http://{camera}/live?token=empty"}}
  refused: {{type: VideoSource, video_input: "http://me:hunter2@{camera}/live?token=wrong"}}
  film: {{type: VideoSource, video_input: "{film}"}}
  webcam: {{type: BrowserCamera}}
  gate: {{type: FrameGate}}
  ask: {{type: FrameQuery, prompts: "Is it red?", choices: [yes, no]}}
  chat_gate: {{type: FrameGate}}
  prompt: {{type: AutoPrompt, template: "<reset><image>What is there?"}}
  chat: {{type: ChatQuery}}
edges: [red -> gate -> ask, empty -> gate, film -> chat_gate -> prompt -> chat]
"""


def still_camera(client):
    request = client.recv(4096)
    if b"token=wrong" in request:
        client.sendall(b"HTTP/1.0 401 Unauthorized\r\n\r\n")
        return
    jpeg = encoded(Image.fromarray(scene(LEFT) if b"token=red" in request else scene()))
    client.sendall(MULTIPART)
    while True:
        client.sendall(part(jpeg))
        time.sleep(0.2)


@pytest.fixture(scope="module")
def server(folder):
    (folder / "hasty").touch()
    film = write_visits(folder / "film.mp4", [(0, 1)], 0.3)
    with tcp_server(still_camera) as camera, SeeingServer() as model:
        (path := folder / "own.yaml").write_text(GRAPH.format(camera=camera, film=film))
        with serving_from(folder, "--model", MODEL, "--base-url", model.url, "--graph", path) as server:
            yield server


@pytest.fixture(scope="module")
def received():
    """Holds all that the server has sent to the page by its socket."""
    return []


@pytest.fixture(scope="module")
def page(server, visit_for_module, received):
    def prepare(page):
        page.clock.install()
        page.on("websocket", lambda socket: socket.on("framereceived", lambda message: received.append(message)))

    return visit_for_module(server, "#live", prepare=prepare)


def card(page, camera):
    return page.get_by_role("article", name=f"Camera {camera}")


def test_cameras_that_differ_only_in_their_token_have_their_own_answers(page):
    expect(card(page, "red").locator(".said")).to_have_text(["yes"])
    expect(card(page, "empty").locator(".said")).to_have_text(["no"])


def test_a_camera_that_refuses_is_down_and_no_secret_reaches_the_page(page, received):
    expect(card(page, "refused").locator(".state")).to_have_text("Down")
    expect(card(page, "refused").get_by_role("alert")).to_contain_text("password")
    expect(card(page, "red").locator(".said")).to_have_text(["yes"])
    assert "token" not in page.content().partition('id="app"')[2]
    assert any('"refused"' in message for message in received)
    assert not re.search("hunter2|token=(red|empty|wrong)", "".join(received))


def test_a_file_that_has_ended_says_so_and_shows_its_chats_answer(page):
    expect(card(page, "film").locator(".state")).to_have_text("Ended")
    expect(card(page, "film").locator(".asked")).to_have_text(["What is there?"])
    expect(card(page, "film").locator(".said")).to_contain_text([SENTENCE])


def test_a_stopped_webcam_stays_off_and_a_still_camera_stays_live(page):
    state = card(page, "webcam").locator(".state")
    expect(state).to_have_text("Off")
    button(page, "Start webcam").click()
    expect(state).to_have_text("Live")
    button(page, "Stop webcam").click()
    expect(state).to_have_text("Off")

    page.clock.run_for(6000)
    assert card(page, "red").locator(".state").inner_text() == "Live"
    expect(card(page, "red").get_by_role("img")).to_have_css("opacity", "1")
    show(page, "Chat")
    page.evaluate("document.querySelector('[alt$=webcam]').removeAttribute('src')")
    show(page, "Live")  # The server sends its last pictures again.
    page.locator("[alt$=webcam][src]").wait_for()
    assert state.inner_text() == "Off"


def test_a_graph_without_alerts_is_told_which_lines_to_add(page, folder):
    hint = page.get_by_role("region", name="Rules", exact=True)
    expect(hint).to_contain_text("Add these lines to own.yaml")
    node, edges = hint.locator("pre").all_inner_texts()
    assert node == "alerts: {type: Alerts}"
    assert edges.splitlines() == [f"- {camera} -> alerts" for camera in ("red", "empty", "refused", "film", "webcam")]
