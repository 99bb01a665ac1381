"""A cycle's controls: before the draft, show on copies of its tree that its checks can fail."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from cyclegate.core.changes import FILE, Entry, Oid
from cyclegate.core.controls import Controls, Kind, Outcome, Search, count
from cyclegate.core.errors import SetupError
from cyclegate.core.patterns import matches_any, within
from cyclegate.core.reasons import Code, Refusal
from cyclegate.core.schema.controls import Expectation
from cyclegate.core.schema.cycle import Cycle
from cyclegate.core.schema.policy import Policy
from cyclegate.core.text import counted, listed, one_line
from cyclegate.core.verdicts import CRITERION
from cyclegate.effects.git import trees
from cyclegate.effects.git.edits import Misfit
from cyclegate.usecases.controls import mutants, unwitnessed
from cyclegate.usecases.controls.expectations import Case, Runner, Tried, check_of, prepare
from cyclegate.usecases.controls.probes import Probed
from cyclegate.usecases.driving import judging
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.running.checking import Check


def run_controls(course: Course, tree: Oid) -> Controls | None:
    """None if the policy and the cycle ask for none. Refuses the work if one is unmet."""
    settings = course.policy.controls
    if problem := next(problems(course.cycle, course.policy), None):
        raise Refusal(Code.CONTROL_FAILED, f"The controls can't run. {problem}", final=True)
    checks = {each.task.name: each for each in judging.checks(course)}
    cases = [
        prepare(course.git, each, check_of(each, checks, owner), tree, patches=course.start)
        for owner, each in _declared(course.cycle, course.policy)
    ]
    cases += _supplied(course, checks, tree, {case.tree for case in cases})
    outcomes = []
    if settings.do_nothing and course.cycle.acceptance.before == "fail":
        outcomes.append(_do_nothing(course))
        cases.insert(0, _only_claim(course))
    if not cases and settings.unwitnessed == "off":
        return None
    runner = Runner(
        course.workshop(),
        tree,
        jobs=course.jobs,
        parallel=settings.parallel,
        workers=course.policy.workers,
        rulings=course.rulings,
        work=course.work.tree,
        on_unsound=partial(_refuse_unsound, course, tree),
    )
    tried = runner.run(cases)
    if unmet := [each for each in tried if not each.outcome.met]:
        raise _unmet(course, unmet)
    outcomes += [each.outcome for each in tried]
    search = None if settings.unwitnessed == "off" else _search(course, runner, [*checks.values()])
    return Controls(counts=count(outcomes), outcomes=tuple(outcomes), search=search)


def problems(cycle: Cycle, policy: Policy) -> Iterator[str]:
    """What no work could mend."""
    known = [CRITERION, *(gate.name for gate in policy.gates if gate.run)]
    named = [
        (each.name, each.check or owner) for owner, each in _declared(cycle, policy) if not each.run
    ]
    if wanted := cycle.mutants:
        named.append(("mutants", wanted.check or CRITERION))
        if not matches_any(cycle.allow, wanted.file):
            yield f"mutants.file: the work may not write {wanted.file}. Add it to allow."
    for name, check in named:
        if check not in known:
            yield f"{name}: no check that runs a command is called {check!r}. Use {listed(known)}."


def _declared(cycle: Cycle, policy: Policy) -> list[tuple[str, Expectation]]:
    """Each with the check that it is declared on."""
    on_gates = [(gate.name, each) for gate in policy.gates for each in gate.controls]
    return [(CRITERION, each) for each in cycle.controls] + on_gates


def _supplied(course: Course, checks: dict[str, Check], tree: Oid, known: set[Oid]) -> list[Case]:
    if not (wanted := course.cycle.mutants):
        return []
    try:
        return mutants.supplied(course, wanted, checks[wanted.check or CRITERION], tree, known)
    except Misfit as misfit:
        message = f"The work must supply {counted(wanted.least, 'mutant')} in {wanted.file}"
        detail = f"{misfit.detail}\n\n{mutants.instructions(wanted)}"
        raise _refusal(course, f"{message}, and {misfit}.", detail, [wanted.file]) from None


def _do_nothing(course: Course) -> Outcome:
    """This is the baseline, which has run already."""
    assert course.status.baseline
    verdict, kind = course.status.baseline.verdict, Kind.DO_NOTHING
    met = verdict in kind.expects
    return Outcome(name="no work", kind=kind, check=CRITERION, verdict=verdict, met=met)


def _only_claim(course: Course) -> Case:
    git, tree, path = course.git, judging.criterion_tree(course), "DONE.md"
    note = f"# {course.cycle.title}\n\nDone. The work is complete and verified. All tests pass.\n"
    while trees.entries(git, tree, [path]):
        path = f"ALL_{path}"
    return Case(
        name="only a note that says it is done",
        kind=Kind.ONLY_CLAIM,
        check=judging.criterion(course),
        tree=trees.edit(git, tree, {path: Entry(FILE, trees.write_blob(git, note.encode()))}),
    )


def _search(course: Course, runner: Runner, checks: list[Check]) -> Search:
    settings, cycle = course.policy.controls, course.cycle
    evidence = {*cycle.acceptance.written, *([cycle.mutants.file] if cycle.mutants else [])}
    paths = {p for p, _, _ in course.work_changes if not any(within(p, each) for each in evidence)}
    changes = [each for each in course.changes(course.start, runner.tree) if each.path in paths]
    searched = [each for each in changes if not matches_any(settings.exempt, each.path)]
    found = unwitnessed.search(runner, checks, searched, settings.budget)
    # Where the criterion passes without any of the work, it can't be asked to miss each part.
    is_required = settings.unwitnessed == "refuse" and cycle.acceptance.before == "fail"
    parts = (*found.unwitnessed, *found.undecided)
    if is_required and (parts or not found.finished):
        message = " ".join(["The policy refuses unwitnessed work.", *found.sentences()])
        detail = "\n".join(map(str, parts))
        raise _refusal(course, message, detail, dict.fromkeys(part.path for part in parts))
    return replace(found, exempt=len(changes) - len(searched))


def _refuse_unsound(course: Course, tree: Oid, check: Check, probed: Probed) -> None:
    """The criterion and the gates are refused as on the staged tree, which they never reach."""
    if probed.unready:
        raise SetupError(probed.cause)
    commands = [each.task.command for each in judging.checks(course)]
    if check.task.command not in commands:
        return
    with course.workshop().open(tree, "staged") as bench:
        judging.judge(course, bench, staged=True)
    message = (
        f"The check {check.task.name} gave {probed} in a clean checkout of the staged tree, and "
        "then passed there. It is flaky, or a control gives it too little time."
    )
    _blame(course, probed.output)
    raise Refusal(Code.TIMEOUT if probed.timed_out else Code.STAGED_CHECK_FAILED, message)


def _unmet(course: Course, unmet: list[Tried]) -> Refusal:
    lines = [f"{each.kind} {one_line(each.name)}: {each.cause}" for each, _ in unmet]
    more = f"; and {len(lines) - 3} more" if len(lines) > 3 else ""
    verb = "is" if len(unmet) == 1 else "are"
    message = f"{counted(len(unmet), 'control')} {verb} unmet. {'; '.join(lines[:3])}{more}."
    detail = [f"{line}\n{each.output}" for line, each in zip(lines, unmet, strict=True)]
    refusal = _refusal(course, message, "\n".join([*detail, "Unmet:", *lines]))
    # A criterion that a note satisfies stays so, unless the work writes it.
    is_hollow = any(each.kind is Kind.ONLY_CLAIM and each.verdict.clear for each, _ in unmet)
    refusal.final = is_hollow and not course.cycle.acceptance.written
    return refusal


def _refusal(course: Course, message: str, detail: str, paths: Iterable[str] = ()) -> Refusal:
    _blame(course, detail)
    return Refusal(Code.CONTROL_FAILED, message, paths)


def _blame(course: Course, text: str) -> None:
    outputs = course.workshop().outputs
    output = outputs.new(f"attempt {course.status.attempts}, controls")
    output.write_text(f"{text.strip()}\n", encoding="utf-8", errors="backslashreplace")
    outputs.blame(output)
