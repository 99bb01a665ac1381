import http.client
import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests import findings
from tests.programs import CYCLEGATE, need

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


@pytest.fixture
def url(world):
    command = [CYCLEGATE, "serve", "--json"]
    with subprocess.Popen(command, cwd=world.root, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(b"".join(server.stdout.readline() for _ in range(4)))["url"]
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.stdout.read() == b""


@pytest.fixture
def page(url):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
        page, faults, requests = browser.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        browser.close()
    assert [each for each in faults if "409" not in str(each)] == []
    assert all(each.startswith(url) for each in requests)


def ask(url, body=None, **headers):
    parts = urlsplit(url)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        response = connection.getresponse()
        response.read()
        return response


def test_only_the_owners_own_page_gets_an_answer(world, url):
    body = f"digest={world.draft()['digest']}"
    parts = urlsplit(url)
    origin, approve = f"http://{parts.netloc}", f"{url}cycles/fix/approve"

    assert parts.hostname == "127.0.0.1"
    assert "default-src 'none'" in ask(url).headers["Content-Security-Policy"]
    refused = [
        ask(f"{origin}/"),
        ask(f"{origin}/static/page.css"),
        ask(f"{url[:-2]}%C3%A9/"),
        ask(url, Host=f"other.test:{parts.port}"),
        ask(approve, body),
        ask(approve, body, Origin="null"),
        ask(approve, body, Origin=f"http://127.0.0.1:{parts.port + 1}"),
        ask(f"{origin}/cycles/fix/approve", body, Origin=origin),
    ]
    assert {each.status for each in refused} == {403}
    assert ask(f"{approve}?{body}").status == 405
    assert ask(approve, "", Origin=origin).status == 400
    assert ask(approve, "digest=0", Origin=origin).status == 409
    assert ask(f"{url}cycles/fox").status == 404
    assert "approve" not in world.steps()
    assert ask(approve, body, Origin=origin).status == 303
    assert "approve" in world.steps()
    assert "can't be used" in world("serve", "--port", parts.port, code=3).err


def test_the_owner_decides_everything_in_a_browser(world, url, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    findings.add_gate(world)
    markup = "<img src=x onerror=alert(1)>"
    build = (
        f"echo 'VALUE = 2 # {markup}\u202e{'w' * 200}' > src/a.py; "
        "test -s $CYCLEGATE_FEEDBACK && echo again > src/b; true"
    )
    world.draft(build=build, title=f"Fix {markup}")
    findings.block(world)
    world("propose", world.describe("idea", accept="echo so far, so bad; false", build=None))

    page.goto(url)
    page.get_by_text(f"Fix {markup}").click()
    removed, added = (page.locator(side).first for side in (".removed", ".added"))
    expect(added).to_contain_text(f"{markup}\\u202e")
    assert page.locator("main img").count() == 0
    assert removed.bounding_box()["y"] == added.bounding_box()["y"]
    assert page.locator(".timeline b").all_inner_texts() == world.steps()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert removed.bounding_box()["y"] < added.bounding_box()["y"]

    # Another draft takes this one's place, and the page's digest no longer lands.
    world("reject", "fix", "--reason", "again")
    world("retry", "fix")
    world.run()
    expect(page.locator("#changed")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("another digest")
    assert "approve" not in world.steps()
    page.get_by_role("link", name="as it is now").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1 .state")).to_have_text("landed")
    assert world.read("src/b") == "again\n"

    page.get_by_role("link", name="Next in the inbox").click()
    expect(page.locator("mark")).to_have_text("Zed")
    page.get_by_label("Reason for finding 1").fill("Nobody is called so.")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Real").click()
    expect(page.locator("h1 .state")).to_have_text("bounded")
    assert [each["ruling"] for each in world.events("mail")[-2]["rulings"]] == ["real"]

    page.get_by_role("link", name="Next in the inbox").click()
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("h1 .state")).to_have_text("registered")
    world.run("idea")
    expect(page.locator("#output")).to_contain_text("so far, so bad")

    world("propose", world.describe("other"))
    page.goto(f"{url}cycles/other")
    page.get_by_label("Reason to reject").fill("Not now.")
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("h1 .state")).to_have_text("rejected")
    assert world.events("other")[-1]["note"] == "Not now."


def test_a_missing_extra_is_named(world):
    without_flask = (
        "import sys; sys.modules['flask'] = None; "
        "from cyclegate.cli.main import main; sys.exit(main(['serve']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", without_flask], cwd=world.root, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert re.fullmatch(r"serve can't start: flask .*'\.\[web\]'.*\n", done.stderr)
