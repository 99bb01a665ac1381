import pytest

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from tests.programs import cyclegate
from tests.world import FIX, FIXED, World


def test_a_cycle_in_one_line_freezes_its_uncommitted_test_and_writes_no_file(world):
    world.write({"tests/new.sh": FIXED})
    before = world.owners_things()
    flags = ["--title", 'Say "hi" \\ \u00e9', "--allow", "./src/", "--accept", "sh tests/new.sh"]
    world("register", "fix", *flags, "--build", FIX)
    assert world.owners_things() == before
    world.run()
    assert "tests/new.sh" in world.changed(world.approve()["landed"]["commit"])
    assert world.git("log", "-1", "--format=%s") == flags[1]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"alow": ["src"]}, "'allow'"),
        ({"acceptance": {"files": ["tests/absent.py"]}}, "acceptance.files"),
        ({"acceptance": {"written": ["tests/gate.sh"]}}, "acceptance.written"),
        ({"records": [{"path": "gates/policy.toml", "append": "x"}]}, "records[0].path"),
        ({"after": ["fix"]}, "after"),
        ({"after": ["unheard-of"]}, "after"),
        ({"build": "python3 fix.py; curl example.com"}, "build.run"),
    ],
)
def test_a_bad_cycle_is_named_and_changes_nothing(world, keys, named):
    world.policy('[limits]\nprograms = ["python3"]')
    path = world.describe(**{"build": "python3 fix.py", **keys})
    refs = world.git("for-each-ref")
    message = world("register", path, "--json", code=2).json["error"]["message"]
    assert path in message and named in message
    assert world.git("for-each-ref") == refs


@pytest.mark.parametrize(
    "args",
    [
        ["register", "absent.toml"],
        ["register", "../x", "--title", "T", "--allow", "a", "--accept", "b"],
        ["register", "x", "--title", "T"],
        ["status", "unknown"],
        ["run", "unknown"],
        ["run", "--jobs", "0"],
        ["withdraw", "unknown"],
        ["-C", "absent", "status"],
        ["no-such-command"],
    ],
)
def test_bad_usage_exits_2_with_one_json_document(world, args):
    assert set(world(*args, "--json", code=2).json["error"]) == {"code", "message"}


def test_an_id_is_frozen_once(world):
    world.register()
    world("register", world.describe(accept="true"), code=1)
    assert world.steps() == ["register"]


def test_the_target_is_the_branch_at_registration(world):
    main = world.head
    world.git("checkout", "-q", "--detach")
    path = world.describe()
    world("register", path, code=2)
    world("register", path, "--branch", "main")
    world.git("checkout", "-qb", "elsewhere")
    world.run()
    before = world.owners_things()
    assert world.approve()["landed"]["commit"] == world.git("rev-parse", "main") != main
    assert world.owners_things() | {"refs": []} == before | {"refs": []}


def test_without_a_repository_a_commit_or_a_committed_policy_it_says_so(world, tmp_path):
    path = world.root / world.describe()
    empty = World(tmp_path / "empty")
    empty.root.mkdir()
    assert "git repository" in cyclegate("status", cwd=empty.root, code=2).err
    empty.git("init", "-q")
    assert "no commit" in empty("register", path, code=2).err
    empty.commit({"README": ""})
    assert "cyclegate init" in empty("register", path, code=2).err
    empty.write({"gates/policy.toml": world.read("gates/policy.toml")})
    assert "isn't committed" in empty("register", path, code=2).err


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
    log.append("fix", ev.Attempt(number=1))
    with Project.find(world.root).driving("fix"):
        assert world.status()["summary"] == "fix is being built (attempt 1)."
    assert "was interrupted" in world("status", "fix").out
