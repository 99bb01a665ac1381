"""Registering several cycles at once, and correcting one that is registered."""

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.review.documents import summary


def test_a_replacement_voids_the_approval_and_can_be_undone(world):
    first = world.draft()
    world.approve("fix", "--no-wait")
    wrong = world.describe(allow=["docs/**"], attempts=1)
    assert world("register", wrong, "--json", code=1).json["error"]["code"] == "wrong-state"
    replaced = world("register", "--replace", wrong, "--json").json
    assert (replaced["state"], replaced["attempts"]) == ("registered", 0)
    assert world.run(code=1)["reason"]["code"] == "out-of-bounds"
    texts = [each["registration"]["text"] for each in world.events() if "registration" in each]
    assert ["docs/**" in text for text in texts] == [False, True]

    world("revise", "fix", "--message", "For another definition", code=1)
    world("revise", "fix", "--undo")
    assert world.run()["draft"]["digest"] == first["digest"]
    world.describe()
    world.approve()
    world("register", "--replace", wrong, code=1)
    world("audit")


def test_several_files_are_registered_together_or_not_at_all(world):
    one, two = world.describe("one", after=["two"]), world.describe("two", after=["one"])
    world("register", one, two, code=2)
    world.describe("two")
    world("register", one, two, two, code=2)
    assert world("status", "--json").json["cycles"] == []
    cycles = world("register", one, two, "--json").json["cycles"]
    assert [each["id"] for each in cycles] == ["one", "two"]


def test_a_cycle_in_one_line_can_have_the_work_write_its_criterion(world):
    flags = ("--title", "T", "--allow", "src/**", "--accept", "sh tests/test_a.sh")
    assert world("register", "fix", *flags, "--written", "tests/test_a.sh").err == ""
    assert world("review", "fix", "--json").json["criterion"]["written"] == ["tests/test_a.sh"]


def test_the_status_says_when_an_attempt_is_building(world):
    world.register()
    log = Project.find(world.root).log
    tree = world.git("rev-parse", "HEAD^{tree}")
    log.append("fix", ev.Baseline(base=world.head, start=tree, sandbox="none"))
    assert summary(log.append("fix", ev.Attempt(number=1))["fix"]) == "fix is building attempt 1."
    assert "was interrupted" in world("status", "fix").out
