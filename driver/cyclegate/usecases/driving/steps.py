"""The steps from ``registered`` to ``drafted``: one function for each row of the table.

A step returns the event that it has earned, or None if it has nothing to do. It raises Refusal if
the work is at fault, and Delay or SetupError if nobody is. ``driver`` logs what comes of it.
"""

import hashlib
from collections.abc import Callable

import msgspec

from cyclegate.core import events as ev
from cyclegate.core import messages
from cyclegate.core.bounds import Violation, out_of_bounds
from cyclegate.core.changes import FILE, Entry, Oid
from cyclegate.core.reasons import Code, Refusal
from cyclegate.core.states import State
from cyclegate.core.text import listed, well_formed
from cyclegate.effects.git import diffs, trees
from cyclegate.usecases.controls.of_cycle import run_controls
from cyclegate.usecases.driving import bounding, building, judging, records, waiting
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.dispatch import workers_for
from cyclegate.usecases.running import shares
from cyclegate.usecases.running.checking import gates_of


def baseline(course: Course) -> ev.Event:
    if unlanded := waiting.unlanded(course.project, course.status):
        return ev.Wait(waiting_for=unlanded)
    course.base = course.project.tip(course.status.branch)
    start = _with_frozen_files(course)
    workshop = course.workshop(0)
    with workshop.open(start, "baseline") as bench:
        # Before a build is paid for.
        for gate in gates_of(course.policy):
            if not workers_for(course, gate):
                bench.require_program(gate.task)
        result = None if course.cycle.acceptance.written else judging.take_baseline(course, bench)
    return ev.Baseline(base=course.base, start=start, sandbox=workshop.sandbox.level, result=result)


def build(course: Course) -> ev.Event | None:
    if course.status.carried:
        return ev.Build(work=building.carry(course, course.status.carried))
    return ev.Build(work=building.build(course)) if course.cycle.build else None


def bound(course: Course) -> ev.Event:
    work, last = course.work, course.status.refusal
    if last and work.tree in course.status.refused_trees:
        message = f"{last.message} The next attempt gave a tree that was already refused."
        raise Refusal(last.code, message, last.paths, final=True)
    if not course.work_changes:
        if course.status.registration.every:
            return ev.Settle()
        ignored = [f"Git ignores what it made: {listed(work.ignored)}."] if work.ignored else []
        raise Refusal(
            Code.NO_CHANGE, " ".join(["The work changed nothing.", *ignored, *work.notes])
        )
    allow = (*course.cycle.allow, *course.cycle.acceptance.written)
    found = bounding.stray(course.git, course.work_changes, allow, course.off_limits())
    if course.status.preapproved and not found:  # An exact path that it gave itself opens nothing.
        granted = course.policy.proposals.allow
        found = bounding.stray(course.git, course.work_changes, granted, course.off_limits())
    found += bounding.unfixed(course.git, course.policy.fixed, work.start, work.tree)
    if found:
        raise out_of_bounds("The work is", found)
    return ev.Bound()


def gate(course: Course) -> ev.Event:
    if holders := waiting.holders(course.project, course.status):
        return ev.Wait(waiting_for=holders)
    workshop, work, before = course.workshop(), course.work, None
    if course.cycle.acceptance.written:
        with course.workshop(0).open(judging.criterion_tree(course), "baseline") as bench:
            before = judging.take_baseline(course, bench)
    if course.bench and shares.outdated(course.git, workshop.settings, work.start, work.tree):
        course.release()
    bench = course.bench or course.held.enter_context(workshop.open(work.tree, "workspace"))
    results = judging.judge(course, bench, staged=False)
    return ev.Gate(results=results, sandbox=workshop.sandbox.level, baseline=before)


def record(course: Course) -> ev.Event:
    if paths := [each.path for each in course.cycle.records]:
        off_limits = course.off_limits()
        if found := [Violation(path, why) for path in paths if (why := off_limits.why(path))]:
            raise out_of_bounds("A record is", found, final=True)
    tree, additions = records.apply_records(course)
    if found := bounding.unfixed(course.git, course.policy.fixed, course.work.tree, tree):
        raise out_of_bounds("A record is", found, final=True)
    return ev.Record(tree=tree, additions=additions)


def stage(course: Course) -> ev.Event:
    tree = course.status.recorded
    assert tree
    controls = run_controls(course, tree)
    text = records.cycle_record(course, tree, controls)
    if course.policy.records.commit:
        blob = Entry(FILE, trees.write_blob(course.git, text.encode()))
        registered = course.status.registration.file.entry
        tree = trees.edit(
            course.git, tree, dict(zip(_own(course), (registered, blob), strict=True))
        )
    _require_declared(course, tree)
    return ev.Stage(tree=tree, record=text, controls=controls)


def verify(course: Course) -> ev.Event:
    tree, rulings = course.status.staged, records.rulings_addition(course)
    assert tree
    if rulings and rulings not in course.status.additions:
        return ev.Replay()  # They were made since the records were applied, and must land too.
    workshop = course.workshop()
    with workshop.open(tree, "staged") as bench:
        results = judging.judge(course, bench, staged=True)
    return ev.Verify(tree=tree, results=results, sandbox=workshop.sandbox.level)


def draft(course: Course) -> ev.Event:
    git, tree, anchor = course.git, course.status.staged, course.project.log.ledger.tip
    assert tree and anchor
    body = messages.body(course.cycle.title, course.cycle.goal)
    commit = trees.commit(git, tree, [course.base], messages.with_trailers(body, course.id, anchor))
    change = diffs.fingerprint(git, course.base, tree, context=0)
    paths = tuple(well_formed(change.path) for change in course.changes(course.base, tree))
    return ev.Drafted(
        draft=ev.Draft(commit, tree, course.base, digest(course, body), change), paths=paths
    )


STEPS: dict[State, Callable[[Course], ev.Event | None]] = {
    State.REGISTERED: baseline,
    State.BASELINED: build,
    State.BUILT: bound,
    State.BOUNDED: gate,
    State.GATED: record,
    State.RECORDED: stage,
    State.STAGED: verify,
    State.VERIFIED: draft,
}


def _with_frozen_files(course: Course) -> Oid:
    """The base's tree with the frozen files, which never overwrite a newer copy of the owner's."""
    registration = course.status.registration
    guarded = [*registration.files, *[registration.file] * course.policy.records.commit]
    now = trees.entries(course.git, course.base, [file.path for file in guarded])
    if changed := [f.path for f in guarded if now.get(f.path) not in (f.was, f.entry)]:
        message = (
            f"{registration.branch} has changed {listed(changed)} since the cycle froze it. "
            "Register the cycle again, under a new id."
        )
        raise Refusal(Code.CONFLICT, message, changed, final=True)
    return trees.edit(course.git, course.base, {f.path: f.entry for f in registration.files})


def _own(course: Course) -> tuple[str, str]:
    return course.status.registration.file.path, course.layout.record(course.id)


def _require_declared(course: Course, tree: Oid) -> None:
    """Putting a file where the base has a folder, or the reverse, would take other paths away."""
    status = course.status
    declared = {
        *(change.path for change in course.work_changes),
        *(file.path for file in status.registration.files),
        *(addition.path for addition in status.additions),
        *_own(course),
    }
    if extra := [c.path for c in course.changes(course.base, tree) if c.path not in declared]:
        message = (
            f"Staging would also change {listed(extra)}, where a declared path needs the name."
        )
        raise Refusal(Code.CONFLICT, message, extra, final=True)


def digest(course: Course, body: str) -> str:
    """What an approval names. Nothing in it depends on the base, so a clean replay keeps it."""
    status, work = course.status, course.work
    registration = status.registration
    parts = (
        (status.id, registration.branch, registration.text),
        [(file.path, file.entry) for file in (registration.file, *registration.files)],
        body,
        status.additions,
        diffs.fingerprint(course.git, work.start, work.tree, context=3),
    )
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
