"""Deciding at a terminal: the inbox, and the question that `approve` asks."""

from cyclegate.cli.terminal import _LINES, _PAGES
from cyclegate.engine.project import Project
from cyclegate.review import inbox
from tests import findings
from tests.terminal import terminal

KEYS = "[q] quit"


def answer(screen, key, note):
    """Press a key, type the note that it asks for, and wait for the next screen."""
    screen.type(key)
    screen.until("back): ")
    screen.type(f"{note}\n")
    return screen.until(KEYS)


def replace_draft(world):
    """Replace the draft that is on the screen with another one."""
    world("reject", "fix", "--reason", "again", code=0)
    world("retry", "fix", code=0)
    return world.run()["draft"]["digest"]


def changing_draft(world):
    build = "echo 'VALUE = 2' > src/a.py; test -s $CYCLEGATE_FEEDBACK && echo evil > src/b; true"
    return world.draft(build=build)["digest"]


def test_one_key_decides_each_thing_and_leaving_lands_the_approved(world):
    findings.add_gate(world)
    files = [
        world.describe(name, build=f"echo {name} > src/{name}", accept=f"test -f src/{name}")
        for name in ("one", "two", "three")
    ]
    world("register", *files)
    world("run")
    findings.block(world)
    world("propose", world.describe("idea"), code=0)
    start = world.head

    with terminal(world, "review", lines=12) as screen:
        assert "3 ready to land, 2 waiting for your answer." in screen.until(KEYS)
        screen.type("\n")
        screen.until_keys_are_read()
        screen.type("a")  # Before anything is shown.
        assert "1 of 5: one" in screen.until(KEYS)
        screen.type("\x1b[A")
        assert "1 of 5: one" in screen.until(KEYS)
        screen.type(" ")
        assert "ready to land" not in screen.until(KEYS)
        screen.type(" ")
        assert "== " in screen.until(KEYS)
        with Project.find(world.root).log.exclusive():
            screen.type("a")
            screen.until_keys_are_read()
            screen.type("a")  # While the first is still being logged.
        assert "2 of 5: two" in screen.until(KEYS)
        screen.type("r")
        assert "3 of 5" not in screen.until("What is wrong?")
        screen.type("Not this way.\n")
        assert "3 of 5: three" in screen.until(KEYS)
        assert (world.status("one")["state"], world.head) == ("approved", start)
        screen.type("a")
        assert ">>Zed<<" in screen.until(KEYS)
        screen.type("b")
        screen.until("Why is it benign?")
        screen.type("He is in the brief.\n")
        assert "[a] accept" in screen.until(KEYS)
        screen.type("a")
        screen.end()

    states = {each["id"]: each["state"] for each in world("status", "--json").json["cycles"]}
    assert states == {
        "one": "landed",
        "two": "rejected",
        "three": "landed",
        "mail": "bounded",
        "idea": "registered",
    }
    assert world.events("two")[-1]["note"] == "Not this way."


def test_the_owner_retries_withdraws_and_corrects_a_ruling(world):
    findings.add_gate(world)
    world.refusal(accept=r"printf '\033[31mnot yet\033[0m'; false")
    findings.block(world, text="Zed met Zed.")

    with terminal(world, "review") as screen:
        assert world.status()["reason"]["message"][:40] in screen.until(KEYS)
        screen.type("o")
        screen.until("Which id?")
        screen.type("fix\n")
        shown = screen.until(KEYS)
        assert "not yet" in shown and "\\x1b[31m" not in shown and "\x1b[7;32m2\x1b[m" in shown
        answer(screen, "t", "Try three.")
        screen.type("\n")
        screen.until(KEYS)
        answer(screen, "r", "A stranger.")
        screen.type("c")
        assert "A stranger." in screen.until(KEYS)
        answer(screen, "b", "No, a friend.")
        answer(screen, "w", "")
        assert world.status("mail")["state"] == "blocked"
        screen.type("w")
        screen.until("Why withdraw it?")
        screen.type("Too late.\n")
        screen.end()

    assert world.events("fix")[-1]["note"] == "Try three."
    *_, first, second, last = world.events("mail")
    assert [each["rulings"][0]["ruling"] for each in (first, second)] == ["real", "benign"]
    assert (last["step"], last["note"]) == ("withdraw", "Too late.")


def test_the_inbox_approves_only_the_draft_on_the_screen(world):
    first = changing_draft(world)
    with terminal(world, "review") as screen:
        screen.until(KEYS)
        screen.type("\n")
        assert first in screen.until(KEYS)
        second = replace_draft(world)
        screen.type("a")
        assert second in screen.until(KEYS)
        screen.type("q")
        assert "Still waiting for you: fix." in screen.end()
    assert first != second and "approve" not in world.steps()


def test_approve_asks_and_lands_only_what_it_showed(world):
    first = changing_draft(world)
    assert world("approve", "fix", "--json", stdin=b"y\n", code=2).json["error"]["code"] == "usage"
    with terminal(world, "approve", "fix") as screen:
        screen.type("y\n")
        assert first in screen.until("[y/N]")
        screen.type("\n")
        screen.end(code=1)
    with terminal(world, "approve", "fix") as screen:
        screen.until("[y/N]")
        replace_draft(world)
        screen.type("y\n")
        screen.end(code=1)
    assert "approve" not in world.steps()
    with terminal(world, "approve", "fix") as screen:
        assert "evil" in screen.until("[y/N]")
        screen.type("y\n")
        screen.end()
    assert world.read("src/b") == "evil\n"


def test_no_key_that_scrolls_also_decides():
    deciding = {each.key for each in vars(inbox).values() if isinstance(each, inbox.Choice)}
    assert "a" in deciding and deciding.isdisjoint({*_LINES, *_PAGES})
