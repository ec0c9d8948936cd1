import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 20_000
# The first three make each page a third cheaper. The flag replaces Playwright's own, so the rest are from that.
DISABLED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,"
    "HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    f"--disable-features={DISABLED_FEATURES}",
    "--disable-gpu",
    "--host-resolver-rules=MAP device.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]


@pytest.fixture(scope="module", autouse=True)
def browser(microphone_file):
    """Not for the session, since Playwright keeps an event loop running on this thread."""
    program = shutil.which("chromium") or pytest.skip("needs chromium: apt install chromium")
    expect.set_options(timeout=PATIENCE)
    microphone = f"--use-file-for-fake-audio-capture={microphone_file}%noloop"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*FLAGS, microphone])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("web")


@pytest.fixture(scope="module")
def microphone_file(folder):
    """The WAV that the browser's microphone plays from its start, each time that a page opens it."""
    return folder / "microphone.wav"


@contextmanager
def visiting(browser):
    """Gives a function that opens a page with its own cookies. A console error that is not `expected` fails."""
    errors = []

    def open_page(server, address="", expected=(), prepare=lambda page: None, **options):
        def note(message):
            if message.type in ("error", "warning") and not any(text in message.text for text in expected):
                errors.append(message.text)

        page = contexts.enter_context(browser.new_context(locale="en-US", **options)).new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", note)
        page.on("pageerror", errors.append)
        prepare(page)
        page.goto(f"{server.url}/{address}")
        return page

    with ExitStack() as contexts:
        yield open_page
    assert errors == []


@pytest.fixture
def visit(browser):
    with visiting(browser) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def visit_for_module(browser):
    """Opens a page that several tests share. Ask for it after the server, so that the page closes first."""
    with visiting(browser) as open_page:
        yield open_page
