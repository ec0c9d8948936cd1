"""Stored incidents in the Live view, on a server with a token: pages, filters, links, files and advice."""

import http.client
import re
from dataclasses import replace
from datetime import datetime, timezone

import pytest
import yaml
from playwright.sync_api import expect

from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore
from tests.support.alerts import write_visits
from tests.support.cameras import encoded, grey
from tests.web.pages import MARKUP, button, expect_markup_as_text, expect_picture, field, serving_from, show

TOKEN = "a-token-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
GRAPH = """\
version: 1
nodes:
  door: {{type: BrowserCamera}}
  alerts: {{type: Alerts, folder: "{folder}/incidents", rules: {{even: Is it even?}}}}
edges: [door -> alerts]
"""
COUNT = 30
MIDNIGHT = datetime(2024, 5, 6, tzinfo=timezone.utc).timestamp()


def incident(number):
    """One starts each hour. Those with even numbers belong to the rule `even`, and every third to the camera `yard`."""
    date = MIDNIGHT + 3600 * number + 60
    rule, source = "odd" if number % 2 else "even", "door" if number % 3 else "yard"
    details = {"settings": {"question": "Is it?", "threshold": 0.5}, "description": f"Number {number}."}
    return Incident(f"20240506-000000-{number:06}", rule, source, date, date, date + 5, date + 5, score=0.9, **details)


@pytest.fixture(scope="module")
def store(folder):
    store = IncidentStore(folder / "incidents")
    (clips := store.folder / "clips").mkdir(parents=True)
    playable, unplayable = (clips / f"{incident(number).id}.mp4" for number in (0, 1))
    write_visits(playable, [], 1)
    unplayable.write_bytes(b"a format of some camera's own")
    changes = {0: {"clip": playable}, 1: {"clip": unplayable, "description": MARKUP}, 2: {"score": 0.6}}
    for number in range(COUNT):
        store.put(replace(incident(number), **changes.get(number, {})), encoded(grey(number, (960, 540))))
    return store


@pytest.fixture(scope="module")
def server(folder, store, tiny_vlm_folder):
    (graph := folder / "graph.yaml").write_text(GRAPH.format(folder=folder))
    with serving_from(folder, "--model", tiny_vlm_folder, "--graph", graph, "--token", TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def page(server, visit_for_module):
    """The tests share it, so each leaves the list at its newest page and without filters."""
    return visit_for_module(server, "#live", extra_http_headers=BEARER, timezone_id="UTC")


def expect_numbers(page, numbers):
    expect(page.locator("#incident-tiles .headline")).to_have_text([f"Number {number}." for number in numbers])


def test_pages_go_both_ways_and_keep_their_place(page, server, store):
    expect_numbers(page, range(29, 17, -1))
    expect_picture(page.locator("#incident-tiles img").first, 480)
    button(page, "Older").click()
    expect_numbers(page, range(17, 5, -1))

    store.put(incident(30))
    with server.socket(additional_headers=BEARER) as socket:
        socket.ask("incident.delete", incident=incident(18).id)  # It is the one that marks the page's place.
        socket.ask("incident.delete", incident=incident(10).id)
    second_page = [*range(17, 10, -1), *range(9, 4, -1)]
    expect_numbers(page, second_page)
    expect(button(page, "Show what is new")).to_be_visible()
    tile = page.get_by_role("link", name="Number 5.")
    page.get_by_role("link", name="Number 6.").click()
    button(page.get_by_role("article", name="Incident"), "Older").click()
    expect(page.locator("#incident-sentence")).to_have_text("Number 5.")
    button(page, "All incidents").click()
    expect(tile).to_be_focused()
    expect(tile).to_be_in_viewport()
    show(page, "Chat")
    page.reload()
    show(page, "Live")
    expect_numbers(page, second_page)

    button(page, "Older").click()
    expect(page.locator("#incident-tiles .headline")).to_have_count(5)
    expect(button(page, "Older")).to_be_disabled()
    button(page, "Newer").click()
    expect_numbers(page, second_page)
    button(page, "Newer").click()
    expect_numbers(page, range(30, 18, -1))
    expect(button(page, "Newer")).to_be_disabled()


def test_filters_narrow_the_list(page):
    filters = page.get_by_role("form", name="Filters")
    field(filters, "Camera").select_option("yard")
    field(filters, "Rule").select_option("odd")
    expect_numbers(page, [27, 21, 15, 9, 3])
    field(filters, "Day").fill("2024-05-07")
    expect_numbers(page, [27])
    field(filters, "Day").fill("2024-05-06")
    field(filters, "From").fill("15:00")
    expect_numbers(page, [21, 15])
    field(filters, "To").fill("04:00")  # of the next day
    expect_numbers(page, [27, 21, 15])
    field(filters, "Mark").select_option("Wrong")
    expect(page.get_by_text("No incident matches these filters.")).to_be_visible()
    button(filters, "Clear filters").click()
    expect(page.locator("#incident-tiles .headline")).to_have_count(12)


def test_a_link_opens_its_incident_and_a_clip_that_will_not_play_is_downloaded(visit, server, store):
    page = visit(server, f"#live/incident/{incident(1).id}", expected=["401"])
    field(page, "Token").fill(TOKEN)
    button(page, "Sign in").click()
    expect_picture(page.get_by_role("img", name="The snapshot"), 960)
    expect_markup_as_text(page.locator("#incident-sentence"))
    expect(page.get_by_text("This browser cannot play the clip")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download clip").click()
    assert download.value.path().read_bytes() == store.get(incident(1).id).clip.read_bytes()
    button(page, "All incidents").click()
    expect(page).to_have_url(re.compile("#live$"))
    page.go_back()
    expect_markup_as_text(page.locator("#incident-sentence:visible"))
    button(page, "All incidents").click()  # The entry before this one is another site's.
    expect(page.get_by_role("heading", name="Incidents")).to_be_visible()


def test_marks_advise_a_threshold_which_a_button_saves(page, server, store, folder):
    page.goto(f"{server.url}/#live/incident/{incident(4).id}")
    button(page, "Right").click()
    expect(page.locator("#advice")).to_contain_text("None is marked wrong")
    page.goto(f"{server.url}/#live/incident/{incident(2).id}")
    expect(page.locator("#incident-sentence")).to_have_text("Number 2.")
    button(page, "Wrong").click()
    page.get_by_role("button", name="Use the threshold").click()
    expect(page.get_by_text("The threshold of “even” was set to")).to_be_visible()
    rule = yaml.safe_load((folder / "graph.yaml").read_text())["nodes"]["alerts"]["rules"]["even"]
    assert rule["question"] == "Is it even?" and 0.6 < rule["threshold"] <= 0.9
    assert [store.get(incident(number).id).mark for number in (4, 2)] == ["right", "wrong"]
    button(page, "Wrong").click()
    expect(button(page, "Wrong")).to_have_attribute("aria-pressed", "false")
    assert store.get(incident(2).id).mark is None


def test_files_need_the_token_and_a_clip_is_served_by_the_range(server, store):
    stored = store.get(incident(0).id)
    for suffix, path in ((".jpg", stored.snapshot), (".mp4", stored.clip)):
        assert server.request(f"/incidents/{stored.id}{suffix}")[0] == 401
        assert server.request(f"/incidents/{stored.id}{suffix}", headers=BEARER) == (200, path.read_bytes())
        assert server.request(f"/incidents/nothing{suffix}", headers=BEARER)[0] == 404
    assert server.request(f"/incidents/{incident(5).id}.mp4", headers=BEARER)[0] == 404
    answer = server.request(f"/incidents/{stored.id}.mp4", headers=BEARER | {"Range": "bytes=100-199"})
    assert answer == (http.client.PARTIAL_CONTENT, stored.clip.read_bytes()[100:200])


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("rule.add", {"node": "door", "name": "a", "settings": {}}, "Unknown Alerts node"),
        ("rule.add", {"node": "alerts", "name": "a", "settings": {"folder": "x"}}, "Unknown key 'folder'"),
        ("rule.add", {"node": "alerts", "name": "a/b", "settings": {"question": "A?"}}, "A rule's name"),
        ("rule.change", {"node": "alerts", "name": "even", "settings": {"camera": "attic"}}, "Unknown camera"),
        ("rule.change", {"node": "alerts", "name": "odd", "settings": {}}, "no rule called 'odd'"),
        ("rule.arm", {"node": "alerts", "name": "odd", "armed": True}, "Unknown rule"),
        ("incident.list", {"store": "elsewhere"}, "Unknown store"),
        ("incident.mark", {"incident": "nothing", "mark": "right"}, "no such incident"),
        ("incident.mark", {"incident": incident(0).id, "mark": "maybe"}, "'right' or 'wrong'"),
    ],
)
def test_a_bad_request_gets_its_reason_and_changes_nothing(server, folder, kind, keys, message):
    before = (folder / "graph.yaml").read_text()
    with server.socket(additional_headers=BEARER) as socket:
        assert message in socket.refusal(kind, **keys)
        assert str(folder) not in str(socket.ask("incident.get", incident=incident(0).id))
    assert (folder / "graph.yaml").read_text() == before
