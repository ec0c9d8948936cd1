"""The Chat view, in Chromium."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from nano.chat.message import ChatMessage
from nano.chat.storage import load_messages, save_messages
from nano.server.http import picture_to_url
from tests.support import heif
from tests.web.pages import (
    MARKUP,
    ask,
    button,
    expect_markup_as_text,
    expect_picture,
    expect_state,
    field,
    send,
    serving_from,
    tab_to,
)

MARKDOWN = f"""\
# Plan

**Bold**, *slanted*, `{MARKUP}` and a snake_case_name.

1. First
   - Inner
2. Second

| Part | Watts |
|---|--:|
| GPU | 7 |

> {MARKUP}

[Safe](https://example.com/a) [Unsafe](javascript:alert(1)) ![Beacon](https://example.com/b.png)

```html
{MARKUP}
"""

GIVE_FILE = """(target, [how, name, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name));
    const keys = {bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data};
    target.dispatchEvent(new (how === "drop" ? DragEvent : ClipboardEvent)(how, keys));
}"""


@pytest.fixture(scope="module")
def server(folder, tiny_vlm_folder):
    (folder / "voiceless").touch()
    with serving_from(folder, "--model", tiny_vlm_folder, "--speech-model", "none") as server:
        yield server


@pytest.fixture
def chats(server, folder):
    return folder / "home/serve/chats"


@pytest.fixture
def page(visit, server):
    expect_state(page := visit(server), "Connected")
    return page


@pytest.fixture
def slow(folder):
    (folder / "slow").touch()
    yield
    (folder / "slow").unlink()


def saved(chats, page):
    return load_messages(chats / f"{page.evaluate('location.hash').removeprefix('#chat/')}.json")


def give_file(page, how, name, data):
    field(page, "Message").evaluate(GIVE_FILE, [how, name, list(data)])


def jpeg(picture):
    picture.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_a_reply_streams_and_escape_stops_it(page, chats, slow):
    send(page, "the robot sees")
    reply = page.get_by_role("article", name="Model")
    expect(reply).to_have_text(re.compile(r"\S"))
    expect(reply).not_to_have_text(reply.text_content())
    expect(button(page, "Stop")).to_be_visible()

    page.keyboard.press("Escape")
    expect(reply.locator(".stats")).to_contain_text("Stopped")
    expect(button(page, "Send")).to_be_visible()
    assert [message.role for message in saved(chats, page)[-2:]] == ["user", "bot"]


def test_a_reply_shows_its_speed_and_what_the_cache_saved(page):
    def cached_and_all(reply):
        figures = r"[1-9][\d.]* tokens/s · \d+ tokens · (\d+)% of the prompt cached \((\d+) of (\d+)\)"
        share, cached, prompt = map(int, re.search(figures, reply.locator(".stats").inner_text()).groups())
        assert share == pytest.approx(100 * cached / prompt, abs=0.5)
        return cached, prompt

    first_cached, first_prompt = cached_and_all(ask(page, "a small cat waits by the open window"))
    second_cached, second_prompt = cached_and_all(ask(page, "and then"))
    assert first_cached < first_prompt <= second_cached < second_prompt


def test_a_server_that_cannot_speak_says_why_and_writes_on(page, server):
    button(page, "Read aloud").click()
    expect(page.locator("#voice-problem")).to_contain_text("[voice]")
    expect(button(page, "Read aloud")).to_have_attribute("aria-pressed", "false")
    expect(button(page, "Microphone")).to_be_hidden()
    with server.socket() as socket:
        assert "--speech-model none" in socket.refusal("voice.listen")
        assert socket.ask("chat.send", text="say it", speak=True)["text"]
        assert "[voice]" in socket.expect("chat.mute")["message"]


def test_a_prefilled_message_is_in_the_cache_and_not_in_a_chat(server, cat):
    message = {"text": "who is at the red door", "images": [picture_to_url(cat.rotate(7), 64)]}
    with server.socket() as socket:
        before = socket.ask("chat.list")["chats"]
        socket.ask("chat.prefill", **message)
        assert socket.ask("chat.list")["chats"] == before
        assert socket.ask("chat.send", **message)["stats"]["input_tokens"] == 1


def test_pictures_are_dropped_and_pasted(page, chats, cat):
    give_file(page, "drop", f"{MARKUP}.txt", b"not a picture")
    expect_markup_as_text(page.locator("#chat-error"))

    attached = page.get_by_role("list", name="Pictures to send").get_by_role("listitem")
    give_file(page, "drop", f"{MARKUP}.jpg", jpeg(cat))
    expect_markup_as_text(attached)
    give_file(page, "paste", "wide.jpg", jpeg(Image.new("RGB", (3072, 512))))
    expect(attached).to_have_count(2)
    give_file(page, "paste", "mistake.jpg", jpeg(cat))
    button(page, "Remove mistake.jpg").click()

    ask(page, "what is this")
    assert [each.value.image().size for each in saved(chats, page) if each.type == "image"] == [cat.size, (1536, 256)]
    page.reload()
    expect_picture(page.get_by_role("img", name="A picture in the chat").first, cat.width)


def test_markdown_is_drawn_and_markup_stays_text(visit, server, chats):
    save_messages(chats / "marked.json", [ChatMessage("user", MARKUP), ChatMessage("bot", MARKDOWN)])
    page = visit(server, "#chat/marked")
    reply = page.get_by_role("article", name="Model")
    drawn = {"h2": "Plan", "strong": "Bold", "em": "slanted", "ol > li li": "Inner", "td.right": "7"}
    for selector, text in drawn.items():
        expect(reply.locator(selector)).to_have_text(text)
    links = reply.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://example.com/a", "https://example.com/b.png"]
    assert reply.locator("img").count() == 0

    titles = page.locator("#chat-title"), page.locator("#chat-list")
    expect_markup_as_text(*titles, *map(reply.locator, ("p code", "blockquote", "pre")))
    ask(page, MARKUP)
    questions = page.get_by_role("article", name="You")
    expect_markup_as_text(questions.nth(0), questions.nth(1))


def test_a_refused_message_goes_back_into_the_box(page):
    send(page, text := "7" * 5000)
    expect(page.locator("#chat-error")).to_contain_text("tokens")
    expect(field(page, "Message")).to_have_value(text)
    expect(page.get_by_role("article")).to_have_count(0)


def test_two_browsers_share_the_saved_chats(page, visit, server):
    other = visit(server)
    answer = ask(page, "a shared question").locator(".body").text_content()
    other.get_by_role("button", name=re.compile("^a shared question")).click()
    expect(other.get_by_role("article", name="Model")).to_have_text(answer)

    ask(other, "from the other")
    expect(page.get_by_role("article", name="You")).to_have_text(["a shared question", "from the other"])

    button(other, "Delete a shared question").click()
    button(other.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("heading", name="Ask anything")).to_be_visible()
    expect(page.get_by_text("a shared question")).to_have_count(0)


def test_a_chat_is_written_and_deleted_by_keyboard(page):
    tab_to(page, field(page, "Message"))
    page.keyboard.type("keys")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("only\n")
    expect(page.locator(".bot .stats")).to_contain_text("tokens/s")
    assert page.get_by_role("article", name="You").inner_text().strip() == "keys\nonly"

    tab_to(page, delete := button(page, "Delete keys only"))
    page.keyboard.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Escape")
    expect(delete).to_be_focused()
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(delete).to_have_count(0)
    expect(button(page, "New chat")).to_be_focused()


def test_a_heic_is_attached_although_the_browser_cannot_read_it(page, chats, cat):
    give_file(page, "drop", "IMG_1.HEIC", heif.phone_photo(cat, heif.turn_left(1)))
    expect_picture(page.get_by_role("list", name="Pictures to send").locator("img"), cat.height)
    ask(page, "what is this")
    assert [each.value.size for each in saved(chats, page) if each.type == "image"] == [(cat.height, cat.width)]
