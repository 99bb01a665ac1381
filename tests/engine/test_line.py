"""Second runs that are made on top of other drafts, and what may land by them."""

import pytest

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import WrongState
from tests.engine.test_queue import Gate, adding, landed, states
from tests.engine.test_stacks import mark_foreign, step
from tests.programs import need
from tests.shop import FIX, NEW, REPORT, TEST_ADD, Shop, flags

POLICY = '[workspace]\nsandbox = "none"\n[records]\ncommit = false\n[controls]\nunwitnessed = "off"'


@pytest.fixture
def gate(world, tmp_path):
    gate = Gate(world, tmp_path)
    world.policy(POLICY)
    return gate


def draft_all(world, **texts):
    for name, text in texts.items():
        world.register(name, **adding(name, text))
    world("run")


def review(world, name):
    return world("review", name, "--json").json


def test_drafts_approved_in_order_take_two_runs_each_and_none_while_the_owner_waits(world, gate):
    start = world.head
    draft_all(world, a="", b="", c="")
    night = gate.take()
    draft = world.status("c")["draft"]
    assert (draft["base"], world.changed(draft["commit"])) == (start, {"src/c", "CHANGES"})
    assert review(world, "c")["checked_with"] == ["a", "b"]
    for name in "abc":
        world("run")
        world.approve(name)
    assert (len(night), gate.take()) == (6, [])
    assert set(gate.passes(*(commit for _, commit in landed(world)))) <= set(night)
    world("audit")


@pytest.mark.parametrize("order", ["cba", "ac", "bc"])
def test_in_another_order_a_draft_is_checked_on_its_own_tree_before_it_lands(world, gate, order):
    draft_all(world, a="", b="", c="")
    runs = gate.take()
    for name in order:
        world.approve(name)
    later = gate.take()
    assert len(later) <= len(order)
    assert set(gate.passes(*(commit for _, commit in landed(world)))) <= {*runs, *later}


def test_a_commit_on_the_branch_voids_the_line(world, gate):
    draft_all(world, a="", b="")
    world.approve("a")
    world.commit({"src/mine": "no b\n"})
    world.approve("b", code=1)
    assert [name for name, _ in landed(world)] == ["a"]


def needs_a(world):
    """Draft b, which passes in its workspace by an ignored file, and in line by the draft of a."""
    world.commit({"tests/gate.sh": "test ! -e src/b || test -e src/a || test -e build/a\n"})
    world.draft("a", **step("a"))
    world.draft("b", **step("b", build="mkdir build; touch build/a src/b"))


@pytest.mark.parametrize("flags", [[], ["--to-branch", "pr/b"]])
@pytest.mark.slow
def test_work_that_passes_only_on_top_of_another_draft_never_lands_without_it(world, gate, flags):
    needs_a(world)
    start = world.head
    world("reject", "a", "--reason", "No")
    assert world.approve("b", *flags, code=None).get("state") != "landed"
    assert (world.head, world.git("branch", "--list", "pr/b")) == (start, "")


def test_the_log_refuses_to_land_a_tree_that_has_not_passed(world, gate):
    needs_a(world)
    world.approve("b", "--no-wait")
    commit = world.status("b")["draft"]["commit"]
    with pytest.raises(WrongState):
        Project.find(world.root).log.append("b", ev.Intend(commit=commit))


@pytest.mark.slow
def test_a_run_counts_only_under_the_policy_that_it_was_made_under(world, gate):
    world.git("branch", "rules")
    world.git("config", "cyclegate.policy", "rules")
    draft_all(world, a="", b="")
    world.approve("a")
    world.git("switch", "-q", "rules")
    world.policy(POLICY, gate="test ! -e src/b")
    world.git("switch", "-q", "main")
    world.approve("b", code=1)
    assert "verify" not in world.steps("b")[world.steps("b").index("approve") :]


def test_nothing_is_checked_under_the_policy_of_a_draft_ahead(world, gate):
    world.write({"gates/policy.toml": world.read("gates/policy.toml").replace("sh tests", ": ")})
    world.register("a", **step("a"), acceptance={"files": ["gates/policy.toml"]})
    world.register("b", **step("b"))
    world("run")
    assert (states(world)["a"], review(world, "b")["checked_with"]) == ("drafted", [])


@pytest.mark.slow
def test_two_drafts_that_clash_only_together_are_both_drafted_and_named(world, gate):
    draft_all(world, a="", b="no d", c="", d="", e="")
    assert set(states(world).values()) == {"drafted"}
    clashes = {name: flags(review(world, name)).get("clash") for name in "abcd"}
    assert clashes == {"a": None, "b": ["d"], "c": None, "d": ["b"]}
    inbox = {each["id"]: each["flags"] for each in world("review", "--json").json["cycles"]}
    assert list(inbox) == list("abced")
    assert [name for name in inbox if "clash" in inbox[name]] == ["b", "d"]
    world("reject", "b", "--reason", "No")
    assert "clash" not in flags(review(world, "d"))
    assert world.approve("d")["state"] == "landed"


def test_a_duplicate_names_the_draft_that_already_fixes_it(world, gate):
    draft_all(world, a="", b="", c="")
    world.draft("again", build="touch src/other", accept="test -e src/b -o -e src/other")
    assert flags(review(world, "again"))["duplicate"] == ["b"]


def test_a_second_report_of_a_bug_is_a_duplicate_even_if_their_tests_collide(world):
    other = f"test $CYCLEGATE_CYCLE = first || sed -i 's/== 5/== 2 + 3/' {NEW}"
    Shop(world).open([f"printf '{TEST_ADD}' > {NEW}; {other}"], [FIX])
    world.write({"first.md": REPORT, "second.md": f"{REPORT}Again."})
    world("add", "first.md", "second.md")
    world("run")
    assert flags(review(world, "second"))["duplicate"] == ["first"]


def test_no_clash_is_looked_for_if_the_work_fails_alone_too(world, gate):
    draft_all(world, a="", b="", c="")
    gate.take()
    cycle = adding("d", "no e") | {"records": [{"path": "src/e", "append": "e\n"}]}
    assert world.refusal("d", **cycle)["code"] == "staged-check-failed"
    assert len({run for run in gate.take() if run.startswith("fail")}) == 2


def test_a_stack_among_other_drafts_lands_in_the_order_of_the_inbox_without_a_run(world, gate):
    for name, on in (("x", None), ("a", None), ("y", None), ("b", "a")):
        world.register(name, **step(name, on))
    world("run")
    assert review(world, "b")["checked_with"] == ["x", "a"]
    gate.take()
    for each in world("review", "--json").json["cycles"]:
        world.approve(each["id"])
    assert ([name for name, _ in landed(world)], gate.take()) == (list("xaby"), [])


def test_a_step_is_never_checked_in_a_line_that_lacks_the_step_under_it(world, gate):
    world.draft("a", **step("a"))
    world.approve("a", "--to-branch", "pr/a")
    world.draft("x", **step("x"))
    world.draft("b", **step("b", "a", accept="test -e src/b -a -e src/a"))
    assert flags(review(world, "b")) == {}


@pytest.mark.parametrize("keys", [{"pass_env": ["TOKEN"]}, {"network": ["example.com"]}])
@pytest.mark.slow
def test_no_other_draft_runs_with_a_cycles_own_secrets_or_network(world, gate, keys):
    world.draft("a", **step("a"))
    world.draft("b", **step("b"), acceptance=keys)
    assert review(world, "b")["checked_with"] == []


def test_a_draft_that_only_a_fetched_log_vouches_for_is_never_run(world, gate):
    world.draft("a", **step("a"))
    mark_foreign(world, "a")
    world.draft("b", **step("b"))
    assert review(world, "b")["checked_with"] == []


@pytest.mark.slow
def test_a_draft_never_seeds_the_build_cache_of_the_branch(world):
    cache = '[workspace.cache]\nrun = "mkdir -p build; ls src >> build/seen"\noutputs = ["build"]'
    world.policy(cache)
    world.draft("a", **step("a"))
    world.draft("in-line", **step("in-line"))
    world.draft("stacked", **step("stacked", "in-line"))
    world.commit({"moved": ""})
    world.draft("c", **step("c", build="cp build/seen src/c"))
    assert world.git("show", f"{world.status('c')['draft']['commit']}:src/c") == "a.py\na.py"


def test_no_line_is_formed_with_sealed_files(world):
    """No mutant may run this test: sealing needs bubblewrap, which can't start in a sandbox."""
    need("bwrap")
    world.policy("[records]\ncommit = false")
    world.write({"tests/secret": "x"})
    world.draft("a", **step("a"))
    world.draft("sealed", **step("sealed"), acceptance={"sealed": ["tests/secret"]})
    world.approve("a")
    assert review(world, "sealed")["checked_with"] == []
    world.run("sealed")
    world.draft("b", **step("b"))
    assert review(world, "b")["checked_with"] == []


def test_no_line_is_formed_under_a_forge(world, gate):
    world.policy(f'{POLICY}\n[forge]\nremote = "origin"')
    draft_all(world, a="", b="")
    assert (states(world)["b"], review(world, "b")["checked_with"]) == ("drafted", [])


def test_a_draft_from_the_line_is_checked_alone_once_there_is_a_forge(world, gate):
    draft_all(world, a="", b="")
    world.policy(f'{POLICY}\n[forge]\nremote = "origin"')
    world("run")
    assert gate.passes(world.status("b")["draft"]["commit"])[0] in gate.take()
