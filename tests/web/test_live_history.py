"""The Live view's questions, timeline and search, on a server that has a long past."""

import json
import re
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from nano_plugins.incidents.record import Incident, new_id
from nano_plugins.incidents.store import IncidentStore
from tests.support.appliance import home_with_bundles
from tests.support.events import noise_jpeg, write_event
from tests.support.video import MjpegCamera
from tests.web.pages import button, field, serving_from, show

EVENTS = 160
NEW_YEAR = 1_704_110_400
THREE_LINES = "Look at the door:\n\n  is it open?\n"
GRAPH = """\
version: 1
nodes:
  front: {{type: VideoSource, video_input: "http://{camera}/cam?token=one", interval: 0.2}}
  back: {{type: VideoSource, video_input: "http://{camera}/cam?token=two", interval: 0.2}}
  gate: {{type: FrameGate, max_age: 3600}}
  ask: {{type: FrameQuery, prompts: {prompts}, choices: [yes, no], max_new_tokens: 64}}
  visitor: {{type: EventFilter, fields: {{data: yes}}}}
  fill: {{type: AutoPrompt, template: "<reset><image>What is new?"}}
  chat: {{type: ChatQuery, choices: [Nothing]}}
edges:
  - front -> gate -> ask -> visitor
  - back -> gate -> fill -> chat
"""


@pytest.fixture(scope="module")
def device(folder, cat, tiny_vlm_folder, tiny_clip_folder):
    """Has the running `server`, and `restart`. Its oldest events are about a video file."""
    home = home_with_bundles(folder / "home")
    for number in range(EVENTS):
        record = {"source": "/videos/yard.mp4", "time": 65 + number // 80, "prompt": "Which?", "text": f"old {number}"}
        jpeg = noise_jpeg(0) if number < 2 else None
        write_event(home / "serve/events", number, record, jpeg, date=NEW_YEAR + number)
    incident = Incident(new_id(NEW_YEAR), "parcel", "porch", NEW_YEAR, 0, 1, 2, description="A box on the step.")
    IncidentStore(home / "incidents").put(incident, noise_jpeg(1))
    with closing(MjpegCamera(cat.resize((90, 60)))) as camera, ExitStack() as running:
        (folder / "graph.yaml").write_text(
            GRAPH.format(camera=camera.address, prompts=json.dumps([THREE_LINES, "Who?"]))
        )
        arguments = (
            "--model",
            tiny_vlm_folder,
            "--embedding-model",
            tiny_clip_folder,
            "--graph",
            folder / "graph.yaml",
            "--threads",
            1,
        )

        def restart():
            running.close()
            device.server = running.enter_context(serving_from(folder, *arguments, "--port", device.server.port))

        server = running.enter_context(serving_from(folder, *arguments))
        device = SimpleNamespace(server=server, restart=restart, events=home / "serve/events", incident=incident)
        yield device


@pytest.fixture(scope="module")
def page(device, visit_for_module):
    return visit_for_module(device.server, "#live", expected=["WebSocket", "ERR_CONNECTION"], timezone_id="UTC")


@pytest.fixture
def form(page):
    return page.get_by_role("form", name="Questions of ask")


def apply(form, **texts):
    for label, text in texts.items():
        field(form, label.replace("_", " ")).fill(text)
    button(form, "Apply").click()


def delete(page, tile):
    tile.click()
    button(page, "Delete…").click()
    button(page.get_by_role("dialog", name=re.compile("^Delete this")), "Delete").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_tiles_name_their_cameras_and_results_can_be_opened_and_deleted(page, device):
    tiles = page.locator("#events .tile")
    for question in ("Who?", "What is new?"):
        cameras = tiles.filter(has_text=question).locator(".origin > :first-child")
        for name in ("front", "back") if question == "Who?" else (re.compile("front|back"),):
            expect(cameras.filter(has_text=name).first).to_have_text(name)
    expect(tiles.filter(has_text="What is new?").first.locator(".headline")).to_contain_text("Nothing")
    expect(tiles.last.locator(".origin > *")).to_have_text(["yard.mp4", re.compile("^Jan 1, 12:02"), "At 1:06"])

    field(page, "Search past frames").fill("a box")
    button(page, "Search").click()
    results = page.locator("#results .tile")
    asked_twice = results.filter(has_text="Who?").filter(has_text="front")
    expect(asked_twice).to_contain_text(re.compile(r"is it open\?.*Who\?.*Similarity", re.DOTALL))
    incident = results.filter(has_text="A box on the step.")
    expect(incident).to_have_attribute("href", f"#live/incident/{device.incident.id}")
    expect(incident.locator(".origin")).to_contain_text("porchJan 1, 12:00")
    old = results.filter(has_text="yard.mp4")
    expect(old.locator(".headline")).to_have_text("old 0 · old 1")
    delete(page, old)
    expect(old).to_have_count(0)
    assert not list(device.events.glob("event-00000000000[01].*"))

    incident.click()
    expect(page.get_by_role("article", name="Incident", exact=True)).to_contain_text("A box on the step.")
    with device.server.socket() as socket:
        socket.ask("incident.delete", incident=device.incident.id)
    page.go_back()
    expect(results).not_to_have_count(0)
    expect(incident).to_have_count(0)
    page.locator("#found-close").click()


def test_the_timeline_keeps_its_place_and_pages_both_ways(page, device):
    headlines = page.locator("#events .headline")
    expect(headlines.filter(has_text=re.compile(r"^(yes|no|Nothing)"))).not_to_have_count(0)
    for count in (60, 90, 120):
        button(page, "Load older").click()
        expect(headlines).to_have_count(count)
    button(page, "Load older").click()
    expect(button(page, "Load newer")).to_be_visible()
    shown = headlines.all_inner_texts()
    in_view = headlines.get_by_text(shown[100], exact=True)
    in_view.scroll_into_view_if_needed()

    show(page, "Device")
    show(page, "Live")
    expect(in_view).to_be_in_viewport()
    delete(page, in_view)
    deleted = shown.pop(100)
    expect(headlines).to_have_text(shown)
    assert not device.events.joinpath(f"event-{int(deleted.split()[1]):012}.json").exists()

    button(page, "Load newer").click()
    expect(headlines.nth(30)).to_have_text(shown[0])
    expect(headlines.nth(29)).to_have_text(f"old {int(shown[0].split()[1]) + 1}")
    expect(headlines).to_have_count(120)
    page.locator("#events-newest").click()
    expect(headlines).to_have_count(30)
    expect(button(page, "Load newer")).to_be_hidden()


def test_the_form_refuses_or_explains_what_cannot_work(page, form, device):
    error = form.get_by_role("alert")
    prompts = field(form, "Prompts")
    expect(form).to_contain_text("2 prompts")
    apply(form, Prompts=prompts.input_value().replace("Who?", "Who is\n  there?"))
    expect(form).to_contain_text("Applied")
    with device.server.socket() as socket:
        applied = socket.ask("graph.set", node="ask", parameters={})["parameters"]
    assert applied["prompts"] == [THREE_LINES, "Who is\nthere?"]

    apply(form, Prompts="door " * 5000)
    expect(error).to_contain_text("The prompt is too long")
    apply(form, Prompts="Is the door open?", Choices="Yes\nNo")
    warning = form.locator(".warnings")
    expect(warning).to_contain_text('visitor can never match: it wants data to be "yes", and ask gives only "Yes" or')
    show(page, "Graph")
    button(page, "visitor, EventFilter").click()
    expect(page.locator("#inspector")).to_contain_text("visitor can never match")
    show(page, "Live")
    apply(form, Choices="yes\nno")
    expect(warning).to_be_hidden()

    field(form, "Answer format").select_option(label="JSON, by a schema")
    refusals = {"null": "a JSON object", '{"typ": "object"}': "mean 'type'", "{}": "a JSON object"}
    for schema, refusal in (refusals | {'{"type": "object", "requried": []}': "mean 'required'"}).items():
        apply(form, Schema=schema)
        expect(error).to_contain_text(refusal)
    apply(form, Schema=field(form, "Schema").get_attribute("placeholder"), Token_limit="3")
    card = page.get_by_role("article", name="Camera front")
    expect(card).to_contain_text("cut off at its token limit")
    apply(form, Token_limit="64")
    expect(card.locator(".fields")).to_have_text(re.compile(r"^door_open(true|false)"))
    expect(card).not_to_contain_text("cut off")


def test_after_a_restart_the_form_says_what_holds_and_keeps_what_was_typed(form, device):
    apply(form, Prompts="Is it raining?")
    expect(form.get_by_text("Applied", exact=True)).to_be_visible()
    form.page.clock.install()
    device.restart()
    form.page.clock.fast_forward(10_000)  # The page's pauses between its attempts have grown to seconds.
    expect(field(form, "Prompts")).to_have_value(re.compile("^Look at the door"))
    expect(form.get_by_text("no longer holds")).to_be_visible()
    expect(form.get_by_text("Applied", exact=True)).to_be_hidden()
    button(form, "Restore").click()
    expect(field(form, "Prompts")).to_have_value("Is it raining?")
    expect(button(form, "Apply")).to_have_attribute("aria-disabled", "false")
