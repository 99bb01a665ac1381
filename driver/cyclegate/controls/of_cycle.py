"""A cycle's controls: before the draft, show on copies of its tree that its checks can fail."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from cyclegate.config.cycle import Cycle
from cyclegate.config.expectations import Expectation
from cyclegate.config.patterns import matches_any, within
from cyclegate.config.policy import Policy
from cyclegate.controls import mutants, unwitnessed
from cyclegate.controls.runner import Case, Probed, Runner, Tried, check_of, prepare
from cyclegate.engine import judging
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
from cyclegate.trust.verdicts import CRITERION


def run_controls(context: CycleContext, tree: Oid) -> Controls | None:
    """None if the policy and the cycle ask for none. Refuses the work if one is unmet."""
    settings = context.policy.controls
    if problem := next(problems(context.cycle, context.policy), None):
        raise Refusal(Code.CONTROL_FAILED, f"The controls can't run. {problem}", final=True)
    checks = {each.task.name: each for each in judging.checks(context)}
    cases = [
        prepare(context.git, each, check_of(each, checks, owner), tree, patches=context.start)
        for owner, each in _declared(context.cycle, context.policy)
    ]
    cases += _supplied(context, checks, tree, {case.tree for case in cases})
    outcomes = []
    if settings.do_nothing and context.cycle.acceptance.before == "fail":
        outcomes.append(_do_nothing(context))
        cases.insert(0, _only_claim(context))
    if not cases and settings.unwitnessed == "off":
        return None
    runner = Runner(
        context.factory(),
        tree,
        jobs=context.jobs,
        parallel=settings.parallel,
        workers=context.workers,
        rulings=context.rulings,
        work=context.work.tree,
        on_unsound=partial(_refuse_unsound, context, tree),
    )
    tried = runner.run(cases)
    if unmet := [each for each in tried if not each.outcome.met]:
        raise _unmet(context, unmet)
    outcomes += [each.outcome for each in tried]
    search = None if settings.unwitnessed == "off" else _search(context, runner, [*checks.values()])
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


def _supplied(
    context: CycleContext, checks: dict[str, Check], tree: Oid, known: set[Oid]
) -> list[Case]:
    if not (wanted := context.cycle.mutants):
        return []
    try:
        return mutants.supplied(context, wanted, checks[wanted.check or CRITERION], tree, known)
    except EditError as misfit:
        message = f"The work must supply {counted(wanted.least, 'mutant')} in {wanted.file}"
        detail = f"{misfit.detail}\n\n{mutant_instructions(wanted)}"
        raise _refusal(context, f"{message}, and {misfit}.", detail, [wanted.file]) from None


def _do_nothing(context: CycleContext) -> Outcome:
    """This is the baseline, which has run already."""
    assert context.status.baseline
    verdict, kind = context.status.baseline.verdict, Kind.DO_NOTHING
    met = verdict in kind.expects
    return Outcome(name="no work", kind=kind, check=CRITERION, verdict=verdict, met=met)


def _only_claim(context: CycleContext) -> Case:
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


def _search(context: CycleContext, runner: Runner, checks: list[Check]) -> Search:
    settings, cycle = context.policy.controls, context.cycle
    evidence = {*cycle.acceptance.written, *([cycle.mutants.file] if cycle.mutants else [])}
    paths = {p for p, _, _ in context.work_changes if not any(within(p, each) for each in evidence)}
    changes = [each for each in context.changes(context.start, runner.tree) if each.path in paths]
    searched = [each for each in changes if not matches_any(settings.exempt, each.path)]
    found = unwitnessed.search(runner, checks, searched, settings.budget)
    # Where the criterion passes without any of the work, it can't be asked to miss each part.
    is_required = settings.unwitnessed == "refuse" and cycle.acceptance.before == "fail"
    parts = (*found.unwitnessed, *found.undecided)
    if is_required and (parts or not found.finished):
        message = " ".join(["The policy refuses unwitnessed work.", *found.sentences()])
        detail = "\n".join(map(str, parts))
        raise _refusal(context, message, detail, dict.fromkeys(part.path for part in parts))
    return replace(found, exempt=len(changes) - len(searched))


def _refuse_unsound(context: CycleContext, tree: Oid, check: Check, probed: Probed) -> None:
    """The criterion and the gates are refused as on the staged tree, which they never reach."""
    if probed.unready:
        raise SetupError(probed.cause)
    commands = [each.task.command for each in judging.checks(context)]
    if check.task.command not in commands:
        return
    with context.factory().open(tree, "staged") as workspace:
        judging.judge(context, workspace, Place.STAGED)
    message = (
        f"The check {check.task.name} gave {probed} in a clean checkout of the staged tree, and "
        "then passed there. It is flaky, or a control gives it too little time."
    )
    _blame(context, probed.output)
    raise Refusal(Code.TIMEOUT if probed.timed_out else Code.STAGED_CHECK_FAILED, message)


def _unmet(context: CycleContext, unmet: list[Tried]) -> Refusal:
    lines = [f"{each.kind} {one_line(each.name)}: {each.cause}" for each, _ in unmet]
    more = f"; and {len(lines) - 3} more" if len(lines) > 3 else ""
    verb = "is" if len(unmet) == 1 else "are"
    message = f"{counted(len(unmet), 'control')} {verb} unmet. {'; '.join(lines[:3])}{more}."
    detail = [f"{line}\n{each.output}" for line, each in zip(lines, unmet, strict=True)]
    refusal = _refusal(context, message, "\n".join([*detail, "Unmet:", *lines]))
    # A criterion that a note satisfies stays so, unless the work writes it.
    is_hollow = any(each.kind is Kind.ONLY_CLAIM and each.verdict.clear for each, _ in unmet)
    refusal.final = is_hollow and not context.cycle.acceptance.written
    return refusal


def _refusal(
    context: CycleContext, message: str, detail: str, paths: Iterable[str] = ()
) -> Refusal:
    _blame(context, detail)
    return Refusal(Code.CONTROL_FAILED, message, paths)


def _blame(context: CycleContext, text: str) -> None:
    outputs = context.factory().outputs
    output = outputs.new(f"attempt {context.status.attempts}, controls")
    output.write_text(f"{text.strip()}\n", encoding="utf-8", errors="backslashreplace")
    outputs.blame(output)
