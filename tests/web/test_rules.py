"""Rules in the Live view: drawing them, editing them from two browsers, and the incidents that they find."""

import json
import re
from contextlib import closing, contextmanager

import pytest
import yaml
from PIL import Image
from playwright.sync_api import expect

from nano.graph.file import GraphFile
from tests.support.alerts import LEFT, MODEL, QUESTION, RIGHT, SENTENCE, SIZE, SeeingServer, scene
from tests.support.appliance import eventually
from tests.support.video import MjpegCamera
from tests.web.pages import MARKUP, button, expect_markup_as_text, expect_picture, field, serving_from, share_of

GRAPH = """\
version: 1
nodes:
  door: {{type: VideoSource, video_input: "http://{camera}/", interval: 0.1}}
  gate: {{type: FrameGate}}
  finder: {{type: Detector, labels: a square, masks: [[0, 0, 1, 0.45]], line: [0.42, 0, 0.42, 1]}}
  alerts:
    type: Alerts
    before: 1
    after: 0.5
edges: [door -> alerts, door -> gate, door -> finder]
"""
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def showing(*boxes):
    return Image.fromarray(scene(*boxes))


@pytest.fixture(scope="module")
def camera():
    with closing(MjpegCamera(showing())) as camera:
        yield camera


@pytest.fixture(scope="module")
def graph_file(folder, camera):
    (path := folder / "door.yaml").write_text(GRAPH.format(camera=camera.address))
    return path


@pytest.fixture(scope="module")
def server(folder, graph_file):
    (folder / "squares").touch()
    with (
        SeeingServer() as model,
        serving_from(folder, "--model", MODEL, "--base-url", model.url, "--graph", graph_file) as server,
    ):
        yield server


@pytest.fixture
def saved_rules(server, graph_file):
    """Gives a function that reads the rules in the file, and afterwards deletes them."""

    def read():
        return yaml.safe_load(graph_file.read_text())["nodes"]["alerts"].get("rules", {})

    yield read
    with server.socket() as socket:
        for name in read():
            socket.ask("rule.delete", node="alerts", name=name)


def open_live(visit, server, **options):
    page = visit(server, "#live", **options)
    expect_picture(picture(page), SIZE[0])
    return page


@pytest.fixture(scope="module")
def page(server, visit_for_module):
    """The tests that leave the view as they found it share this page."""
    return open_live(visit_for_module, server)


def picture(page):
    return page.get_by_role("img", name="The latest frame of door")


def spot(page, x, y):
    """Returns where on the page a point of the picture is. The picture must fill its element."""
    box = picture(page).bounding_box()
    assert box["width"] / box["height"] == pytest.approx(SIZE[0] / SIZE[1], rel=0.01)
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def new_rule(page, name, question=QUESTION):
    button(page, "New rule").click()
    form = page.get_by_role("form", name="New rule")
    field(form, "Name").fill(name)
    field(form, "Question").fill(question)
    return form


def edit_rule(page, name):
    button(page, f"Edit {name}").click()
    return page.get_by_role("form", name=f"Rule {name}")


def flat(points):
    return [number for point in points for number in point]


@contextmanager
def broken(path):
    text = path.read_text()
    path.write_text("nodes: [")
    try:
        yield
    finally:
        path.write_text(text)


def test_a_drawn_zone_finds_an_incident_whose_clip_plays_and_which_is_marked_and_deleted(
    visit, server, camera, saved_rules, folder
):
    camera.picture = showing(RIGHT)
    page = open_live(visit, server)
    form = new_rule(page, "visitor")
    button(form, "Draw a zone").click()
    for point in ((0.05, 0.3), (0.4, 0.3), (0.9, 0.9)):
        page.mouse.click(*spot(page, *point))
    button(page, "Undo").click()
    expect(button(page, "Done")).to_be_disabled()
    for point in ((0.4, 0.9), (0.05, 0.9)):
        page.mouse.click(*spot(page, *point))
    button(page, "Done").click()
    form.get_by_text("More").click()
    field(form, "Start after").fill("0.2")
    field(form, "End after").fill("0.3")
    button(form, "Add rule").click()
    expect(page.get_by_text("Added “visitor”, and saved that to door.yaml.")).to_be_visible()
    corners = [0.05, 0.3, 0.4, 0.3, 0.4, 0.9, 0.05, 0.9]
    assert flat(saved_rules()["visitor"]["zone"]) == pytest.approx(corners, abs=0.005)
    for width in (1280, 500):
        page.set_viewport_size({"width": width, "height": 720})
        assert share_of(".camera .zone", picture(page)) == pytest.approx([0.05, 0.3, 0.4, 0.9], abs=0.006)
    state = page.locator(".rule .state")
    expect(state).to_have_text("Watching")  # What is red so far lies outside the zone.

    camera.picture = showing(LEFT, RIGHT)
    expect(state).to_have_text("Incident open")
    tiles = page.get_by_role("list", name="Incidents").get_by_role("link")
    expect(tiles).to_have_text([re.compile("^Now")])
    page.get_by_role("article", name="Camera door").get_by_role("link", name="visitor, since").click()
    incident = page.get_by_role("article", name="Incident")
    expect(incident).to_contain_text("It is happening now")
    camera.picture = showing(RIGHT)
    expect(incident).to_contain_text(SENTENCE)
    expect_picture(incident.get_by_role("img", name="The snapshot"), SIZE[0])
    video = incident.get_by_label("The clip")
    eventually(lambda: video.evaluate("video => video.currentTime > 0 && video.videoWidth") == SIZE[0])
    seek = """(video, share) => new Promise(resolve => {
        video.pause();
        video.onseeked = () => resolve(video.currentTime / video.duration);
        video.currentTime = share * video.duration;
    })"""
    assert [video.evaluate(seek, share) for share in (0.8, 0.3)] == pytest.approx([0.8, 0.3], abs=0.01)

    button(incident, "Wrong").click()
    expect(button(incident, "Wrong")).to_have_attribute("aria-pressed", "true")
    expect(incident).to_contain_text("Mark some right ones too")
    page.go_back()
    expect(tiles).to_have_text([re.compile(f"^Wrong.*visitordoor{SENTENCE}")])
    tiles.click()
    address = page.url
    files = [*folder.glob("home/incidents/*/*.jpg"), *folder.glob("home/incidents/*/*.mp4")]
    button(incident, "Delete incident").click()
    button(page, "Cancel").click()
    assert [path.exists() for path in files] == [True, True]
    button(incident, "Delete incident").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No incidents yet.")).to_be_visible()
    assert [path.exists() for path in files] == [False, False]
    page.goto(address)
    expect(incident.get_by_role("heading", name="This incident is not on the device")).to_be_visible()


def test_a_finger_draws_a_mask_and_a_line_and_a_refusal_keeps_them(visit, server, saved_rules):
    page = open_live(visit, server, **PHONE)
    form = new_rule(page, "path", MARKUP)
    touches = page.context.new_cdp_session(page)

    def drag(*points):
        for kind, point in zip(("touchStart", "touchMove"), points, strict=True):
            x, y = spot(page, *point)
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    button(form, "Draw a mask").click()
    drag((0.5, 0.1), (0.9, 0.5))
    drag((0.9, 0.5), (0.8, 0.7))  # That corner is moved.
    button(page, "Done").click()
    button(form, "Draw a zone").click()
    drag((0.1, 0.1), (0.5, 0.5))
    page.keyboard.press("Escape")
    button(form, "Draw a line").click()
    for point in ((0.2, 0.6), (0.7, 0.6)):
        page.touchscreen.tap(*spot(page, *point))
    page.keyboard.press("Enter")
    expect(form.get_by_role("list", name="What is drawn").get_by_role("button")).to_have_text(["Mask 1", "Line"])
    assert share_of(".camera .line.ink-draft", picture(page))[::2] == pytest.approx([0.2, 0.7], abs=0.01)

    button(form, "Add rule").click()
    expect(form.get_by_role("alert")).to_contain_text("A line counts what is detected")
    expect(form.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
    page.reload()
    button(form, "Remove line").click()
    button(form, "Add rule").click()
    expect(form).to_be_hidden()
    rule = saved_rules()["path"]
    assert list(rule) == ["question", "masks"]
    assert flat(rule["masks"][0]) == pytest.approx([0.5, 0.1, 0.9, 0.1, 0.8, 0.7, 0.5, 0.5], abs=0.01)
    expect_markup_as_text(page.locator(".rule .summary"))
    assert page.evaluate("document.querySelector('#live').scrollWidth") == PHONE["viewport"]["width"]


def test_boxes_lie_on_their_objects_and_lines_show_their_counts(page, camera, saved_rules):
    high = (0.7, 0.1, 0.9, 0.4)  # The Detector node has a mask there.
    camera.picture = showing(high)
    tags, boxes = page.locator(".camera .tag"), page.locator(".camera .box")
    expect(boxes).to_have_count(0)
    form = new_rule(page, "squares", "")
    field(form, "Things to detect").fill("a square")
    form.get_by_text("More").click()
    field(form, "Line").fill("0.4,0 0.4,1")
    button(form, "Add rule").click()

    def expect_box(box):
        expect(page.locator(f'.camera .box.ink-0[points^="{box[0]},"]')).to_have_count(1)
        expect(boxes).to_have_count(1)  # The rule and the node find the same object.
        assert share_of(".camera .box", picture(page)) == pytest.approx(box, abs=0.01)

    expect_box(high)
    for left in (0.6, 0.5, 0.4, 0.3, 0.2, 0.1):  # It starts on the side of all earlier squares, so no jump crosses.
        camera.picture = showing(box := (left, 0.6, left + 0.2, 0.9))
        expect_box(box)
    expect(tags.filter(has_text="a square")).to_have_text(re.compile(r"^a square #\d+ 80%$"))
    expect(tags.filter(has_text="squares")).to_have_text("squares → 0 ← 1 today")
    expect(tags.filter(has_text="finder")).to_have_text("finder → 0 ← 1")
    expect(page.locator("#incident-tiles .headline").first).to_have_text("A square crossed the line, going left.")
    button(edit_rule(page, "squares"), "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(tags.filter(has_text="squares")).to_have_count(0)
    assert share_of(".camera .box.ink-plain", picture(page)) == pytest.approx(box, abs=0.01)

    draw = """async (scores) => {
        const {Overlay} = await import("/ui/live/overlay.js");
        const overlay = new Overlay();
        overlay.draw([], scores.map((score) => ({label: "it", score, box: [0.2, 0.2, 0.5, 0.5]})));
        return overlay.element.lastChild.lastChild.textContent;
    }"""
    assert page.evaluate(draw, [0.3, 0.9, 0.5]) == "it 90%"  # The best label is drawn last, and so on top.


def test_two_browsers_keep_each_others_rules_and_changes(page, visit, server, saved_rules):
    first, second = page, open_live(visit, server)
    forms = new_rule(first, "a", "One?"), new_rule(second, "a", "Two?")
    button(forms[0], "Add rule").click()
    expect(button(second, "Edit a")).to_be_visible()
    button(forms[1], "Add rule").click()
    expect(forms[1].get_by_role("alert")).to_contain_text("already a rule called 'a'")
    field(forms[1], "Name").fill("b")
    field(forms[1], "Name").press("Enter")
    expect(button(first, "Edit b")).to_be_visible()

    forms = edit_rule(first, "a"), edit_rule(second, "a")
    field(forms[0], "Question").fill("Three?")
    forms[0].get_by_text("More").click()
    field(forms[0], "Zone").fill("0,0 640,480")
    button(forms[0], "Save rule").click()
    expect(forms[0].get_by_role("alert")).to_contain_text("from 0 to 1")
    field(forms[0], "Zone").fill("0,0 0.5,1")
    field(forms[1], "Question").fill("Four?")
    button(forms[0], "Save rule").click()
    expect(button(forms[1], "Remove zone")).to_be_visible()
    button(forms[1], "Save rule").click()
    expect(forms[1].get_by_role("alert")).to_contain_text("Its question is now “Three?”. Save again")
    assert saved_rules()["a"]["question"] == "Three?"
    button(forms[1], "Save rule").click()
    expect(first.locator(".rule .summary")).to_have_text(["Four?", "Two?"])
    expect(forms[1]).to_be_hidden()
    assert saved_rules() == {"a": {"question": "Four?", "zone": [[0, 0], [0.5, 1]]}, "b": {"question": "Two?"}}

    first.get_by_role("switch", name="Armed: a").click()
    expect(second.locator(".rule .state").first).to_have_text("Disarmed")
    field(kept := edit_rule(second, "b"), "Question").fill("Five?")
    button(edit_rule(first, "b"), "Delete").click()
    button(first.get_by_role("dialog"), "Delete").click()
    expect(kept).to_contain_text("This rule no longer exists.")
    expect(field(kept, "Question")).to_have_value("Five?")
    expect(first.get_by_text("Deleted “b”")).to_be_visible()
    assert list(saved_rules()) == ["a"]


def test_a_new_rule_is_armed_although_a_disarmed_one_had_its_name(server, saved_rules):
    rule = {"node": "alerts", "name": "again"}
    with server.socket() as socket:
        socket.ask("rule.add", **rule, settings={"question": "One?"})
        socket.ask("rule.arm", **rule, armed=False)
        socket.ask("rule.delete", **rule)
        socket.ask("rule.add", **rule, settings={"question": "Two?"})
        socket.ask("subscribe", topics=["live"])
        assert [rule["armed"] for rule in socket.expect("rules")["nodes"][0]["rules"]] == [True]


def test_a_rules_text_is_read_back_as_it_was_typed(server, graph_file, saved_rules):
    text = f"${{PATH}} $${{PATH}} {MARKUP} a: *b # \"c' \\ \N{MAN}\u200d\N{WOMAN} \u2028\x85\x00\ufeff?"
    with server.socket() as socket:
        assert socket.ask("rule.add", node="alerts", name="text", settings={"question": text})["saved"]
    assert GraphFile(graph_file).nodes["alerts"].settings()["rules"] == {"text": {"question": text}}


def test_a_rule_that_cannot_be_saved_says_so_and_no_other_change_is_saved_with_it(
    page, server, graph_file, saved_rules
):
    with server.socket() as socket:
        socket.ask("graph.set", node="gate", parameters={"max_age": 5})
    warning = page.get_by_text("These rules hold now, but are not saved to door.yaml")
    with broken(graph_file):
        form = new_rule(page, "late")
        field(form, "Question").evaluate("input => input.value += '\\ud83d'")  # It is half of an emoji.
        button(form, "Add rule").click()
        expect(warning).to_contain_text("door.yaml:1")
        expect(page.locator(".rule .state")).to_have_text("Watching")
    button(page, "Save again").click()
    expect(warning).to_be_hidden()
    assert saved_rules() == {"late": {"question": f"{QUESTION}\N{REPLACEMENT CHARACTER}"}}
    assert "max_age" not in json.dumps(yaml.safe_load(graph_file.read_text()))
