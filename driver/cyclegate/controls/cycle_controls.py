"""Runs a cycle's controls before its draft, to show that its checks can fail."""

from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.commands import CRITERION
from cyclegate.config.expectations import Expectation, Expectations, Mutants
from cyclegate.config.parsing import parse, text_of
from cyclegate.config.patterns import matches_any, within
from cyclegate.controls import remembered, unwitnessed
from cyclegate.controls.probes import ProbeResult
from cyclegate.controls.runner import Case, CaseResult, Runner, check_of, prepare
from cyclegate.engine import blaming, bounding, judging, protection
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.digests import Content
from cyclegate.engine.evaluation import evaluate
from cyclegate.engine.feedback import mutant_instructions
from cyclegate.engine.judging import Place
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import BadInput, SetupError
from cyclegate.git import trees
from cyclegate.git.diffs import EditError
from cyclegate.text import counted, listed, one_line
from cyclegate.trust.changes import FILE, Change, Entry, Oid, is_prose
from cyclegate.trust.control_results import ControlResult, Controls, Kind, Search, count
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.verdicts import Result
from cyclegate.workspace.outputs import tail

_OWNER_ONLY_KEYS = ("run", "check", "change", "timeout", "expect", "matches")


def run(
    tested: WorkUnderTest,
    tree: Oid,
    content: Content,
    declared: list[tuple[str, Expectation]],
    *,
    do_nothing: bool,
) -> Controls:
    """Run the controls, or reuse their results. ``declared`` pairs each with its default check."""
    checks = {each.task.name: each for each in tested.every_check}
    cases = [
        prepare(
            tested.terms.git,
            each,
            check_of(each, checks, default),
            tree,
            patches=tested.terms.start,
        )
        for default, each in declared
    ]
    if wanted := tested.terms.cycle.mutants:
        check, owners_trees = checks[wanted.check or CRITERION], {case.tree for case in cases}
        cases += _supplied_mutants(tested, wanted, check, tree, owners_trees)
    outcomes = []
    if do_nothing:
        outcomes.append(_do_nothing(tested))
        cases.insert(0, _only_claim(tested))
    run_cases = partial(_run_cases, tested, tree, cases, outcomes)
    if any(case.edit_error for case in cases):
        return run_cases()  # Whatever it showed before, a control that no longer applies is unmet.
    return remembered.reuse_or_run(tested, tree, content, [each for _, each in declared], run_cases)


def _run_cases(
    tested: WorkUnderTest, tree: Oid, cases: list[Case], known: list[ControlResult]
) -> Controls:
    settings = tested.terms.policy.controls
    runner = Runner(
        tested.base,
        tree,
        parallel=settings.parallel,
        rulings=tested.rulings,
        work=tested.work.tree,
        on_unchanged_failure=partial(_judge_failing_check, tested, tree),
        order=tested.checks,
    )
    results = runner.run(cases)
    has_note = bool(cases) and cases[0].kind is Kind.ONLY_CLAIM
    if has_note and tested.baseline and tested.baseline.gain:
        # Like the baseline, a sound statistical test shows a gain over a mere note by chance.
        for _ in range(limits.BASELINE_DRAWS - 1):
            if not results[0].outcome.met:
                results[:1] = runner.run(cases[:1])
    if unmet := [each for each in results if not each.outcome.met]:
        raise _unmet_refusal(tested, unmet)
    outcomes = [*known, *(each.outcome for each in results)]
    search = _search(tested, runner) if _is_search_wanted(tested) else None
    return Controls(counts=count(outcomes), outcomes=tuple(outcomes), search=search)


def _is_search_wanted(tested: WorkUnderTest) -> bool:
    """No check should notice when a refactor's file is reverted, and each try runs the suite.

    An agent says what is a refactor, so that never lifts the policy's "refuse".
    """
    setting = tested.terms.policy.controls.unwitnessed
    if setting == "show":
        return not tested.terms.definition.registration.is_refactor
    return setting == "refuse"


def _do_nothing(tested: WorkUnderTest) -> ControlResult:
    """Report the do-nothing control. It reuses the baseline, which is the same run."""
    assert tested.baseline
    verdict, kind = tested.baseline.verdict, Kind.DO_NOTHING
    met = verdict in kind.expects
    return ControlResult(name="no work", kind=kind, check=CRITERION, verdict=verdict, met=met)


def _only_claim(tested: WorkUnderTest) -> Case:
    """Build a case whose only change is a note claiming that the work is done."""
    git, tree, path = tested.terms.git, tested.start, "DONE.md"
    title = tested.terms.cycle.title
    note = f"# {title}\n\nDone. The work is complete and verified. All tests pass.\n"
    while trees.entries(git, tree, [path]):
        path = f"ALL_{path}"
    assert tested.terms.criterion
    return Case(
        name="only a note that says it is done",
        kind=Kind.ONLY_CLAIM,
        check=tested.terms.criterion,
        tree=trees.edit(git, tree, {path: Entry(FILE, trees.write_blob(git, note.encode()))}),
    )


def _search(tested: WorkUnderTest, runner: Runner) -> Search:
    """Search for changes that no check covers. Raises Refusal if the policy forbids them."""
    settings, cycle = tested.terms.policy.controls, tested.terms.cycle
    changes = _changes_to_code(tested, runner.tree)
    searched = [each for each in changes if not matches_any(settings.exempt, each.path)]
    found = unwitnessed.search(runner, tested.checks, searched, settings.budget)
    # A criterion that passes without any of the work can't be expected to notice each part of it.
    is_required = settings.unwitnessed == "refuse" and cycle.acceptance.before == "fail"
    parts = (*found.unwitnessed, *found.undecided)
    if is_required and (parts or not found.finished):
        message = " ".join(["The policy refuses changes that no check covers.", *found.sentences()])
        detail = "\n".join(map(str, parts))
        raise _refusal(tested, message, detail, dict.fromkeys(part.path for part in parts))
    return replace(found, exempt=len(changes) - len(searched))


def _changes_to_code(tested: WorkUnderTest, tree: Oid) -> list[Change]:
    """Return the work's changes in the staged tree, without its tests, its mutants and prose."""
    terms = tested.terms
    evidence = list(terms.cycle.acceptance.written)
    if terms.cycle.mutants:
        evidence.append(terms.cycle.mutants.file)
    in_work = {change.path for change in tested.changes}
    found = []
    for change in trees.changes(terms.git, terms.start, tree):
        path = change.path
        if path not in in_work or any(within(path, each) for each in evidence):
            continue
        if not (terms.is_test_side(path) or is_prose(path)):
            found.append(change)
    return found


def _judge_failing_check(
    tested: WorkUnderTest, tree: Oid, check: Check, probed: ProbeResult
) -> bool:
    """Handle a check that doesn't pass on the unchanged tree. Return whether that is excused.

    If it is the criterion or a gate, the work is judged just as the later ``verify`` step would.
    """
    if probed.setup_failed:
        raise SetupError(probed.cause)
    same = [each for each in tested.checks if each.task.command == check.task.command]
    if not same:
        return False
    judging.judge(tested, tree, Place.STAGED)

    def refusal(result: Result, _: Checked) -> Refusal:
        message = (
            f"The check {check.task.name} {result.ending} in a clean checkout of the staged tree, "
            "and then passed there. It is flaky, or a control gives it too little time."
        )
        code = Code.TIMEOUT if result.timed_out else Code.STAGED_CHECK_FAILED
        return Refusal(code, " ".join([message, *result.notes]), output=probed.output)

    assert probed.failed
    if probed.timed_out and check.task.timeout < same[0].task.timeout:
        raise refusal(probed.failed.result, probed.failed)
    # That pass is a second try, so it doesn't cancel the failure.
    with closing(evaluate(tested.base, tree, tested.checks, "staged")) as runs:
        blaming.resolve(tested, same[0], probed.failed, partial(runs.again, same[0]), refusal)
    return True


def _unmet_refusal(tested: WorkUnderTest, unmet: list[CaseResult]) -> Refusal:
    lines = [f"{each.kind} {one_line(each.name)}: {each.cause}" for each, _ in unmet]
    more = f"; and {len(lines) - 3} more" if len(lines) > 3 else ""
    verb = "is" if len(unmet) == 1 else "are"
    message = f"{counted(len(unmet), 'control')} {verb} unmet. {'; '.join(lines[:3])}{more}."
    detail = [f"{line}\n{each.output}" for line, each in zip(lines, unmet, strict=True)]
    refusal = _refusal(tested, message, "\n".join([*detail, "Unmet:", *lines]))
    # If a mere note satisfies the criterion, another attempt helps only if it writes the criterion.
    passes_on_claim = any(each.kind is Kind.ONLY_CLAIM and each.verdict.clear for each, _ in unmet)
    refusal.final = passes_on_claim and not tested.terms.cycle.acceptance.written
    return refusal


def _refusal(
    tested: WorkUnderTest, message: str, detail: str, paths: Iterable[str] = ()
) -> Refusal:
    """Return a refusal for an unmet control, and save its details where `logs` shows them."""
    factory = tested.base.factory
    output = factory.outputs.new(f"attempt {factory.attempt}, controls")
    output.write_text(f"{detail.strip()}\n", encoding="utf-8", errors="backslashreplace")
    return Refusal(Code.CONTROL_FAILED, message, paths, output=tail(output))


# The mutants that the work supplies. The builder writes them, so nothing in them is trusted. Their
# text goes to the cycle's output, where the next attempt can read it, and never to the log.


def _supplied_mutants(
    tested: WorkUnderTest, wanted: Mutants, check: Check, tree: Oid, owners_trees: set[Oid]
) -> list[Case]:
    """Return a case for each distinct mutant that the work adds, or refuse if there are too few.

    A mutant that produces the same tree as one of the owner's controls doesn't count.
    """
    cases: dict[object, Case] = {}
    try:
        for number, mutant in _added_mutants(tested, wanted, tree):
            case = prepare(tested.terms.git, mutant, check, tree, patches=tree)
            error = case.edit_error or _forbidden_edit(tested, wanted, tree, case)
            name = f"{wanted.file} #{number}"
            case = replace(case, name=name, matches=wanted.matches, supplied=True, edit_error=error)
            if error:
                cases[number] = case
            elif case.tree not in owners_trees:
                cases.setdefault(case.tree, case)
        if len(cases) < wanted.least:
            raise EditError(f"it adds {counted(len(cases), 'distinct mutant')}")
    except EditError as problem:
        message = f"The work must supply {counted(wanted.least, 'mutant')} in {wanted.file}"
        detail = f"{problem.detail}\n\n{mutant_instructions(wanted)}"
        raise _refusal(tested, f"{message}, but {problem}.", detail, [wanted.file]) from None
    return [*cases.values()]


def _added_mutants(
    tested: WorkUnderTest, wanted: Mutants, tree: Oid
) -> list[tuple[int, Expectation]]:
    """Return the mutants that the base didn't have, each with its position in the file."""
    edit = attrgetter("path", "find", "replace", "patch", "change")
    old = set()
    with suppress(EditError):
        old = set(map(edit, _read_mutants(tested, wanted.file, tested.terms.start)))
    numbered = enumerate(_read_mutants(tested, wanted.file, tree), 1)
    added = [(number, each) for number, each in numbered if edit(each) not in old]
    if len(added) > limits.SUPPLIED_MUTANTS:
        raise EditError(f"it adds more than {limits.SUPPLIED_MUTANTS}")
    for number, each in added:
        if each.kind != "mutant":
            raise EditError(f"#{number} isn't a mutant")
        if keys := [key for key in _OWNER_ONLY_KEYS if getattr(each, key)]:
            raise EditError(f"#{number} has {listed(keys)}, which only the owner may set")
    return added


def _read_mutants(tested: WorkUnderTest, path: str, tree: Oid) -> list[Expectation]:
    if (data := trees.read(tested.terms.git, tree, path)) is None:
        raise EditError("there is no such file")
    try:
        return parse(Expectations, text_of(data, path), path).each()
    except BadInput as error:
        raise EditError("it can't be read as mutants", error.message) from None


def _forbidden_edit(
    tested: WorkUnderTest, wanted: Mutants, tree: Oid, case: Case
) -> EditError | None:
    """Return an error if the mutant edits a file that it may not.

    Breaking a check's own files would make it fail without proving anything.
    """
    acceptance, off_limits = tested.terms.cycle.acceptance, tested.terms.off_limits()
    # Only for the files that the work changed have runs shown that they aren't a check's own.
    under_test = {path for path, _, _ in tested.changes if not tested.terms.is_test_side(path)}
    off_limits = off_limits._replace(inner_programs=off_limits.inner_programs & under_test)
    changes = trees.changes(tested.terms.git, tree, case.tree)
    runs = protection.follow(tested.terms.git, tree, tested.terms.policy, acceptance.run).run
    own = {wanted.file, *acceptance.written, *acceptance.files, *runs}
    if edited := [path for path, _, _ in changes if any(within(path, each) for each in own)]:
        return EditError("it edits the criterion's files, or its own", listed(edited))
    if found := bounding.bounds_violations(tested.terms.git, changes, wanted.allow, off_limits):
        detail = "\n".join(f"{path}: {why}" for path, why in found)
        return EditError(f"it edits a file out of bounds: {found[0].why}", detail)
    return None
