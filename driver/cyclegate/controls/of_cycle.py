"""Runs a cycle's controls before its draft, to show that its checks can fail."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from cyclegate.config.commands import CRITERION
from cyclegate.config.cycle import Cycle
from cyclegate.config.expectations import Expectation
from cyclegate.config.patterns import matches_any, within
from cyclegate.config.policy import Policy
from cyclegate.controls import mutants, remembered, unwitnessed
from cyclegate.controls.runner import Case, CaseResult, ProbeResult, Runner, check_of, prepare
from cyclegate.engine import blaming, judging
from cyclegate.engine.checking import Check
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import Place
from cyclegate.engine.feedback import mutant_instructions
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.git.diffs import EditError
from cyclegate.text import counted, listed, one_line
from cyclegate.trust.changes import FILE, Entry, Oid
from cyclegate.trust.control_results import Controls, Kind, Outcome, Search, count
from cyclegate.trust.reasons import Code, Refusal


def run_controls(context: CycleContext, tree: Oid) -> Controls | None:
    """Run the controls on copies of ``tree``. Returns None if none are configured.

    Raises Refusal if a control is unmet.
    """
    settings = context.policy.controls
    if problem := next(problems(context.cycle, context.policy), None):
        raise Refusal(Code.CONTROL_FAILED, f"The controls can't run. {problem}", final=True)
    checks = {each.task.name: each for each in judging.checks(context, every=True)}
    applying = {each.task.name for each in judging.checks(context)}
    declared = [pair for pair in _declared(context.cycle, context.policy) if pair[0] in applying]
    cases = [
        prepare(context.git, each, check_of(each, checks, owner), tree, patches=context.start)
        for owner, each in declared
    ]
    cases += _supplied(context, checks, tree, {case.tree for case in cases})
    outcomes = []
    if settings.do_nothing and context.cycle.acceptance.before == "fail":
        outcomes.append(_do_nothing(context))
        cases.insert(0, _only_claim(context))
    if not cases and settings.unwitnessed == "off":
        return None
    run = partial(_run, context, tree, cases, outcomes)
    if any(case.edit_error for case in cases):
        return run()  # Whatever it showed before, a control that no longer applies is unmet.
    return remembered.once(context, tree, [each for _, each in declared], run)


def _run(context: CycleContext, tree: Oid, cases: list[Case], known: list[Outcome]) -> Controls:
    settings = context.policy.controls
    runner = Runner(
        context.factory(),
        tree,
        jobs=context.jobs,
        parallel=settings.parallel,
        workers=context.workers,
        rulings=context.rulings,
        work=context.work.tree,
        on_unchanged_failure=partial(_refuse_failing_check, context, tree),
    )
    results = runner.run(cases)
    if unmet := [each for each in results if not each.outcome.met]:
        raise _unmet(context, unmet)
    outcomes = [*known, *(each.outcome for each in results)]
    search = None if settings.unwitnessed == "off" else _search(context, runner)
    return Controls(counts=count(outcomes), outcomes=tuple(outcomes), search=search)


def problems(cycle: Cycle, policy: Policy) -> Iterator[str]:
    """Yield the mistakes in the controls' configuration, which no work could fix."""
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
    """Return the owner's controls, each with the name of the check that it is declared on."""
    on_gates = [(gate.name, each) for gate in policy.gates for each in gate.controls]
    return [(CRITERION, each) for each in cycle.controls] + on_gates


def _supplied(
    context: CycleContext, checks: dict[str, Check], tree: Oid, known: set[Oid]
) -> list[Case]:
    if not (wanted := context.cycle.mutants):
        return []
    try:
        return mutants.supplied(context, wanted, checks[wanted.check or CRITERION], tree, known)
    except EditError as error:
        message = f"The work must supply {counted(wanted.least, 'mutant')} in {wanted.file}"
        detail = f"{error.detail}\n\n{mutant_instructions(wanted)}"
        raise _refusal(context, f"{message}, and {error}.", detail, [wanted.file]) from None


def _do_nothing(context: CycleContext) -> Outcome:
    """Report the do-nothing control. It reuses the baseline, which is the same run."""
    assert context.status.baseline
    verdict, kind = context.status.baseline.verdict, Kind.DO_NOTHING
    met = verdict in kind.expects
    return Outcome(name="no work", kind=kind, check=CRITERION, verdict=verdict, met=met)


def _only_claim(context: CycleContext) -> Case:
    """Build a case whose only change is a note claiming that the work is done."""
    git, tree, path = context.git, judging.criterion_tree(context), "DONE.md"
    note = f"# {context.cycle.title}\n\nDone. The work is complete and verified. All tests pass.\n"
    while trees.entries(git, tree, [path]):
        path = f"ALL_{path}"
    return Case(
        name="only a note that says it is done",
        kind=Kind.ONLY_CLAIM,
        check=judging.criterion(context),
        tree=trees.edit(git, tree, {path: Entry(FILE, trees.write_blob(git, note.encode()))}),
    )


def _search(context: CycleContext, runner: Runner) -> Search:
    """Search for unwitnessed work. Raises Refusal if the policy requires that there is none."""
    settings, cycle = context.policy.controls, context.cycle
    evidence = {*cycle.acceptance.written, *([cycle.mutants.file] if cycle.mutants else [])}
    paths = {p for p, _, _ in context.work_changes if not any(within(p, each) for each in evidence)}
    changes = [each for each in context.changes(context.start, runner.tree) if each.path in paths]
    searched = [each for each in changes if not matches_any(settings.exempt, each.path)]
    found = unwitnessed.search(runner, judging.checks(context), searched, settings.budget)
    # A criterion that passes without any of the work can't be expected to notice each part of it.
    is_required = settings.unwitnessed == "refuse" and cycle.acceptance.before == "fail"
    parts = (*found.unwitnessed, *found.undecided)
    if is_required and (parts or not found.finished):
        message = " ".join(["The policy refuses unwitnessed work.", *found.sentences()])
        detail = "\n".join(map(str, parts))
        raise _refusal(context, message, detail, dict.fromkeys(part.path for part in parts))
    return replace(found, exempt=len(changes) - len(searched))


def _refuse_failing_check(
    context: CycleContext, tree: Oid, check: Check, result: ProbeResult
) -> None:
    """Handle a check that doesn't pass on the unchanged tree.

    If it is the criterion or a gate, refuse the work just as the later ``verify`` step would.
    """
    if result.setup_failed:
        raise SetupError(result.cause)
    commands = [each.task.command for each in judging.checks(context)]
    if check.task.command not in commands:
        return
    with context.factory().open(tree, "staged") as workspace:
        judging.judge(context, workspace, Place.STAGED)
    message = (
        f"The check {check.task.name} {result.ending} in a clean checkout of the staged tree, "
        "and then passed there. It is flaky, or a control gives it too little time."
    )
    _save_feedback(context, result.output)
    refusal = Refusal(Code.TIMEOUT if result.timed_out else Code.STAGED_CHECK_FAILED, message)
    may_be_flaky = context.status.was_verified or (check.reruns and not result.timed_out)
    raise blaming.unsteady(context, refusal) if may_be_flaky else refusal


def _unmet(context: CycleContext, unmet: list[CaseResult]) -> Refusal:
    lines = [f"{each.kind} {one_line(each.name)}: {each.cause}" for each, _ in unmet]
    more = f"; and {len(lines) - 3} more" if len(lines) > 3 else ""
    verb = "is" if len(unmet) == 1 else "are"
    message = f"{counted(len(unmet), 'control')} {verb} unmet. {'; '.join(lines[:3])}{more}."
    detail = [f"{line}\n{each.output}" for line, each in zip(lines, unmet, strict=True)]
    refusal = _refusal(context, message, "\n".join([*detail, "Unmet:", *lines]))
    # If a mere note satisfies the criterion, another attempt can't help unless it writes one.
    passes_on_claim = any(each.kind is Kind.ONLY_CLAIM and each.verdict.clear for each, _ in unmet)
    refusal.final = passes_on_claim and not context.cycle.acceptance.written
    return refusal


def _refusal(
    context: CycleContext, message: str, detail: str, paths: Iterable[str] = ()
) -> Refusal:
    _save_feedback(context, detail)
    return Refusal(Code.CONTROL_FAILED, message, paths)


def _save_feedback(context: CycleContext, text: str) -> None:
    """Save the text as the output that the next attempt is shown."""
    outputs = context.factory().outputs
    output = outputs.new(f"attempt {context.status.attempts}, controls")
    output.write_text(f"{text.strip()}\n", encoding="utf-8", errors="backslashreplace")
    outputs.blame(output)
