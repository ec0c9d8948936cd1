"""The Live, Graph and Device views on a graph file with cameras of its own, on a desktop and on a phone."""

import re
from contextlib import closing

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.appliance import eventually
from tests.support.video import MjpegCamera
from tests.web.pages import (
    MARKUP,
    VIEWS,
    ask,
    button,
    expect_markup_as_text,
    expect_picture,
    field,
    serving_from,
    show,
    tab_to,
)

PHOTOS = 33
GRAPH = """\
version: 1
nodes:
  door: {{type: VideoSource, video_input: "http://{camera}/", interval: 0.2}}
  gate: {{type: FrameGate, max_age: 3600}}
  ask: {{type: FrameQuery, prompts: "Who is there?", max_new_tokens: 4}}
  album: {{type: VideoSource, video_input: "{folder}/album", every_frame: true}}
  label: {{type: FrameQuery, prompts: "Is it a cat?", choices: [yes, no]}}
  log: {{type: EventLog, folder: "{folder}/events"}}
edges:
  - door -> gate -> ask
  - album -> label -> log
"""
MONITOR = "sys/bus/i2c/devices/1-0040/hwmon/hwmon1"
SENSORS = {
    "sys/class/thermal/thermal_zone0/type": "cpu-thermal",
    "sys/class/thermal/thermal_zone0/temp": "47000",
    f"{MONITOR}/name": "ina3221",
    f"{MONITOR}/in1_label": "VDD_IN",
    f"{MONITOR}/in1_input": "5000",
    f"{MONITOR}/curr1_input": "1500",
}
OVERFLOWING = """() => [...document.querySelectorAll("html, #bar, main > section, #chat-scroll, .card:not(#drawing)")]
    .filter(element => element.scrollWidth > element.clientWidth || element.getBoundingClientRect().right > 360)
    .map(element => element.id || element.className || element.tagName)"""


@pytest.fixture(scope="module")
def camera(cat):
    with closing(MjpegCamera(cat)) as camera:
        yield camera


@pytest.fixture(scope="module")
def graph_file(folder, camera, cat):
    (folder / "album").mkdir()
    for number in range(PHOTOS):
        cat.resize((90, 60)).save(folder / "album" / f"{number:02} {MARKUP}.jpg")
    (path := folder / f"{MARKUP}.yaml").write_text(GRAPH.format(camera=camera.address, folder=folder))
    return path


@pytest.fixture(scope="module")
def server(folder, graph_file, tiny_vlm_folder):
    for name, text in SENSORS.items():
        (folder / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "root" / name).write_text(text)
    (folder / "root/proc").symlink_to("/proc")
    with serving_from(folder, "--model", tiny_vlm_folder, "--graph", graph_file) as server:
        yield server


def test_a_new_question_about_a_still_scene_is_answered(visit, server, cat):
    page = visit(server, "#live")
    door = page.get_by_role("article", name="Camera door")
    expect_picture(door.get_by_role("img"), cat.width)
    expect(door.locator(".asked")).to_have_count(1)
    field(page.get_by_role("form", name="Questions of ask"), "Prompts").fill("And now?")
    page.keyboard.press("Control+Enter")
    expect(door.locator(".asked")).to_have_text(["And now?"])


def test_the_timeline_has_earlier_events_by_the_page(visit, server, folder):
    eventually(lambda: len(list(folder.glob("events/event-*.json"))) == PHOTOS)
    page = visit(server, "#live")
    tiles = page.locator("#events .tile")
    expect(tiles).to_have_count(30)
    button(page, "Load older").click()
    names = [f"{number:02} {MARKUP}.jpg" for number in reversed(range(PHOTOS))]
    expect(tiles.locator(".origin > :first-child")).to_have_text(names)
    expect(button(page, "Load older")).to_be_hidden()
    expect_picture(tiles.last.locator("img"), 90)
    expect_markup_as_text(tiles.last)


def test_the_graph_shows_its_nodes_and_rates(visit, server):
    page = visit(server, "#graph")
    expect(page.locator(".node .name")).to_have_text(["door", "gate", "ask", "album", "label", "log"])
    expect(page.locator(".edge")).to_have_count(4)
    flowing = r"(?!0\/s)[\d.]+\/s"
    expect(button(page, "door, VideoSource")).to_have_attribute("aria-description", re.compile(f"^active, {flowing}"))
    expect(page.get_by_role("img", name=re.compile(f"^door to gate: {flowing}, 0 waiting, 0 dropped"))).to_be_visible()
    expect_markup_as_text(page.locator("#graph-file"))


def test_a_parameter_is_changed_and_saved_by_keyboard(visit, server, graph_file):
    def in_file():
        return yaml.safe_load(graph_file.read_text())["nodes"]["ask"]["max_new_tokens"]

    page, other = visit(server), visit(server, "#graph")
    form, others_form = (each.get_by_role("form", name="Parameters of ask") for each in (page, other))
    button(other, "ask, FrameQuery").click()
    for target in (page.get_by_role("link", name="Graph"), button(page, "ask, FrameQuery")):
        tab_to(page, target)
        page.keyboard.press("Enter")
    tab_to(page, field(form, "max_new_tokens"))

    page.keyboard.press("Control+A")
    page.keyboard.type("-1\n")
    expect(form.get_by_role("alert")).to_contain_text("max_new_tokens")
    page.keyboard.press("Control+A")
    page.keyboard.type("6\n")
    expect(field(others_form, "max_new_tokens")).to_have_value("6")
    expect(page.locator("#graph-saved")).to_have_text("Unsaved changes")
    assert in_file() == 4

    tab_to(page, button(page, "Save to file"))
    page.keyboard.press("Enter")
    expect(other.locator("#graph-saved")).to_have_text("Saved")
    assert in_file() == 6


def test_the_device_has_charts_of_its_sensors_and_the_memory_plan(visit, server, folder):
    page = visit(server, "#device")
    expect(page.locator(".chart h2")).to_have_text(["Memory", "CPU", "Temperature", "Power"])
    expect(page.locator(".reading")).to_have_text([re.compile(r"\d [MG]B"), re.compile(r"\d%"), "47 °C", "7.5 W"])
    (folder / "root/sys/class/thermal/thermal_zone0/temp").write_text("80000")
    chart = page.get_by_role("img", name="Temperature over the last 5 minutes, with a peak of 80 °C")
    expect(chart.locator(".line")).to_have_attribute("d", re.compile(r",41\.\d L.*300\.0,0\.0"))

    with server.socket() as socket:
        (plan,) = socket.ask("device.info")["plans"]
    rows = page.get_by_role("region", name=f"Memory of {plan['name']}").get_by_role("row")
    expect(rows.filter(has_text="KV cache")).to_be_visible()
    size = f"{(plan['items']['total'] - plan['items']['rest_of_process']) / 1e6:.0f} MB"
    expect(rows.last).to_have_text(f"Total{size}100%")
    whole = page.get_by_role("region", name="Memory plan").get_by_role("row")
    expect(whole.filter(has_text=plan["name"])).to_contain_text(size)
    expect(whole.filter(has_text="requests")).to_be_visible()


def test_every_view_fits_a_phone(visit, server):
    page = visit(server, viewport={"width": 360, "height": 640}, is_mobile=True, has_touch=True)
    ask(page, "w" * 150)
    for view, content in zip(VIEWS, (".message", ".tile", ".node", ".plan"), strict=True):
        show(page, view)
        expect(page.locator(content).last).to_be_visible()
        assert page.evaluate(OVERFLOWING) == [], view

    show(page, "Chat")
    button(page, "New chat").tap()
    button(page, "Saved chats").tap()
    page.get_by_role("button", name=re.compile("^www")).tap()
    expect(page.get_by_role("article", name="You")).to_have_text("w" * 150)


def test_the_theme_follows_the_system_until_one_is_chosen(visit, server):
    dark, light = "rgb(15, 18, 17)", "rgb(245, 246, 245)"
    page = visit(server, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    button(page, "Dark theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_a_camera_that_is_down_is_named_in_every_view(visit, server, camera, cat):
    page = visit(server, "#live")
    state = page.get_by_role("article", name="Camera door").locator(".state")
    expect(state).to_have_text("Live")
    camera.picture = None
    try:
        camera.hang_up()
        expect(state).to_have_text("Down")
        expect(page.locator("#problems")).to_contain_text("door: ")
        show(page, "Graph")
        expect(button(page, "door, VideoSource")).to_have_attribute("aria-description", re.compile("^failing"))
    finally:
        camera.picture = cat
    expect(page.locator("#problems")).to_be_empty()
