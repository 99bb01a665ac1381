"""A wrong test can lose, a second agent can be asked, and the owner can loosen one cycle."""

import pytest

from tests.agents.scripted import BACKLOG, TEST, bills, hire, outputs
from tests.shop import agent, flags, says
from tests.world import toml

DISPUTE = says(outcome="test-is-wrong", summary="The report says 2.")


def expects(value):
    return {TEST: f"echo expected {value}; grep -q 'VALUE = {value}' src/a.py\n"}


def sets(value):
    return f"echo 'VALUE = {value}' > src/a.py"


def start(world, tests, fixes, *flags, more="", backlog=BACKLOG, **options):
    hire(world, agent(tests, fixes), more=backlog + more, **options)
    world.write({"fix.md": "# VALUE is stale\n\nIt should be 2.\n"})
    world("add", "fix.md", *flags)
    return run(world)


def run(world):
    world.run(code=None)
    return world("review", "fix", "--json").json


def drafted(world, review, path="src/a.py"):
    return world.git("show", f"{review['draft']['commit']}:{path}")


def added_lines(diff):
    lines = (line for file in diff for hunk in file["hunks"] for line in hunk["lines"])
    return [line[1:] for line in lines if line[0] == "+"]


def test_a_disputed_test_is_written_again_by_a_run_that_sees_the_objection_but_not_the_fix(world):
    fresh = f"grep -q 'report says 2' task && ! grep -q 'VALUE = 2' task && rm task && cat > {TEST}"
    rewrite = f"cat > task; echo \"grep -q 'VALUE = 2' src/a.py\" | {{ {fresh}; }}"
    review = start(world, [expects(3), rewrite], [f"{sets(2)}; {DISPUTE}"])
    assert (drafted(world, review), len(bills(world))) == ("VALUE = 2", 3)
    assert flags(review)["rewritten-test"] == [TEST]
    [discarded] = review["discarded_tests"]
    assert discarded["fix_fails_it"]
    assert added_lines(discarded["diff"]) == [expects(3)[TEST].strip()]
    assert "expected 3" in world("review", "fix").out


def test_when_no_fix_passes_the_kept_ones_are_tried_on_a_new_test_for_nothing(world):
    review = start(world, [expects(9), expects(2)], [sets(2), sets(3), sets(4)])
    assert (drafted(world, review), review["attempts"], len(bills(world))) == ("VALUE = 2", 1, 5)


def test_a_test_is_written_again_at_most_twice_and_the_failed_cycle_offers_its_best_fix(world):
    review = start(world, [expects(7), expects(8), expects(9)], [sets(2)], limits={"attempts": 1})
    assert (review["state"], world.steps().count("reproduce")) == ("failed", 3)
    assert [added_lines(fix["diff"]) for fix in review["kept_fixes"]] == [["VALUE = 2"]]
    assert "cyclegate retry fix --no-test" in world("review", "fix").out

    runs = len(bills(world))
    world("retry", "fix", "--no-test")
    review = run(world)
    assert (world.changed(review["draft"]["commit"]), len(bills(world))) == ({"src/a.py"}, runs)
    assert review["no_test"] and "no-test" in flags(review)


def test_a_fix_that_also_fails_otherwise_is_no_evidence_against_the_test(world):
    fixes = [sets(3), f"{sets(2)}; echo BROKEN >> src/a.py", sets(4)]
    assert start(world, [expects(2)], fixes)["state"] == "failed"
    assert "unfreeze" not in world.steps()


def test_an_agent_that_declines_leaves_its_fixes_in_view_and_then_hears_the_answer(world):
    asks = says(outcome="needs-decision", summary="Two or three?")
    answered = "cat > task; " + " && ".join(
        f"grep -q '{text}' task"
        for text in ("Two or three?", "Nine.", "expected 9", "It is a test.", "Use tabs.")
    )
    world.commit({"AGENTS.md": "Use tabs.\n"})
    test = f"echo 'echo expected 9; grep -q 9 src/a.py' > {TEST}; {says(summary='It is a test.')}"
    review = start(world, [test], [sets(2), sets(3), asks, f"{answered} && {sets(9)}; rm task"])
    assert review["reason"]["code"] == "declined"
    assert [added_lines(fix["diff"]) for fix in review["kept_fixes"]] == [
        ["VALUE = 3"],
        ["VALUE = 2"],
    ]
    world("retry", "fix", "--note", "Nine.")
    assert drafted(world, run(world)) == "VALUE = 9"


def test_a_test_that_a_person_revised_is_never_written_again(world):
    start(world, [expects(2)], [sets(2), DISPUTE])
    patch = f"--- a/{TEST}\n+++ b/{TEST}\n@@ -1 +1 @@\n-{expects(2)[TEST]}+{expects(3)[TEST]}"
    world("revise", "fix", "--patch", "-", "--note", "Make it 3", stdin=patch.encode())
    review = run(world)
    assert (review["state"], review["reason"]["code"]) == ("failed", "declined")
    assert "unfreeze" not in world.steps()


def test_a_chore_needs_no_test_but_must_pass_the_gates(world):
    review = start(world, ["false"], ["echo BROKEN > src/a.py", sets(2)], "--no-test")
    assert (review["state"], review["attempts"], review["reproduction"]) == ("drafted", 2, None)
    assert review["criterion"]["after"]["verdict"] == "not-applicable"
    for command in (["status", "fix"], ["review", "fix"], ["review"]):
        assert "no test of its own" in " ".join(world(*command).out.split())
    assert world.approve()["state"] == "landed"
    world("audit", "--rerun", "fix")


def test_only_a_reports_cycle_can_go_without_a_test(world):
    world.refusal(build="true")
    assert world("retry", "fix", "--no-test", "--json", code=2).json["error"]["code"] == "usage"


def test_retry_widens_one_cycle_also_to_a_grantable_file_and_tries_the_kept_fix(world):
    top = 'owner = "o@example.com"\nprotect = ["docs"]\ngrantable = ["docs/x.md"]'
    fix = f"{sets(2)}; echo more >> docs/x.md"
    review = start(world, [expects(2)], [fix], top=top, limits={"attempts": 1})
    assert review["reason"]["paths"] == ["docs/x.md"]
    for path in ("docs/y.md", "gates/policy.toml", "../x"):
        world("retry", "fix", "--allow", path, code=2)
    world("retry", "fix", "--allow", "docs/x.md")
    review = run(world)
    assert (flags(review)["granted"], len(bills(world))) == (["docs/x.md"], 2)


def test_a_corrected_backlog_reaches_a_retry_and_a_withdrawn_report(world):
    wrong = BACKLOG.replace('"src/**"', '"lib/**"')
    script = agent([expects(2)], [sets(2)])
    assert start(world, [expects(2)], [sets(2)], backlog=wrong)["state"] == "failed"
    world.write({"reports/other.md": "Another value is stale"})
    world("add", "reports")
    world("withdraw", "other")
    assert not world("add", "reports", "--json").json["cycles"][0]["added"]

    hire(world, script, more=BACKLOG)
    world("retry", "fix")
    assert drafted(world, run(world)) == "VALUE = 2"
    assert world("add", "reports", "--json").json["cycles"][0]["id"] == "other-2"


def second_agent(script):
    return f'second_opinion = "other"\n[agents.other]\nrun = {toml(script)}\n'


@pytest.mark.parametrize(
    ("script", "agreement"),
    [
        (sets(2), "same-lines"),
        (f"{sets(2)}; echo 'OTHER = 1' > src/b.py", "different-files"),
    ],
)
def test_a_second_opinion_is_shown_and_can_be_taken_instead(world, script, agreement):
    blind = "! grep -q FIRST - $CYCLEGATE_FEEDBACK src/a.py && "
    first = "echo 'VALUE = 2  # FIRST' > src/a.py"
    review = start(world, [expects(2)], [first], more=second_agent(f"{blind}{{ {script}; }}"))
    assert drafted(world, review) == "VALUE = 2  # FIRST"
    opinion = review["second_opinion"]
    assert (opinion["agreement"], opinion["reason"]) == (agreement, None), outputs(world)
    assert ("second-opinion" in flags(review)) == (agreement == "different-files")

    world("revise", "fix", "--other")
    review = run(world)
    assert (drafted(world, review), len(bills(world))) == ("VALUE = 2", 3)
    assert review["second_opinion"]["is_drafted"]


@pytest.mark.parametrize(("script", "rewrites"), [(sets(2), 0), (sets(3), 1), ("true", 1)])
def test_the_second_fix_is_drafted_if_only_it_passes(world, script, rewrites):
    more = second_agent(script)
    review = start(world, [expects(2), expects(4)], [sets(4)], more=more, limits={"attempts": 1})
    assert world.steps().count("unfreeze") == rewrites
    assert drafted(world, review) == ("VALUE = 4" if rewrites else "VALUE = 2")
    assert [bill["agent"] for bill in bills(world)].count("other") == 1


def test_a_second_agent_cannot_copy_the_report_into_the_commit(world):
    private = "Write to ana@example.com about it."
    more = second_agent(f"{sets(2)}; " + says(message=f"Set VALUE to 2\n\n{private}"))
    hire(world, agent([expects(2)], [sets(4)]), more=BACKLOG + more, limits={"attempts": 1})
    world.write({"fix.md": f"# VALUE is stale\n\nIt should be 2.\n{private}\n"})
    world("add", "fix.md")
    message = world.git("log", "-1", "--format=%B", run(world)["draft"]["commit"])
    assert message.startswith("Set VALUE to 2") and "ana@example.com" not in message


def test_a_second_opinion_that_cannot_be_had_holds_no_draft_back(world):
    review = start(world, [expects(2)], [sets(2)], more=second_agent(["no-such-agent"]))
    assert review["state"] == "drafted"
    assert review["second_opinion"]["reason"]["code"] == "setup-error"
