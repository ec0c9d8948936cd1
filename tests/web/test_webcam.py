"""The Live view on the default graph, with Chromium's moving test picture for a webcam."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.pages import MARKUP, button, expect_markup_as_text, expect_picture, field, serving_from, show

SCHEMA = {"type": "object", "properties": {"door": {"enum": ["open", "shut"]}}, "required": ["door"]}


@pytest.fixture(scope="module")
def server(folder, tiny_vlm_folder, tiny_clip_folder):
    with serving_from(folder, "--model", tiny_vlm_folder, "--embedding-model", tiny_clip_folder) as server:
        yield server


@pytest.fixture
def page(visit, server):
    button(page := visit(server, "#live"), "Start webcam").click()
    expect(page.locator(".answers > li")).not_to_have_count(0)
    return page


def constrain(page, form, label, text):
    field(page, "Answer format").select_option(label=form)
    field(page, label).fill(text)
    button(page, "Apply").click()


def test_prompts_and_the_form_of_answers_change_while_it_runs(page):
    field(page, "Prompts").fill("Is the door open?\nIs it shut?")
    constrain(page, "JSON, by a schema", "Schema", json.dumps(SCHEMA | {"additionalProperties": False}))
    answers = page.locator(".answers > li")
    expect(answers.locator(".asked")).to_have_text(["Is the door open?", "Is it shut?"])
    expect(answers.locator(".fields")).to_have_text([re.compile(r"^door(open|shut) \(\d+%\)$")] * 2)

    error = page.get_by_role("form", name="Questions of ask").get_by_role("alert")
    constrain(page, "JSON, by a schema", "Schema", "{")
    expect(error).to_contain_text("not valid JSON")
    constrain(page, "JSON, by a schema", "Schema", '{"animal": "boolean"}')
    expect(error).to_contain_text("not a JSON Schema keyword")
    constrain(page, "A pattern", "Regular expression", "(")
    expect(error).to_contain_text("regex")

    constrain(page, "A pattern", "Regular expression", "[0-9]{3}")
    expect(answers.locator(".said")).to_have_text([re.compile(r"^\d{3}$")] * 2)
    expect(error).to_be_hidden()


def test_an_answer_reaches_the_timeline_and_its_markup_stays_text(page):
    constrain(page, "One of a list", "Choices", f"{MARKUP} yes\n{MARKUP} no")
    tile = page.locator("#events .tile").first
    expect_markup_as_text(page.locator(".said").first, page.locator(".chances").first, tile)

    button(page, "Stop webcam").click()
    tile.click()
    details = page.get_by_role("dialog")
    expect_picture(details.get_by_role("img"), 640)
    expect_markup_as_text(details.locator("p"), details.locator("pre"))
    assert json.loads(details.locator("pre").inner_text())["source"] == "webcam"


def test_past_frames_are_searched(page):
    expect(page.locator("#events .tile")).not_to_have_count(0)
    button(page, "Stop webcam").click()
    field(page, "Search past frames").fill("<script>a ball")
    button(page, "Search").click()
    expect(page.locator("#found")).to_contain_text("Frames most like “<script>a ball”, best first.")
    results = page.get_by_role("list", name="Search results")
    results.scroll_into_view_if_needed()
    expect_picture(results.locator("img").first, 640)
    scores = [float(text.removeprefix("Similarity")) for text in results.locator(".note").all_inner_texts()]
    assert scores == sorted(scores, reverse=True)

    expect(page.locator("#events")).to_be_hidden()
    button(page, "Back to timeline").click()
    expect(page.locator("#events")).to_be_visible()


def test_another_browser_watches_the_webcam_and_changes_the_question(page, visit, server):
    show(page, "Chat")
    expect(page.get_by_role("link", name="Webcam on")).to_be_visible()
    other = visit(server, "#live")
    expect_picture(frame := other.get_by_role("img", name="The latest frame of webcam"), 640)
    expect(frame).not_to_have_attribute("src", frame.get_attribute("src"))

    field(other, "Prompts").fill("Who is there?")
    field(other, "Prompts").press("Control+Enter")
    show(page, "Live")
    expect(field(page, "Prompts")).to_have_value("Who is there?")
    for each in (page, other):
        expect(each.locator(".answers .asked")).to_have_text(["Who is there?"])
