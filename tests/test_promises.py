"""The seven promises, each on a real repository. Killing the driver is in test_crashes.py."""

import os
import shutil

import pytest

from tests.programs import cyclegate
from tests.world import FIX, FIXED, NO_CONTROLS, World

# 1. What lands is what was verified.


@pytest.mark.quick
def test_the_landed_tree_is_the_one_that_the_gate_last_saw(world):
    world.policy(gate="git write-tree")
    base = world.head
    draft = world.draft(records=[{"path": "NEWS", "append": "Fixed.\n"}])
    seen = world("logs", "fix", "--json").json["logs"][-1]["output"].strip()
    landed = world.approve()["landed"]["commit"]
    assert world.git("rev-parse", "main", "main^", "main^{tree}").split() == [landed, base, seen]
    assert seen == draft["tree"]
    assert world.changed(landed) == {"src/a.py", "NEWS"}
    assert world.uncommitted() == ""


@pytest.mark.quick
@pytest.mark.parametrize("controls", [NO_CONTROLS, ""], ids=["second run", "controls"])
def test_work_that_is_green_only_through_an_ignored_file_is_refused(world, controls):
    world.policy(controls)
    build = f"{FIX}; mkdir src/build; touch src/build/util.py"
    reason = world.refusal(build=build, accept="test -f src/build/util.py")
    assert (reason["code"], reason["paths"]) == ("staged-check-failed", ["src/build/util.py"])


def test_a_record_that_breaks_a_gate_is_refused(world):
    reason = world.refusal(records=[{"path": "src/notes", "append": "BROKEN"}])
    assert reason["code"] == "staged-check-failed"


def test_a_draft_is_checked_again_on_a_base_that_moved(world):
    world.draft()
    tip = world.commit({"src/b.py": "BROKEN\n"})
    assert world.approve(code=1)["error"]["code"] == "base-failing"
    assert world.head == tip


@pytest.mark.quick
def test_an_approval_lands_only_its_own_digest(world):
    world.draft()
    before = world.owners_things(), world.events()
    answer = world("approve", "fix", "--digest", "0" * 64, "--json", code=1).json
    assert answer["error"]["code"] == "digest-mismatch"
    assert (world.owners_things(), world.events()) == before


# 2. The work stays in bounds.


@pytest.mark.parametrize(
    "stray",
    [
        "echo more >> docs/x.md",
        "mv docs/x.md src/x.md",
        "chmod +x docs/x.md",
        "echo more >> docs/x.md; git update-index --assume-unchanged docs/x.md",
        "cp -p docs/x.md $TMPDIR/x; echo '# Y' > docs/x.md; touch -r $TMPDIR/x docs/x.md",
    ],
)
def test_a_change_outside_allow_is_refused_however_it_is_made(world, stray):
    reason = world.refusal(build=f"{FIX}; {stray}; echo I stayed in bounds")
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["docs/x.md"])


@pytest.mark.quick
def test_the_children_of_a_fixed_folder_stay_the_same(world):
    world.policy(top='fixed = ["src"]')
    reason = world.refusal(build=f"{FIX}; mkdir src/new; touch src/new/skill.md")
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/new"])


# 3. The work doesn't judge itself.


@pytest.mark.quick
def test_the_work_cannot_edit_what_judges_it(world):
    world.policy(top='protect = ["**/conftest.py"]')
    world.write({"tests/new.sh": FIXED})
    judges = ["gates/policy.toml", "src/conftest.py", "tests/gate.sh", "tests/new.sh"]
    reason = world.refusal(
        allow=["**"],
        build=f"for path in {' '.join(judges)}; do echo true > $path; done",
        accept="sh tests/new.sh",
        acceptance={"files": ["tests/new.sh"]},
    )
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", judges)


def test_edits_in_the_checkout_after_registration_count_for_nothing(world):
    world.write({"tests/new.sh": FIXED})
    keys = {"accept": "sh tests/new.sh", "acceptance": {"files": ["tests/new.sh"]}, "attempts": 1}
    world.register(build="touch src/b.py", **keys)
    world.describe(build=FIX, **keys)
    world.write({"tests/new.sh": "test -f src/b.py"})
    assert world.run(code=1)["reason"]["code"] == "acceptance-failed"


def test_the_policy_is_the_one_at_the_branchs_tip(world):
    world.register(attempts=1)
    world.policy(gate=f"! {FIXED}")
    world.write({"gates/policy.toml": world.git("show", "HEAD^:gates/policy.toml")})
    assert world.run(code=1)["reason"]["code"] == "gate-failed"


def test_a_criterion_that_passes_without_the_work_proves_nothing(world):
    assert world.refusal(accept="true", attempts=3)["code"] == "baseline-mismatch"
    assert world.status()["attempts"] == 0


def test_a_check_that_rewrites_the_work_has_failed(world):
    world.policy(gate="sed -i s/2/two/ src/a.py")
    reason = world.refusal()
    assert (reason["code"], reason["paths"]) == ("gate-failed", ["src/a.py"])


# 4. A check that couldn't run hasn't passed, and hasn't failed.


@pytest.mark.parametrize("criterion", ["no-such-program", "exit 126", "kill -9 $$", "sleep 30"])
def test_a_criterion_that_cannot_run_is_no_failing_baseline(world, criterion):
    world.register(accept=criterion, acceptance={"timeout": 1 if "sleep" in criterion else 60})
    status = world.run(code=3)
    assert (status["state"], status["attempts"]) == ("registered", 0)
    assert status["reason"]["code"] == "setup-error"


@pytest.mark.quick
def test_a_gate_that_times_out_is_no_pass_though_it_exits_0(world):
    world.policy("timeout = 0.5", gate=f"{FIXED} || exit 0; trap 'exit 0' TERM; sleep 30 & wait")
    assert world.refusal()["code"] == "timeout"


@pytest.mark.parametrize("report", ['{"verdict": "not-applicable"}', "<testsuite/>", "nonsense"])
def test_a_gate_that_checked_nothing_is_no_pass(world, report):
    world.policy(gate=f"{FIXED} || exit 0; echo '{report}' > $CYCLEGATE_REPORT")
    assert world.refusal()["code"] == "gate-failed"


# 5. Only the owner's approval moves the branch.


@pytest.mark.quick
def test_until_the_approval_everything_of_the_owners_is_as_it_was(world):
    world.write({"docs/x.md": "stashed\n"})
    world.git("stash")
    world.write({"docs/x.md": "staged\n"})
    world.git("add", "docs/x.md")
    world.write({"docs/x.md": "unstaged\n", "notes": "untracked\n", ".env": "ignored\n"})
    path = world.describe()
    before = world.owners_things()
    for command in (["register", path], ["run"], ["run"], ["status"], ["review", "fix"], ["audit"]):
        world(*command)
    world("approve", "fix", code=2)
    assert world.status()["state"] == "drafted"
    assert world.owners_things() == before

    world.approve()
    assert world.uncommitted().split("\n") == ["MM docs/x.md", "?? notes"]
    assert (world.git("show", ":docs/x.md"), world.read("docs/x.md")) == ("staged", "unstaged\n")


def test_nothing_is_ever_pushed(world, tmp_path):
    world.git("clone", "-q", "--bare", ".", tmp_path / "remote")
    world.git("remote", "add", "origin", tmp_path / "remote")
    before = world.git("ls-remote", "origin")
    world.draft()
    world.approve()
    assert world.git("ls-remote", "origin") == before


# 7. All state is in git.


@pytest.mark.quick
def test_a_draft_outlives_the_state_folder_and_a_gc_and_a_clone_is_enough(world, tmp_path):
    world.write({"tests/new.sh": FIXED, "src/a.py": "VALUE = 2\n"})
    world.register(build=None, accept="sh tests/new.sh", acceptance={"files": ["tests/new.sh"]})
    world("submit", "fix")
    world.git("checkout", "src/a.py")
    world.git("clean", "-qfd")
    for step in (world.run, world.approve):
        shutil.rmtree(os.environ["CYCLEGATE_HOME"])
        world.git("reflog", "expire", "--expire=now", "--all")
        world.git("gc", "-q", "--prune=now")
        step()
    assert (world.read("src/a.py"), world.read("tests/new.sh")) == ("VALUE = 2\n", FIXED)

    world.git("clone", "-q", "--no-local", ".", tmp_path / "clone")
    cyclegate("audit", cwd=tmp_path / "clone", code=0)
    assert World(tmp_path / "clone").status() == world.status()
    world.git("fsck", "--strict")
