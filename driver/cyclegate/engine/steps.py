"""The steps from ``registered`` to ``drafted``, in order. ``landing`` has the last one.

A step returns the event that records its success. It raises Refusal if the work is at fault,
NeedsRuling if the owner must decide that, and Delay or SetupError if something else is in the way.
``driver`` logs the outcome.
"""

from dataclasses import replace

from cyclegate.engine import (
    blaming,
    bounding,
    building,
    digests,
    fixers,
    judging,
    records,
    reproduction,
    sealing,
    waiting,
)
from cyclegate.engine.checking import gates_of
from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.dispatch import Place
from cyclegate.git import diffs, trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed, well_formed
from cyclegate.trust import trailers
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import FILE, Entry, Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.workspace import shares
from cyclegate.workspace.workspace import Workspace


def baseline(context: CycleContext) -> ev.Event:
    """Pin the base at the branch's tip, and run the criterion without the work."""
    if unlanded := waiting.unlanded_prerequisites(context.project, context.status):
        return ev.Wait(waiting_for=unlanded)
    context = replace(context, base=context.tip())
    try:
        start, factory = with_frozen_files(context), context.factory(0)
    except reproduction.Conflict:
        return ev.Unfreeze()
    sealing.require_sealable(context)
    with factory.open(start, "baseline") as workspace:
        _require_programs(context, workspace)
        is_written_later = context.cycle.acceptance.written or context.status.is_reproducing
        result = None if is_written_later else judging.take_baseline(context, workspace)
    return ev.Baseline(base=context.base, start=start, sandbox=factory.sandbox.level, result=result)


def build(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Get the work: carry it over from a submission or an earlier base, or else run the build."""
    context.factory().outputs.set_blame_aside()
    if carried := context.status.carried:
        return ev.Build(work=building.carry(context, carryover, carried))
    return ev.Build(work=building.build(context, carryover))


def bound(context: CycleContext) -> ev.Event:
    """Run the fixers. Check that the work changes something, and only what the cycle allows."""
    built, context = context.work, fixers.apply(context)
    status, work = context.status, context.work
    if status.refusal and work.tree in status.refused_trees:
        last = status.refusal
        context.factory().outputs.blame_as_before()
        message = f"{last.message} The next attempt repeated work that was already refused."
        raise Refusal(last.code, message, last.paths, final=True)
    if not context.work_changes:
        if status.registration.every:
            return ev.Settle()
        ignored = [f"Git ignores what it made: {listed(work.ignored)}."] if work.ignored else []
        message = " ".join(["The work changed nothing.", *ignored, *work.notes])
        raise Refusal(Code.NO_CHANGE, message)
    if found := context.work_violations():
        raise out_of_bounds("The work is", found)
    return ev.Bound(work=None if work == built else work)


def gate(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Run the criterion and the gates on the work, in the build's workspace if it is still open."""
    holds_overlaps = context.policy.landing.overlap == "hold"
    if holds_overlaps and (others := waiting.conflicting(context.project, context.status)):
        return ev.Wait(waiting_for=others)
    factory, work = context.factory(), context.work
    before = judging.take_written_baseline(context)
    if carryover.workspace and _may_check_in_build(context):
        results = judging.judge(context, carryover.workspace, Place.BUILD)
    else:
        if carryover.workspace:
            carryover.release()
        with factory.open(work.tree, "workspace") as workspace:
            results = judging.judge(context, workspace, Place.CHECKOUT)
    return ev.Gate(results=results, sandbox=factory.sandbox.level, baseline=before)


def record(context: CycleContext) -> ev.Event:
    """Apply the cycle's records on top of the work."""
    if paths := [each.path for each in context.cycle.records]:
        off_limits = context.off_limits()
        if found := [Violation(path, why) for path in paths if (why := off_limits.why(path))]:
            raise out_of_bounds("A record is", found, final=True)
    with blaming.holding_verified_work(context):
        tree, additions = records.apply_records(context)
    fixed = context.policy.fixed
    if found := bounding.fixed_folder_violations(context.git, fixed, context.work.tree, tree):
        raise out_of_bounds("A record is", found, final=True)
    return ev.Record(tree=tree, additions=additions)


def stage(context: CycleContext) -> ev.Event:
    """Run the controls, and build the tree to commit from exactly the declared paths."""
    tree = context.status.recorded
    assert tree
    with blaming.holding_verified_work(context):
        controls = context.plugins.controls().run_controls(context, tree)
    text = records.cycle_record(context, tree, controls)
    if context.policy.records.commit:
        cycle_file = context.status.registration.file
        record_file = Entry(FILE, trees.write_blob(context.git, text.encode()))
        own = {cycle_file.path: cycle_file.entry, context.layout.record(context.id): record_file}
        tree = trees.edit(context.git, tree, own)
    _require_declared(context, tree)
    return ev.Stage(tree=tree, record=text, controls=controls)


def verify(context: CycleContext) -> ev.Event:
    """Run the criterion and the gates again, in a clean checkout of the staged tree."""
    tree, rulings = context.status.staged, records.rulings_addition(context)
    assert tree
    if rulings and rulings not in context.status.additions:
        return ev.Replay()  # The owner ruled after the records were applied, and rulings land too.
    factory, place, before = context.factory(), Place.STAGED, None
    if context.status.gated_on:  # The work was rebased, so nothing has run on this base yet.
        try:
            place, before = Place.CHECKOUT, judging.take_late_baseline(context)
        except Refusal:
            return ev.Replay()  # A failure at the baseline step keeps the work for a retry.
    with factory.open(tree, "staged") as workspace:
        results = judging.judge(context, workspace, place)
    return ev.Verify(tree=tree, results=results, sandbox=factory.sandbox.level, baseline=before)


def draft(context: CycleContext) -> ev.Event:
    """Write the commit for the verified tree. No branch moves."""
    git, base = context.git, context.base
    tree, log_tip = context.status.staged, context.project.log.ledger.tip
    assert tree and log_tip
    body, others = digests.message_of(context)
    message = trailers.with_trailers(body, context.id, log_tip, trailers.signed_off(others, None))
    commit = trees.commit(git, tree, [base], message)
    change = diffs.fingerprint(git, base, tree, context=0)
    paths = tuple(well_formed(each.path) for each in context.changes(base, tree))
    union = digests.union_of(context)
    digest = digests.digest(context, union_files=union)
    drafted = ev.Draft(commit, tree, base, digest, change, others, union)
    return ev.Drafted(draft=drafted, paths=paths)


def with_frozen_files(context: CycleContext) -> Oid:
    """Add the frozen files to the base's tree, unless that would overwrite a newer version."""
    registration = context.status.registration
    guarded = [*registration.files, *([registration.file] if context.policy.records.commit else [])]
    now = trees.entries(context.git, context.base, [file.path for file in guarded])
    if changed := [f.path for f in guarded if now.get(f.path) not in (f.was, f.entry)]:
        message = (
            f"{registration.branch} has changed {listed(changed)} since the cycle froze it. "
            "Freeze it again with `cyclegate register --replace`."
        )
        raise Refusal(Code.CONFLICT, message, changed, final=True)
    if context.status.reproduction:
        return reproduction.on_new_base(context)
    return trees.edit(context.git, context.base, {f.path: f.entry for f in registration.files})


def _require_programs(context: CycleContext, workspace: Workspace) -> None:
    """Raise SetupError for a gate's or a fixer's missing program, before a build is paid for."""
    local = [gate.task for gate in gates_of(context.policy) if not context.workers_for(gate)]
    for task in (*local, *fixers.tasks(context.policy)):
        workspace.require_program(task)


def _may_check_in_build(context: CycleContext) -> bool:
    """Whether the build's workspace has all of the work, and what the checks need for it."""
    work, settings = context.work, context.policy.workspace
    if work.fixed or context.cycle.acceptance.sealed:
        return False
    return not shares.outdated(context.git, settings, work.start, work.tree)


def _require_declared(context: CycleContext, tree: Oid) -> None:
    """Putting a file where the base has a folder, or the reverse, would remove other paths."""
    declared = context.declared_paths | {context.layout.record(context.id)}
    if extra := [c.path for c in context.changes(context.base, tree) if c.path not in declared]:
        message = f"Staging would also change {listed(extra)}, to make room for a declared path."
        raise Refusal(Code.CONFLICT, message, extra, final=True)
