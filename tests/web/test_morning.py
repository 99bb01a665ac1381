"""The inbox on a phone and by keyboard, scrolled into a long diff."""

import pytest
from playwright.sync_api import expect

from tests.web.conftest import PHONE, button
from tests.world import FIX

pytestmark = pytest.mark.slow

NOTE = "Name it better."


def scroll_into_the_diff(page):
    page.evaluate("scrollTo(0, 2000)")
    expect(page.locator("#verdict")).not_to_be_in_viewport()
    return page.evaluate("scrollY")


def test_a_note_is_typed_in_place_and_outlasts_every_button_that_doesnt_send_it(world, url, page):
    again = "test -s $CYCLEGATE_FEEDBACK && echo again >> src/b"
    world.draft(build=f"{FIX}; seq 250 > src/long; {again}; true")
    page.set_viewport_size(PHONE)
    page.goto(f"{url}cycles/fix")
    note, place = page.get_by_label("Your note"), scroll_into_the_diff(page)
    note.click()
    page.keyboard.type(NOTE)
    assert page.evaluate("scrollY") == place
    expect(button(page, "Approve")).to_be_in_viewport(ratio=1)

    world("revise", "fix", "--note", "Again.")
    world.run()
    page.get_by_role("link", name="Look again").click()
    expect(page.locator("#since")).to_contain_text("again")
    expect(note).to_have_value(NOTE)

    button(page, "Undo revision").click()
    expect(page.locator("h1 .state")).to_have_text("queued")
    world.run()
    expect(button(page, "Approve")).to_be_visible()
    expect(note).to_have_value(NOTE)

    scroll_into_the_diff(page)
    button(page, "Approve").click()
    expect(page.locator("#news")).to_contain_text("has landed")
    expect(page.locator("#unsent")).to_contain_text(NOTE)
    expect(page.locator("#unsent")).to_be_in_viewport()
    button(page, "Discard").click()
    expect(page.locator("#unsent")).to_be_hidden()


def test_the_keyboard_reaches_each_decision_without_losing_the_place(world, url, page):
    world.draft(build=f"{FIX}; for n in $(seq 10); do seq 30 > src/m$n; done")
    page.goto(f"{url}cycles/fix")
    page.keyboard.press("Tab")
    while not page.locator("footer :focus").count():  # The footer never covers the focus.
        focus, footer = (page.locator(each).bounding_box() for each in (":focus", "footer"))
        assert focus["y"] + focus["height"] <= footer["y"]
        page.keyboard.press("Tab")
    page.goto(f"{url}cycles/fix")
    place = scroll_into_the_diff(page)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type(NOTE)
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("scrollY") == place
    page.keyboard.press("Enter")
    expect(page.locator("h1 .state")).to_have_text("rejected")
    assert world.events()[-1]["note"] == NOTE
    expect(page.get_by_label("Your note")).to_have_value("")

    button(page, "Retry").press("Enter")
    expect(page.locator("h1 .state")).to_have_text("queued")
    expect(button(page, "Undo revision")).to_have_count(0)
    world.run()
    page.goto(f"{url}cycles/fix")
    place = scroll_into_the_diff(page)
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(button(page, "Approve")).to_be_focused()
    assert page.evaluate("scrollY") == place
    page.keyboard.press("Enter")
    expect(page.locator("h1 .state")).to_have_text("landed")


def test_lists_long_output_and_rounds_can_be_read_on_a_phone(world, url, page):
    world.policy('[controls]\nunwitnessed = "show"')
    name = "src/the_round_tried_a_module_with_quite_a_long_name_$CYCLEGATE_ROUND.py"
    cycles = {
        "plain": {},
        "spare": {"build": "touch src/b; seq 3 > src/spare.py", "accept": "test -f src/b"},
        "unwanted": {"build": "touch src/c", "accept": "test -f src/c"},
        "loud": {"build": "touch src/d", "accept": "seq 121; false", "attempts": 1},
        "rounds": {"build": f"touch {name}", "accept": "false", "rounds": 4, "patience": 4},
    }
    world("register", *(world.describe(name, **keys) for name, keys in cycles.items()))
    world("run", code=1)
    world("reject", "unwanted", "--reason", "Nobody asked for it.")
    page.set_viewport_size(PHONE)

    page.goto(url)
    expect(page.locator("#ready li", has_text="plain")).to_contain_text("1 file +1 −1")  # noqa: RUF001
    expect(page.locator(".flagged")).to_have_count(1)
    expect(page.locator(".flagged .flag")).to_have_text(["untested lines"])
    expect(page.locator("#rejected")).to_contain_text("Nobody asked for it.")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.goto(f"{url}cycles/loud")
    box, text = (
        page.locator(each).bounding_box() for each in ("#failure pre", "#failure pre span")
    )
    assert text["y"] < box["y"] and text["y"] + text["height"] <= box["y"] + box["height"]

    page.goto(f"{url}cycles/rounds")
    heights = [row.bounding_box()["height"] for row in page.locator(".rounds tr").all()]
    assert len(heights) == 5 and max(heights) < 100
    assert page.locator(".rounds").evaluate("card => card.scrollWidth <= card.clientWidth")


def test_a_cycle_that_is_withdrawn_from_the_queue_is_not_being_landed(world, url, page):
    world.draft()
    world.commit({"tests/gate.sh": "sleep 8\n"})
    page.goto(f"{url}cycles/fix")
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("being landed")

    world("withdraw", "fix")

    expect(page.locator("h1 .state")).to_have_text("withdrawn")
    assert "being landed" not in page.locator("#verdict").inner_text()
    assert page.locator("#news").inner_text() == "fix is withdrawn."
