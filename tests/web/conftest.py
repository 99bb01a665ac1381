import json
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import need
from tests.terminal import terminal

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
PHONE = {"width": 360, "height": 700}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)


@pytest.fixture
def page(browser, url):
    page, errors, requests = browser.new_page(), [], []
    page.set_default_timeout(30_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert [each for each in errors if not each.startswith("Failed to load resource")] == []
    assert all(each.startswith(url) for each in requests)


def button(scope, name):
    return scope.get_by_role("button", name=name)


@pytest.fixture
def server(world, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with terminal(world, "serve", "--json", streams=[1]) as stdout:
        yield stdout


@pytest.fixture
def url(server):
    yield json.loads(server.until("}\r\n"))["url"]
    server.send_signal(signal.SIGTERM)
    assert server.end() == ""
