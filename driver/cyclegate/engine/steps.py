"""The steps from ``registered`` to ``drafted``, in order. ``landing`` has the last one.

A step returns the event that records its success. It raises Refusal if the work is at fault,
NeedsRuling if the owner must decide that, and Delay or SetupError if something else is in the way.
``driver`` logs the outcome.
"""

from collections.abc import Iterator

from cyclegate.engine import (
    baselines,
    blaming,
    bounding,
    building,
    fixers,
    judging,
    line,
    owners_edits,
    records,
    test_side,
    waiting,
)
from cyclegate.engine.conflicts import conflicting
from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.judging import Place
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import diffs, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Maker
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed, well_formed
from cyclegate.trust import trailers
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import FILE, Entry, Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import ruled_result
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace import shares
from cyclegate.workspace.workspace import Workspace


def baseline(context: CycleContext) -> ev.Event:
    """Pin the base at the branch's tip, and run the criterion without the work."""
    status = context.status
    if unlanded := waiting.unlanded_prerequisites(context.project, status):
        return ev.Wait(waiting_for=unlanded)
    terms = context.terms.moved_to(context.tip())
    base = replace(context, terms=terms).base()
    result = baselines.before_work(terms, base, was_met=bool(status.baseline and status.latest))
    sandbox = base.factory.sandbox.level
    return ev.Baseline(base=terms.base, start=terms.start, sandbox=sandbox, result=result)


def build(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Get the work: carry it over from a submission or an earlier base, or else run the build."""
    if carried := context.status.candidates.carried:
        return ev.Build(work=building.carry(context, carryover, carried))
    return ev.Build(work=building.build(context, carryover))


def bound(context: CycleContext) -> ev.Event:
    """Run the fixers. Check that the work changes something, and only what the cycle allows."""
    status, terms, built = context.status, context.terms, context.work
    work = built
    if status.latest and status.latest.maker is Maker.BUILDER and not status.latest.was_verified:
        work = owners_edits.restored(terms, status.decision, work)
    work = fixers.apply(terms, context.base(work).factory, work)
    if (last := status.refusal) and work.tree in status.attempts.refused_trees:
        message = f"{last.message} The next attempt repeated work that was already refused."
        output = context.project.read_output(status.failing_output)
        raise Refusal(last.code, message, last.paths, final=True, output=output)
    # An empty change finishes a recurring cycle, but in a round it only drops that round.
    if status.registration.every and not status.round and not terms.changes(work):
        return ev.Settle()
    require_in_bounds(terms, work)
    return ev.Bound(work=None if work == built else work)


def require_in_bounds(terms: Terms, work: ev.Work) -> None:
    """Raise Refusal if the work is empty, or changes what it may not."""
    if not terms.changes(work):
        sentences = ["The work changed nothing."]
        if work.ignored:
            sentences.append(f"Git ignores what it made: {listed(work.ignored)}.")
        output = terms.project.read_output(work.output)
        raise Refusal(Code.NO_CHANGE, " ".join([*sentences, *work.notes]), output=output)
    if found := terms.violations(work):
        raise out_of_bounds("The work is", found)


def gate(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Run the criterion and the gates on the work, in the build's workspace if it is still open."""
    terms, tested = context.terms, context.under_test()
    holds_overlaps = terms.policy.landing.overlap == "hold"
    if holds_overlaps and (others := conflicting(context.project, context.status)):
        return ev.Wait(waiting_for=others)
    before = baselines.after_work(tested) if terms.cycle.acceptance.written else None
    if carryover.workspace and not _may_check_in(carryover.workspace, tested):
        carryover.release()
    results, tests = test_side.first_run(tested, carryover.workspace)
    results += tuple(_run_reviewers(context, Place.CHECKOUT))
    sandbox = tested.base.factory.sandbox.level
    return ev.Gate(results=results, sandbox=sandbox, baseline=before, tests=tests)


def record(context: CycleContext) -> ev.Event:
    """Apply the cycle's records on top of the work."""
    terms, tested = context.terms, context.under_test()
    if paths := [each.path for each in terms.cycle.records]:
        off_limits = terms.off_limits()
        if found := [Violation(path, why) for path in paths if (why := off_limits.why(path))]:
            raise out_of_bounds("A record is", found, final=True)
    with blaming.holding_verified_work(tested):
        tree, additions = records.apply_all(
            terms, tested.base.factory, tested.work, context.status.decision
        )
    fixed = terms.policy.fixed
    if found := bounding.fixed_folder_violations(terms.git, fixed, tested.work.tree, tree):
        raise out_of_bounds("A record is", found, final=True)
    return ev.Record(tree=tree, additions=additions)


def stage(context: CycleContext) -> ev.Event:
    """Run the controls, and build the tree to commit from exactly the declared paths."""
    status, terms, tested = context.status, context.terms, context.under_test()
    tree = status.evidence.recorded
    assert tree
    with blaming.holding_verified_work(tested):
        controls = context.plugins.controls().run_controls(tested, tree, context.content())
    text = records.cycle_record(terms, status, controls)
    record_path = terms.layout.record(terms.id)
    if terms.policy.records.commit:
        own = {record_path: Entry(FILE, trees.write_blob(terms.git, text.encode()))}
        if not status.registration.reproduces:  # Its cycle file would publish the report.
            own[status.registration.file.path] = status.registration.file.entry
        tree = trees.edit(terms.git, tree, own)
    # Putting a file where the base has a folder, or the reverse, would remove other paths.
    declared = terms.declared_paths(tested.work, status.evidence.additions) | {record_path}
    if extra := sorted(trees.changed_paths(terms.git, terms.base_tree, tree) - declared):
        message = f"Staging would also change {listed(extra)}, to make room for a declared path."
        raise Refusal(Code.CONFLICT, message, extra, final=True)
    return ev.Stage(tree=tree, record=text, controls=controls)


def verify(context: CycleContext) -> ev.Event:
    """Run the criterion and the gates again, in a clean checkout of the tree that will land."""
    evidence = context.status.evidence
    assert evidence.staged
    rulings = records.rulings_addition(context.terms.layout, context.status.decision.rulings)
    if rulings and rulings not in evidence.additions:
        return ev.Replay()  # The owner ruled after the records were applied, and rulings land too.
    if reused := line.reusable_run(context, evidence.staged):
        return reused
    outcome = line.second_run(context, evidence.staged)
    if isinstance(outcome, ev.Verify):
        results = (*outcome.results, *_run_reviewers(context, Place.STAGED))
        return replace(outcome, results=results)
    alone = _verify_alone(context, evidence.staged)
    if outcome and isinstance(alone, ev.Verify):
        cause = line.find_cause(context, evidence.staged, outcome)
        return replace(alone, interference=cause)
    return alone


def _verify_alone(context: CycleContext, tree: Oid) -> ev.Event:
    evidence, tested = context.status.evidence, context.under_test()
    place, before = Place.STAGED, None
    if tested.edited_tests and not tested.work.ignored:
        place = Place.UNTRIED
    if evidence.gated_on:  # The work was rebased, so nothing has run on this base yet.
        try:
            place, before = Place.UNTRIED, baselines.after_work(tested)
        except Refusal:
            return ev.Replay()  # A failure at the baseline step keeps the work for a retry.
    results = test_side.second_run(tested, tree, place, evidence.tests)
    return ev.Verify(
        tree=tree,
        results=(*results, *_run_reviewers(context, place)),
        sandbox=tested.base.factory.sandbox.level,
        baseline=before,
        base_tree=trees.tree_of(context.terms.git, context.terms.base),
    )


def draft(context: CycleContext) -> ev.Event:
    """Write the commit for the verified tree. No branch moves."""
    git, base, content = context.terms.git, context.terms.base, context.content()
    tree, log_tip = context.status.evidence.staged, context.project.log.ledger.tip
    assert tree and log_tip
    body, others = content.message
    message = trailers.with_trailers(body, context.id, log_tip, trailers.signed_off(others, None))
    drafted = ev.Draft(
        commit=trees.commit(git, tree, [base], message),
        tree=tree,
        base=base,
        digest=content.digest(),
        change=diffs.fingerprint(git, base, tree, context=0),
        trailers=others,
        union=content.union_files,
    )
    changes = trees.changes(git, context.terms.base_tree, tree)
    paths = tuple(well_formed(each.path) for each in changes)
    return ev.Drafted(draft=drafted, paths=paths)


def _run_reviewers(context: CycleContext, place: Place) -> Iterator[Result]:
    """Put the work to the gates that are agents. They come last, because they cost most."""
    terms = context.terms
    for gate in terms.policy.gates:
        if not gate.agent:
            continue
        if not gate.applies_to(terms.changed_paths(context.work)):
            yield judging.skipped(gate.name)
            continue
        rulings = terms.rulings(context.status.decision.rulings)
        result, keys, findings = context.plugins.reviewer().review(context, gate, rulings)
        if keys:
            result = ruled_result(result, keys, rulings)
        if result.verdict is Verdict.NEEDS_ADJUDICATION:
            raise NeedsRuling([finding for finding in findings if finding.key not in rulings])
        if result.verdict is not Verdict.PASS:
            raise Refusal(place.gate_code, f"The gate {gate.name} {result.ending}.")
        yield result


def _may_check_in(workspace: Workspace, tested: WorkUnderTest) -> bool:
    """Whether the build's workspace holds what the first run is to check, and all that it needs."""
    terms, work = tested.terms, tested.work
    if not workspace.working_copy.work == work.tree == tested.first_tree:
        return False
    return not shares.outdated(terms.git, terms.policy.workspace, work.start, work.tree)
