"""Tells the program under test from a check's own scripts, by running the checks.

A gate's script runs other files in turn. One may be the program that the work is to fix, and the
next may be the grader. They look alike, even under strace, but they behave differently. If a grader
does nothing, its check passes. If the program under test does nothing, its check fails.

A check also fails without a helper that it relies on, such as one that prints the verdict. So the
gates must pass with the old version of the file too, and then the edit can't be what got them to.
"""

from cyclegate.config.patterns import composed
from cyclegate.engine import protection
from cyclegate.engine.checking import Check
from cyclegate.engine.evaluation import evaluate, gates_before, kept_pass, run_without_work
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import Change, Entry, Oid
from cyclegate.trust.verdicts import Verdict, may_continue


def require_under_test(tested: WorkUnderTest) -> None:
    """Raise Refusal if work that has passed its checks edits a script that they rely on."""
    terms = tested.terms
    inner, opened = terms.off_limits().inner_programs, terms.allow
    if terms.definition.preapproved:  # An exact path that a proposal gave itself opens nothing.
        opened = (*terms.policy.proposals.allow, *terms.definition.registration.also_allow)
    edits = []
    for change in tested.changes:
        is_in_doubt = change.path in inner and not terms.is_test_side(change.path)
        if is_in_doubt and composed(change.path) not in opened:
            edits.append(change)
    for change in edits:
        if not _is_missed(tested, change):
            why = "a check runs it, and passes if it is empty, so it needs its exact path in allow"
            raise out_of_bounds("The work is", [Violation(change.path, why)])
    if edits and (gate := _gate_that_needs(tested, edits)):
        why = f"the gate {gate} passes only with this edit, so it needs its exact path in allow"
        raise out_of_bounds("The work is", [Violation(change.path, why) for change in edits])


def _is_missed(tested: WorkUnderTest, change: Change) -> bool:
    """Whether the criterion, or a gate that runs a file, fails if that file does nothing."""
    git, old = tested.terms.git, change.old
    assert old
    first_line = trees.read_blobs(git, [old.oid])[0].partition(b"\n")[0]
    empty = first_line + b"\n" if first_line.startswith(b"#!") else b""
    stub = Entry(old.mode, trees.write_blob(git, empty))
    tree = trees.edit(git, tested.first_tree, {change.path: stub})
    # Other gates don't count, because a linter may well object to an empty file.
    checks = [check for check in tested.checks if check not in tested.gates]
    checks += _gates_that_run(tested, {change.path})
    label = f"with {change.path} empty"
    return any(_verdict(tested, check, tree, label) is Verdict.FAIL for check in checks)


def _gate_that_needs(tested: WorkUnderTest, edits: list[Change]) -> str | None:
    """Name a gate that passes on the base, but fails on the work's code without these edits."""
    terms, base = tested.terms, tested.base
    code_alone = terms.with_test_side(tested.work.tree, terms.base)
    tree = trees.edit(terms.git, code_alone, {change.path: change.old for change in edits})
    if tree == terms.base_tree:
        return None
    for gate in _gates_that_run(tested, {change.path for change in edits}):
        if not _verdict(tested, gate, tree, "with the old scripts").clear:
            before = kept_pass(base, gate, base.commit) or run_without_work(base, gate, base.commit)
            if may_continue(before.result):
                return gate.task.name
    return None


def _gates_that_run(tested: WorkUnderTest, paths: set[str]) -> list[Check]:
    terms = tested.terms
    return [
        gate
        for gate in tested.gates
        if paths & protection.follow(terms.git, terms.base, terms.policy, gate.task.command).scripts
    ]


def _verdict(tested: WorkUnderTest, check: Check, tree: Oid, label: str) -> Verdict:
    """Run a check after the gates whose files it may need."""
    earlier = gates_before(check, tested.gates) if check in tested.gates else []
    *_, checked = evaluate(tested.base, tree, [*earlier, check], label)
    return checked.result.verdict
