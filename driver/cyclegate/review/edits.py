"""Fits a person's edit into a revision: beside their earlier edit, and into the frozen test."""

from collections.abc import Mapping

from msgspec.structs import replace

from cyclegate.config.patterns import matches_any
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.errors import Refused
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import listed
from cyclegate.trust.changes import Entry, Oid
from cyclegate.trust.reasons import Code
from cyclegate.trust.reproductions import runnable


def with_edit_placed(project: Project, status: Status, event: ev.Revise) -> ev.Revise:
    """Return the event for an edit of the last draft. What it does to the frozen test is frozen."""
    version = status.decision.last_draft
    assert version
    base, start = version.draft.base, version.work.start
    terms = Terms(project, project.git, status.id, version.definition, base, start)
    tree = _with_earlier_edit(terms, status, version.work.tree, event.revision.work.tree)
    tests = _edited_tests(terms, version.work.tree, tree)
    work = ev.Work(trees.edit(terms.git, start, tests), tree, is_revised=True)
    event = replace(event, revision=replace(event.revision, work=work))
    registration, test = version.definition.registration, version.definition.reproduction
    if tests and test:
        test = _revised_test(terms, test, work.start)
    elif tests:
        files = [replace(f, entry=tests.get(f.path) or f.entry) for f in registration.files]
        registration = replace(registration, files=tuple(files))
    # An edit that replaces a refused one must also take back what that did to the test.
    has_other_test = status.definition.reproduction != test
    has_other_files = registration.files != status.registration.files
    if tests or has_other_test or has_other_files:
        registration = replace(status.registration, files=registration.files)
        return replace(event, registration=registration, reproduction=test)
    return event


def _with_earlier_edit(terms: Terms, status: Status, drafted: Oid, edited: Oid) -> Oid:
    """Combine two edits of one draft. Only an edit that was refused is replaced by the next."""
    earlier = status.decision.revision
    if not (earlier and earlier.is_edited) or status.state is State.FAILED:
        return edited
    tree, conflicts = trees.merge(terms.git, drafted, edited, earlier.work.tree)
    if conflicts:
        raise Refused(
            f"Nothing was revised: this conflicts with your earlier edit, in {listed(conflicts)}. "
            f"Run `cyclegate run {status.id}` to draft that first, or drop it with "
            f"`cyclegate revise {status.id} --undo`.",
            code=Code.CONFLICT,
        )
    return tree


def _edited_tests(terms: Terms, drafted: Oid, edited: Oid) -> Mapping[str, Entry | None]:
    """Return the files of an edit that belong to the frozen test. The rest is ordinary work."""
    found, closed = {}, terms.off_limits()
    for path, _, new in trees.changes(terms.git, drafted, edited):
        if terms.definition.reproduction is None:
            belongs = path in terms.definition.frozen_paths and new is not None
        else:
            is_in_tests = matches_any(terms.cycle.acceptance.tests, path)
            may_be_written = is_in_tests and not closed.why(path)
            is_in_bounds = may_be_written or path in terms.definition.frozen_paths
            belongs = is_in_bounds and terms.is_test_side(path)
        if belongs:
            found[path] = new
    return found


def _revised_test(terms: Terms, test: ev.Reproduction, start: Oid) -> ev.Reproduction:
    changes = trees.changes(terms.git, terms.base, start)
    present = [change.path for change in changes if change.new]
    return replace(
        test,
        paths=tuple(change.path for change in changes),
        files=tuple(runnable(present)) if test.runner_files else (),
        selection=test.selection.opened() if test.selection else None,
        is_revised=True,
    )
