"""Waiting drafts, landing on a branch that has moved, and the queue."""

import os
import random

import pytest

from cyclegate.engine.project import Project
from tests.test_crashes import copy, run_until

LINES = "".join(f"line {number}\n" for number in range(30))

# Fails if the tree has src/X and another file says "no X". Each run notes its tree and its verdict.
GATE = """\
tree=$(GIT_INDEX_FILE=$(mktemp -u) sh -c 'git add -A && git write-tree')
{before}
verdict=pass
for file in src/*; do grep -rqx "no ${{file#src/}}" src && verdict=fail; done
echo "$verdict $tree" >> {runs}
test $verdict = pass
"""


class Gate:
    """A gate that keeps its own record, outside the repository and the log."""

    def __init__(self, world, folder, before=""):
        self.world, self.file = world, folder / "runs"
        self.file.touch()
        world.commit({"tests/gate.sh": GATE.format(runs=self.file, before=before)})
        world.policy('[workspace]\nsandbox = "none"')

    def take(self):
        """Return the runs since the last call."""
        runs = self.file.read_text().splitlines()
        self.file.write_text("")
        return runs

    def passes(self, *commits):
        return [f"pass {self.world.git('rev-parse', f'{each}^{{tree}}')}" for each in commits]


@pytest.fixture
def gate(world, tmp_path):
    return Gate(world, tmp_path)


def adding(name, text=""):
    return {
        "build": f"echo '{text}' > src/{name}",
        "accept": f"test -e src/{name}",
        "attempts": 1,
        "records": [{"path": "CHANGES", "append": f"{name}\n"}],
    }


def queue_up(world, **texts):
    """Draft the cycles in alphabetical order, and approve them in the order given."""
    for name in sorted(texts):
        world.register(name, **adding(name, texts[name]))
    digests = {
        each["id"]: each["draft"]["digest"] for each in world("run", "--json").json["cycles"]
    }
    for name in texts:
        world("approve", name, "--digest", digests[name], "--no-wait")


def states(world):
    return {each["id"]: each["state"] for each in world("status", "--json").json["cycles"]}


def test_a_waiting_draft_is_only_merged_until_its_digest_would_change(world, gate):
    world.commit({"src/t": LINES})
    world.draft("apart", **adding("apart"))
    world.draft("edit", build="sed -i 's/line 15/new/' src/t", accept="grep -q new src/t")
    log, _ = world.events(), gate.take()
    for files in ({"docs/x.md": "y\n"}, {"src/t": f"above\n{LINES}", "CHANGES": "mine\n"}):
        world.commit(files)
        assert (world("run").out, world.events(), gate.take()) == ("", log, [])
    review = world("review", "apart", "--json").json
    assert (review["checked_on"], review["behind"]) == (world.git("rev-parse", "main~2"), True)

    tip = world.commit({"src/t": LINES.replace("line 13", "the owner's")})
    world("run")
    assert [world.status(name)["draft"]["base"] == tip for name in ("edit", "apart")] == [1, 0]
    assert world.run("apart")["draft"]["base"] == tip


def test_a_waiting_draft_is_replayed_if_a_record_would_print_something_else(world):
    old = world.draft(records=[{"path": "COPY", "run": "cat docs/x.md"}])
    world.commit({"docs/x.md": "y\n"})
    world("run")
    assert world.status()["draft"]["digest"] != old["digest"]


def test_landing_on_a_moved_base_runs_the_checks_once_on_the_tree_that_lands(world, gate):
    old = world.draft(**adding("b"))
    tip, _ = world.commit({"CHANGES": "mine\n"}), gate.take()
    world.approve()
    assert (gate.take(), world.read("CHANGES")) == (gate.passes("main"), "mine\nb\n")
    verify = [event for event in world.events() if event["step"] == "verify"][-1]
    assert verify["baseline"]["verdict"] == "fail"
    record = world.record()
    assert (record["base"], record["results_from"]) == (tip, old["base"])
    world("audit")


MOVES = {
    "out-of-bounds": lambda world: world.policy(top='protect = ["src/b"]'),
    "baseline-mismatch": lambda world: world.commit({"src/c": ""}),
    "gate-failed": lambda world: world.policy(gate="test ! -e src/b"),
}


@pytest.mark.parametrize("code", MOVES)
def test_the_tips_policy_and_baseline_decide_a_landing(world, code):
    world.draft(**adding("b") | {"accept": "test -e src/b -o -e src/c"})
    MOVES[code](world)
    tip = world.head
    assert (world.approve(code=1)["error"]["code"], world.head) == (code, tip)


def test_the_queue_is_verified_side_by_side_and_lands_in_order_of_approval(world, tmp_path):
    # Once the branch has moved, a run goes on only when all three have begun.
    meet = f"""if [ -e moved ]; then
        touch {tmp_path}/began-$CYCLEGATE_CYCLE
        timeout 60 sh -c 'until [ $(ls {tmp_path} | grep -c began) = 3 ]; do sleep 0.1; done' ||
            exit 1
    fi"""
    gate = Gate(world, tmp_path, meet)
    queue_up(world, c="", a="", b="")
    assert world("status", "--json").json["queue"] == ["c", "a", "b"]
    world.commit({"moved": ""})
    gate.take()
    world("run", "--jobs", "3")
    assert world.read("CHANGES") == "c\na\nb\n"
    assert sorted(gate.take()) == sorted(gate.passes("main", "main~", "main~2"))
    assert world.uncommitted() == ""
    assert world("audit", "--json").json["notes"] == []


def test_one_that_fails_drops_out_and_those_behind_are_verified_without_it(world, gate):
    # c fails only on top of b, which never lands.
    queue_up(world, a="no b", b="no c", c="")
    world.commit({"moved": ""})
    world("run", "--jobs", "3", code=1)
    assert states(world) == {"a": "landed", "b": "failed", "c": "landed"}
    assert world.status("b")["reason"]["code"] == "gate-failed"
    assert not {"refuse", "fail", "wait"} & set(world.steps("c"))
    assert set(gate.passes("main", "main~")) <= set(gate.take())


def test_a_failing_base_holds_the_whole_queue_and_it_keeps_its_order(world, gate):
    queue_up(world, b="", a="")
    world.commit({"src/broken": "no broken\n"})
    world("run", "--jobs", "2")
    assert {world.status(name)["reason"]["code"] for name in "ab"} == {"base-failing"}
    world.commit({"src/broken": ""})
    world("run", "--jobs", "2")
    assert world.read("CHANGES") == "b\na\n"


@pytest.mark.slow
def test_a_commit_during_the_checks_voids_them(world, tmp_path):
    commit = f"env -i HOME=$(cat {tmp_path}/home) git -C {world.root} commit -qm Late --allow-empty"
    once = f"if [ -e moved ] && mkdir {tmp_path}/once; then {commit}; fi"
    (tmp_path / "home").write_text(os.environ["HOME"])
    Gate(world, tmp_path, once)
    queue_up(world, a="", b="")
    world.commit({"moved": ""})
    world("run", "--jobs", "2")
    assert world.git("log", "-3", "--format=%s").split("\n") == ["Do b", "Do a", "Late"]
    assert [world.steps(name).count("rebase") for name in "ab"] == [1, 1]


def test_approve_waits_its_turn(world):
    world.register("a", **adding("a"))
    queue_up(world, b="")
    world.approve("a")
    assert world.read("CHANGES") == "b\na\n"


@pytest.mark.slow
def test_a_new_branch_starts_at_the_tip_and_is_never_stacked(world, gate):
    kept = world.head
    world.commit({"dropped": "x"})
    for name in "ab":
        world.draft(name, **adding(name))
    world.git("reset", "-q", "--hard", kept)
    for name in "ab":
        world.approve(name, "--no-wait", "--to-branch", f"pr/{name}")
    gate.take()
    world("run", "--jobs", "2")
    assert world.git("rev-parse", "pr/a^", "pr/b^", "main").split() == [kept] * 3
    assert gate.take() == gate.passes("pr/a", "pr/b")
    world("audit")


def landed(world):
    """The cycles on the branch, oldest first, each with its commit."""
    shape = "--format=%(trailers:key=Cyclegate-Cycle,valueonly,separator=) %H"
    lines = world.git("log", "--reverse", shape, "main").split("\n")
    return [line.split() for line in lines if not line.startswith(" ")]


def test_a_kill_at_any_point_of_the_queue_loses_nothing_and_lands_nothing_twice(
    world, gate, tmp_path
):
    queue_up(world, a="no b", b="", c="")
    world.commit({"moved": ""})
    gate.take()
    command = ["run", "--jobs", "3"]
    # These die while the others' checks run, and while a checkout is half written.
    points = ("before job #4", "before os.rename #3")
    worlds = [copy(world, tmp_path / str(number)) for number in range(len(points))]
    for each, point in zip(worlds, points, strict=True):
        assert run_until(each, command, point)
    # This one dies after every single move of a ref.
    kills = 0
    log = Project.find(world.root).log
    while log.read()["c"].state != "landed":
        kills += len(run_until(world, command, "before update-ref #2", codes=(0, 1)))
    assert kills > 20

    runs = set()
    for each in (*worlds, world):
        each(*command, code=None)
        assert states(each) == {"a": "landed", "b": "failed", "c": "landed"}
        names, commits = zip(*landed(each), strict=True)
        assert (names, each.read("CHANGES")) == (("a", "c"), "a\nc\n")
        runs.update(gate.take())
        assert {f"pass {each.git('rev-parse', f'{c}^{{tree}}')}" for c in commits} <= runs
        assert each.uncommitted("-uno") == ""
        each("audit")


def test_whatever_the_owner_does_each_landed_commit_passed_on_its_own_tree(world, gate):
    dice, names = random.Random(1), "abcdef"
    forbids = {name: dice.choice([*names.replace(name, ""), *"xxx"]) for name in names}
    for name in names:
        world.register(name, **adding(name, f"no {forbids[name]}"))
    world("run", "--jobs", "2")
    approved, rejected = [], []
    for name in dice.sample(names, len(names)):
        if dice.random() < 0.15:
            rejected.append(name)
            world("reject", name, "--reason", "No")
        else:
            approved.append(name)
            world.approve(name, *dice.choice([[], *[["--no-wait"]] * 4]), code=None)
        if dice.random() < 0.5:  # This may forbid a draft, or break the branch itself.
            world.commit({"src/mine": f"no {dice.choice([*names, 'mine', 'x'])}\n"})
        if dice.random() < 0.3:
            world("run", "--jobs", dice.choice("124"), code=None)
    world.commit({"src/mine": ""})
    world("run", "--jobs", "4", code=None)

    on_branch, commits = zip(*landed(world), strict=True)
    assert set(gate.passes(*commits)) <= set(gate.take())
    assert world.read("CHANGES").split() == list(on_branch)
    assert len(set(on_branch)) == len(on_branch) and set(on_branch) <= set(approved)
    never_held = [name for name in on_branch if "wait" not in world.steps(name)]
    assert never_held == [name for name in approved if name in never_held]
    for name in set(approved) - set(on_branch):
        assert world.status(name)["state"] == "failed"
        base = [event["base"] for event in world.events(name) if "base" in event][-1]
        world.git("merge-base", "--is-ancestor", base, "main")
        is_forbidden = world.git("grep", f"^no {name}$", base, "--", "src", check=False)
        assert is_forbidden or world.git("ls-tree", base, f"src/{forbids[name]}")
    assert all(world.status(name)["state"] == "rejected" for name in rejected)
    world("audit")
