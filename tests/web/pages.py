"""What the browser tests share."""

import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.appliance import home_with_bundles, serving

VIEWS = ("Chat", "Live", "Graph", "Device")
MARKUP = "<script>alert(1)<script><img src=x onerror=alert(2)>"
"""It has no slash, so that it can name a file."""


def serving_from(folder, *arguments, **options):
    """A server whose state is in `folder`, where the files that launcher.py describes steer it."""
    home = folder / "home" if (folder / "home").exists() else home_with_bundles(folder / "home")
    prefix = (sys.executable, Path(__file__).with_name("launcher.py"), folder)
    if "--embedding-model" not in arguments:  # On a slow machine, a module lasts until the default one loads itself.
        arguments += ("--embedding-model", "none")
    return serving(*arguments, env={"NANO_HOME": str(home)}, prefix=prefix, **options)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def show(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    expect(page.get_by_role("region", name=view, exact=True)).to_be_visible()


def expect_state(page, state):
    expect(page.locator("#connection")).to_have_text(state)


def expect_picture(image, width):
    expect(image).to_be_visible()
    expect(image).to_have_js_property("naturalWidth", width)


def expect_markup_as_text(*places):
    """On the DOM, since the content security policy would stop the scripts even if they had become elements."""
    for place in places:
        expect(place).to_contain_text(MARKUP)
    assert places[0].page.locator("body script, [onerror]").count() == 0


def send(page, text):
    expect(button(page, "Send")).to_be_visible()
    field(page, "Message").fill(text)
    expect(button(page, "Send")).to_be_enabled()
    field(page, "Message").press("Enter")


def ask(page, text):
    """Returns the reply once it is complete."""
    reply = page.get_by_role("article", name="Model").nth(page.get_by_role("article", name="Model").count())
    send(page, text)
    expect(reply).to_have_attribute("aria-busy", "false")
    return reply


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}.")


def share_of(selector, picture):
    """Returns the left, top, right and bottom of an SVG shape on the screen, in fractions of a picture."""
    measure = """(picture, shape) => {
        const [outer, inner] = [picture, document.querySelector(shape)].map(each => each.getBoundingClientRect());
        const across = x => (x - outer.left) / outer.width, down = y => (y - outer.top) / outer.height;
        return [across(inner.left), down(inner.top), across(inner.right), down(inner.bottom)];
    }"""
    return picture.evaluate(measure, selector)
