from tests.world import FIXED

WORK = {"src/a.py": "VALUE = 2\n", "src/new.py": "\n"}


def test_the_checkouts_work_lands_over_itself(world):
    world.write({"tests/new.sh": FIXED, "tests/other.sh": "false"})
    world.register("other", build=None, acceptance={"files": ["tests/other.sh"]})
    record = {"path": "src/new.py", "append": "# recorded\n"}
    world.register(build=None, acceptance={"files": ["tests/new.sh"]}, records=[record])
    assert world.run()["state"] == "baselined"
    world.write(WORK)
    world.git("add", "src/new.py")
    before = world.owners_things()
    world("submit", "fix")
    assert world.run()["attempts"] == 1
    assert world.owners_things() == before
    assert world.changed(world.approve()["landed"]["commit"]) == {*WORK, "tests/new.sh"}
    assert world.uncommitted() == "?? tests/other.sh"


def test_refused_work_waits_for_the_next_submission(world):
    world.register(build=None)
    assert world("submit", "fix", "--json", code=1).json["error"]["code"] == "no-change"
    world.write(WORK | {"docs/x.md": "mine\n"})
    world("submit", "fix")
    status = world.run()
    assert (status["state"], status["reason"]["paths"]) == ("baselined", ["docs/x.md"])
    world("submit", "fix", "--only-allowed")
    assert world.run()["attempts"] == 2
    world("submit", "fix", code=1)
    world.approve()
    assert world.uncommitted() == " M docs/x.md"


def test_an_edit_of_the_frozen_test_is_refused_by_name(world):
    world.write({"tests/new.sh": FIXED})
    world.register(build=None, allow=["**"], acceptance={"files": ["tests/new.sh"]})
    world.write(WORK | {"tests/new.sh": "true"})
    world("submit", "fix")
    reason = world.run()["reason"]
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["tests/new.sh"])


def test_a_branch_or_a_patch_is_carried_onto_the_tip(world):
    world.git("checkout", "-qb", "topic")
    for name, content in WORK.items():
        world.commit({name: content})
    world.git("checkout", "-q", "main")
    world.commit({"docs/y.md": ""})
    patch = world.git("diff", "main...topic").encode() + b"\n"
    for name, flags in (("fix", ["--commit", "topic"]), ("patched", ["--patch", "-"])):
        world.register(name, build=None)
        world("submit", name, *flags, stdin=patch)
        changed = world.changed(world.run(name)["draft"]["commit"])
        assert changed == set(WORK)


def test_a_patch_cut_off_in_its_last_line_is_refused(world):
    world.register(build=None)
    patch = b"--- /dev/null\n+++ b/src/limit.py\n@@ -0,0 +1 @@\n+LIMIT = 1000\n"
    assert "doesn't apply" in world("submit", "fix", "--patch", "-", stdin=patch[:-3], code=2).err
    world("submit", "fix", "--patch", "-", stdin=patch)


def test_what_cannot_be_work_is_refused_and_logs_nothing(world):
    world.register(build=None)
    world.register("built")
    world("submit", "built", code=1)
    world("submit", "fix", "--commit", "absent", code=2)
    world("submit", "fix", "--patch", "docs/x.md", code=2)
    with (world.root / "src/huge").open("wb") as file:
        file.truncate(2**32)
    assert "src/huge" in world("submit", "fix", code=1).err
    world.git("init", "-q", "src/nested")
    assert "src/nested" in world("submit", "fix", code=1).err
    assert len(world.events()) == 2


def test_a_patch_is_taken_whole_or_refused(world):
    world.register(build=None)
    rename = b"diff --git a/src/a.py b/src/b.py\nrename from src/a.py\nrename to src/b.py\n"
    new = b"diff --git a/src/c b/src/c\nnew file mode 100644\n--- /dev/null\n+++ b/src/c\n"
    world("submit", "fix", "--patch", "-", stdin=new + b"@@ -0,0 +1 @@\n+1\n+2\n", code=2)
    marked = b"\xef\xbb\xbf" + rename + new + b"@@ -0,0 +1 @@\n+1\n"
    world("submit", "fix", "--patch", "-", stdin=marked)
    tree = world.events()[-1]["work"]["tree"]
    assert world.git("ls-tree", "--name-only", f"{tree}:src").split() == ["b.py", "c"]


def test_submit_names_what_it_took(world):
    world.register(build=None)
    world.write({f"src/{number}.py": "" for number in range(30)} | {"top.env": "SECRET=1\n"})
    assert "31 files: top.env, " in world("submit", "fix").out
    assert "top.env" in world("submit", "fix", "--json").json["submitted"]
