"""The steps from ``registered`` to ``drafted``: one function for each row of the table.

A step returns the event that it has earned, or None if it has nothing to do. It raises Refusal if
the work is at fault, and Delay or SetupError if nobody is. ``driver`` logs what comes of it.
"""

import hashlib
from collections.abc import Callable

import msgspec

from cyclegate.controls.of_cycle import run_controls
from cyclegate.engine import bounding, building, judging, records, waiting
from cyclegate.engine.checking import gates_of
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import workers_for
from cyclegate.git import diffs, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.text import listed, well_formed
from cyclegate.trust import trailers
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import FILE, Entry, Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.workspace import shares


def baseline(context: CycleContext) -> ev.Event:
    if unlanded := waiting.unlanded(context.project, context.status):
        return ev.Wait(waiting_for=unlanded)
    context.base = context.project.tip(context.status.branch)
    start = _with_frozen_files(context)
    factory = context.factory(0)
    with factory.open(start, "baseline") as workspace:
        # Before a build is paid for.
        for gate in gates_of(context.policy):
            if not workers_for(context, gate):
                workspace.require_program(gate.task)
        result = (
            None if context.cycle.acceptance.written else judging.take_baseline(context, workspace)
        )
    return ev.Baseline(base=context.base, start=start, sandbox=factory.sandbox.level, result=result)


def build(context: CycleContext) -> ev.Event | None:
    if context.status.carried:
        return ev.Build(work=building.carry(context, context.status.carried))
    return ev.Build(work=building.build(context)) if context.cycle.build else None


def bound(context: CycleContext) -> ev.Event:
    work, last = context.work, context.status.refusal
    if last and work.tree in context.status.refused_trees:
        message = f"{last.message} The next attempt gave a tree that was already refused."
        raise Refusal(last.code, message, last.paths, final=True)
    if not context.work_changes:
        if context.status.registration.every:
            return ev.Settle()
        ignored = [f"Git ignores what it made: {listed(work.ignored)}."] if work.ignored else []
        raise Refusal(
            Code.NO_CHANGE, " ".join(["The work changed nothing.", *ignored, *work.notes])
        )
    allow = (*context.cycle.allow, *context.cycle.acceptance.written)
    found = bounding.bounds_violations(
        context.git, context.work_changes, allow, context.off_limits()
    )
    if context.status.preapproved and not found:  # An exact path that it gave itself opens nothing.
        granted = context.policy.proposals.allow
        found = bounding.bounds_violations(
            context.git, context.work_changes, granted, context.off_limits()
        )
    found += bounding.fixed_folder_violations(
        context.git, context.policy.fixed, work.start, work.tree
    )
    if found:
        raise out_of_bounds("The work is", found)
    return ev.Bound()


def gate(context: CycleContext) -> ev.Event:
    if holders := waiting.holders(context.project, context.status):
        return ev.Wait(waiting_for=holders)
    factory, work, before = context.factory(), context.work, None
    if context.cycle.acceptance.written:
        with context.factory(0).open(judging.criterion_tree(context), "baseline") as workspace:
            before = judging.take_baseline(context, workspace)
    if context.workspace and shares.outdated(context.git, factory.settings, work.start, work.tree):
        context.release()
    workspace = context.workspace or context.held.enter_context(
        factory.open(work.tree, "workspace")
    )
    results = judging.judge(context, workspace, staged=False)
    return ev.Gate(results=results, sandbox=factory.sandbox.level, baseline=before)


def record(context: CycleContext) -> ev.Event:
    if paths := [each.path for each in context.cycle.records]:
        off_limits = context.off_limits()
        if found := [Violation(path, why) for path in paths if (why := off_limits.why(path))]:
            raise out_of_bounds("A record is", found, final=True)
    tree, additions = records.apply_records(context)
    if found := bounding.fixed_folder_violations(
        context.git, context.policy.fixed, context.work.tree, tree
    ):
        raise out_of_bounds("A record is", found, final=True)
    return ev.Record(tree=tree, additions=additions)


def stage(context: CycleContext) -> ev.Event:
    tree = context.status.recorded
    assert tree
    controls = run_controls(context, tree)
    text = records.cycle_record(context, tree, controls)
    if context.policy.records.commit:
        blob = Entry(FILE, trees.write_blob(context.git, text.encode()))
        registered = context.status.registration.file.entry
        tree = trees.edit(
            context.git, tree, dict(zip(_own(context), (registered, blob), strict=True))
        )
    _require_declared(context, tree)
    return ev.Stage(tree=tree, record=text, controls=controls)


def verify(context: CycleContext) -> ev.Event:
    tree, rulings = context.status.staged, records.rulings_addition(context)
    assert tree
    if rulings and rulings not in context.status.additions:
        return ev.Replay()  # They were made since the records were applied, and must land too.
    factory = context.factory()
    with factory.open(tree, "staged") as workspace:
        results = judging.judge(context, workspace, staged=True)
    return ev.Verify(tree=tree, results=results, sandbox=factory.sandbox.level)


def draft(context: CycleContext) -> ev.Event:
    git, tree, anchor = context.git, context.status.staged, context.project.log.ledger.tip
    assert tree and anchor
    body = trailers.body(context.cycle.title, context.cycle.goal)
    commit = trees.commit(
        git, tree, [context.base], trailers.with_trailers(body, context.id, anchor)
    )
    change = diffs.fingerprint(git, context.base, tree, context=0)
    paths = tuple(well_formed(change.path) for change in context.changes(context.base, tree))
    return ev.Drafted(
        draft=ev.Draft(commit, tree, context.base, digest(context, body), change), paths=paths
    )


STEPS: dict[State, Callable[[CycleContext], ev.Event | None]] = {
    State.REGISTERED: baseline,
    State.BASELINED: build,
    State.BUILT: bound,
    State.BOUNDED: gate,
    State.GATED: record,
    State.RECORDED: stage,
    State.STAGED: verify,
    State.VERIFIED: draft,
}


def _with_frozen_files(context: CycleContext) -> Oid:
    """The base's tree with the frozen files, which never overwrite a newer copy of the owner's."""
    registration = context.status.registration
    guarded = [*registration.files, *[registration.file] * context.policy.records.commit]
    now = trees.entries(context.git, context.base, [file.path for file in guarded])
    if changed := [f.path for f in guarded if now.get(f.path) not in (f.was, f.entry)]:
        message = (
            f"{registration.branch} has changed {listed(changed)} since the cycle froze it. "
            "Register the cycle again, under a new id."
        )
        raise Refusal(Code.CONFLICT, message, changed, final=True)
    return trees.edit(context.git, context.base, {f.path: f.entry for f in registration.files})


def _own(context: CycleContext) -> tuple[str, str]:
    return context.status.registration.file.path, context.layout.record(context.id)


def _require_declared(context: CycleContext, tree: Oid) -> None:
    """Putting a file where the base has a folder, or the reverse, would take other paths away."""
    status = context.status
    declared = {
        *(change.path for change in context.work_changes),
        *(file.path for file in status.registration.files),
        *(addition.path for addition in status.additions),
        *_own(context),
    }
    if extra := [c.path for c in context.changes(context.base, tree) if c.path not in declared]:
        message = (
            f"Staging would also change {listed(extra)}, where a declared path needs the name."
        )
        raise Refusal(Code.CONFLICT, message, extra, final=True)


def digest(context: CycleContext, body: str) -> str:
    """What an approval names. Nothing in it depends on the base, so a clean replay keeps it."""
    status, work = context.status, context.work
    registration = status.registration
    parts = (
        (status.id, registration.branch, registration.text),
        [(file.path, file.entry) for file in (registration.file, *registration.files)],
        body,
        status.additions,
        diffs.fingerprint(context.git, work.start, work.tree, context=3),
    )
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
