"""The inbox in Chromium, used as its owner would use it."""

import json
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests import findings
from tests.agents.scripted import AGENT, hire
from tests.programs import CYCLEGATE, need
from tests.web.conftest import PHONE, button
from tests.world import FIX, toml

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def decide(page, name, note, state):
    page.get_by_label("Your note").fill(note)
    button(page, name).click()
    expect(page.locator("h1 .state")).to_have_text(state)


def test_a_draft_is_shown_as_text_and_only_the_one_on_the_page_lands(world, url, page):
    page.goto(url)
    expect(page.locator("h1")).to_have_text("Nothing is waiting for you.")
    world.commit({"src/a.py": f"VALUE = 1 # {'w' * 200}\n"})
    build = (
        f"echo 'VALUE = 2 # {'w' * 200} {MARKUP}\u202e' > src/a.py; "
        "test -s $CYCLEGATE_FEEDBACK && echo again > src/b; true"
    )
    world.draft(build=build, title=f"Fix {MARKUP}")
    expect(page.locator("h1")).to_have_text("1 ready to land.")

    page.get_by_text(f"Fix {MARKUP}").click()
    removed, added = (page.locator(side).first for side in (".removed", ".added"))
    expect(added).to_contain_text(f"{MARKUP}\\u202e")
    expect(added.locator(".number.word")).to_have_text("2")
    assert page.locator("main img").count() == 0
    assert removed.bounding_box()["y"] == added.bounding_box()["y"]
    assert page.locator(".timeline b").all_inner_texts() == world.steps()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert removed.bounding_box()["y"] < added.bounding_box()["y"]

    # Another draft takes this one's place while the page isn't looking.
    page.route("**/live", lambda route: route.fulfill(status=503))
    world("reject", "fix", "--reason", "again")
    world("retry", "fix")
    world.run()
    page.unroute("**/live")
    expect(page.locator("#changed")).to_be_visible()
    button(page, "Approve").click()
    expect(page.locator("#refusal")).to_contain_text("another digest")
    assert "approve" not in world.steps()
    page.get_by_role("link", name="Look again").click()
    expect(page.locator("#diff")).to_contain_text("src/b")
    button(page, "Approve").dblclick()
    expect(page.locator("h1 .state")).to_have_text("landed")
    assert world.read("src/b") == "again\n" and page.url == f"{url}cycles/fix"


def test_a_ruling_keeps_what_else_was_typed_and_can_be_corrected(world, url, page):
    findings.add_gate(world)
    findings.block(world, text="Zed, Zed and Zed.")
    page.set_viewport_size(PHONE)
    page.goto(f"{url}cycles/mail")
    first, second, third = page.locator(".finding").all()

    button(first, "Real").click()
    expect(page.locator("#refusal")).to_contain_text("Write a reason first")
    first.get_by_role("textbox").fill("Half a thought")
    third.get_by_role("textbox").fill("Nobody is called so.")
    page.keyboard.press("Enter")
    third.evaluate("card => card.scrollIntoView({block: 'center'})")
    place = third.bounding_box()["y"]
    button(third, "Real").click()
    expect(third).to_contain_text("real, by")
    assert page.evaluate("scrollY") > 0 and third.bounding_box()["y"] == place
    expect(first.get_by_role("textbox")).to_have_value("Half a thought")
    expect(third.get_by_role("textbox")).to_have_value("")

    second.get_by_role("textbox").fill(MARKUP)
    third.get_by_role("textbox").fill("He is, after all.")
    for finding in (third, first, second):
        button(finding, "Benign").click()
        expect(finding).to_contain_text("benign, by")
    assert world.run("mail")["state"] == "drafted"
    expect(button(page, "Approve")).to_be_visible()
    expect(second).to_contain_text(MARKUP)


def test_a_proposal_is_accepted_watched_retried_and_withdrawn(world, server, url, page):
    wait = "seq 200; while :; do echo more; sleep 0.2; done"
    build = f"grep -q slowly $CYCLEGATE_FEEDBACK && {{ {wait}; }}; {FIX}"
    accept = r"printf '\033[31mnot yet\033[0m'; false"
    world("propose", world.describe(build=build, accept=accept, attempts=1))
    page.goto(f"{url}cycles/fix")
    button(page, "Accept").dblclick()
    expect(page.locator("h1 .state")).to_have_text("queued")
    expect(page.locator("#refusal")).to_be_hidden()

    world.run(code=1)
    expect(page.locator("#failure pre")).to_have_text("not yet")
    decide(page, "Retry", "Go slowly.", "queued")

    with subprocess.Popen([CYCLEGATE, "run", "fix"], cwd=world.root) as driver:
        try:
            output = page.locator("#output")
            expect(page.locator("#verdict")).to_contain_text("being built (attempt 1)")
            expect(output).to_contain_text("more")
            box = output.bounding_box()
            assert box["y"] + box["height"] < page.locator("footer").bounding_box()["y"]
            output.evaluate("box => box.scrollTop = 50")
            for _ in range(2):
                page.wait_for_event("requestfinished")
            assert output.evaluate("box => box.scrollTop") == 50
            page.once("dialog", lambda dialog: dialog.accept())
            decide(page, "Withdraw", "Too slow.", "withdrawn")
        finally:
            driver.terminate()
    notes = {event["step"]: event["note"] for event in world.events() if "note" in event}
    assert notes == {"retry": "Go slowly.", "withdraw": "Too slow."}

    server.send_signal(signal.SIGTERM)
    expect(page.locator("#gone")).to_be_visible()


def test_an_agents_question_is_answered_and_its_draft_revised(world, url, page):
    question = json.dumps({"outcome": "needs-decision", "summary": MARKUP, "usd": 1.5})
    hire(
        world,
        f"if grep -q Two $CYCLEGATE_FEEDBACK; then {FIX}; elif ! grep -q 2 src/a.py; "
        f"then echo '{question}' > $CYCLEGATE_REPORT; fi; "
        "if grep -q Explain $CYCLEGATE_FEEDBACK; then echo '# Why' >> src/a.py; fi",
    )
    world.register(build=AGENT)
    world.run(code=1)
    page.goto(url)
    expect(page.locator("#summary")).to_contain_text("$1.50")
    page.locator("#asking").get_by_text(MARKUP).click()
    expect(page.locator(".quoted")).to_have_text(f'"{MARKUP}"')

    decide(page, "Answer", "Two.", "queued")
    world.run()
    expect(button(page, "Approve")).to_be_visible()
    decide(page, "Revise", "Explain it.", "queued")
    world.run()

    expect(page.locator("#since .added")).to_have_text(["# Why"])
    decide(page, "Undo revision", "", "queued")
    assert world.steps()[-1] == "undo"


def test_forty_files_are_read_and_signed_for_on_a_phone(world, url, page):
    key = world.root / ".git" / "key"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.policy(f"[approvals]\nkeys = {toml([key.with_suffix('.pub').read_text()])}")
    world.draft(build=f"{FIX}; for n in $(seq 10 48); do seq 60 > 'src/m '$n.py; done")
    page.set_viewport_size(PHONE)
    page.goto(f"{url}cycles/fix")

    assert page.evaluate("document.documentElement.scrollHeight") < 12_000
    last = page.locator(".file", has_text="src/m 48.py").locator(".line").first
    expect(last).to_be_hidden()
    page.locator(".files summary b").click()
    page.get_by_role("link", name="src/m 48.py").click()
    expect(last).to_be_in_viewport()
    button(page, "Collapse").click()
    assert page.locator(".file[open]").count() == 0

    button(page, "Approve").click()
    expect(page.locator("#refusal")).to_contain_text("asks for a signature")
    page.locator("#signing summary").click()
    command = page.locator("#signing pre").inner_text().replace("KEY", str(key))
    page.get_by_label("Signature").fill(subprocess.check_output(command, shell=True, text=True))
    button(page, "Approve").click()
    expect(page.locator("h1 .state")).to_have_text("landed")
    assert sum(world("audit", "--json").json["signers"].values()) == 1


def scroll_into_a_long_draft(world, url, page):
    world.commit({"src/a.py": "VALUE = 1\n\nNEAR = 1\n"})
    world.draft(build="sed -i '1s/1/2/' src/a.py; seq 200 > src/long")
    page.goto(f"{url}cycles/fix")
    page.evaluate("scrollTo(0, 1500)")
    expect(page.locator("#verdict")).not_to_be_in_viewport()


def test_a_changed_draft_is_announced_in_view_and_a_second_click_lands_nothing(world, url, page):
    scroll_into_a_long_draft(world, url, page)
    shown = button(page, "Approve").get_attribute("value")
    moved = world.commit({"src/a.py": "VALUE = 1\n\nNEAR = 2\n"})

    button(page, "Approve").click()
    expect(page.locator("#changed")).to_contain_text("Your approval didn't hold")
    expect(page.locator("#changed")).to_be_in_viewport()
    assert world.status()["draft"]["digest"] != shown
    if button(page, "Approve").count():  # A slow landing has taken the button away meanwhile.
        assert button(page, "Approve").get_attribute("value") == shown
        button(page, "Approve").click()
        expect(page.locator("#refusal")).to_be_in_viewport()
    assert world.head == moved

    page.get_by_role("link", name="Look again").click()
    expect(page.locator("#verdict")).to_be_in_viewport()
    expect(page.locator("#since")).to_contain_text("Changed since")
    page.evaluate("scrollTo(0, 1500)")
    button(page, "Approve").click()
    expect(page.locator("#news")).to_contain_text("has landed")
    expect(page.locator("#news")).to_be_in_viewport()
    assert world.read("src/a.py") == "VALUE = 2\n\nNEAR = 2\n"


def test_an_approval_that_fails_is_announced_in_view(world, url, page):
    scroll_into_a_long_draft(world, url, page)
    world.commit({"tests/gate.sh": "echo too long; ! test -e src/long\n"})

    button(page, "Approve").click()

    expect(page.locator("#news")).to_contain_text("Your approval didn't hold")
    expect(page.locator("#news")).to_be_in_viewport()
    expect(page.locator("#verdict")).not_to_contain_text("being landed")
    expect(page.locator("#verdict")).to_contain_text("The gate tests failed")
    expect(page.locator("#failure")).to_contain_text("too long")
    page.goto(url)
    expect(page.locator("main")).to_contain_text("Your approval didn't hold")
