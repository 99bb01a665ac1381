"""`retry`: fresh attempts for a cycle that has stopped, and the ways to loosen it for them.

Only the owner can widen a cycle or excuse it from having a test. No cycle file can say either.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from cyclegate.backlog import reports
from cyclegate.config.patterns import clean_pattern
from cyclegate.engine.kept_fixes import kept_fixes
from cyclegate.engine.project import Project, parse_cycle
from cyclegate.engine.terms import Terms, off_limits
from cyclegate.errors import BadInput
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review.decisions import clean_note, decide
from cyclegate.trust.bounds import grants


def retry(
    project: Project,
    cycle_id: str,
    note: str | None = None,
    *,
    new_test: bool = False,
    no_test: bool = False,
    allow: Sequence[str] = (),
) -> Status:
    """Give a failed, rejected or reverted cycle a new set of attempts."""
    status = project.log.read()[cycle_id]
    event = retry_event(project, status, note, new_test=new_test, no_test=no_test, allow=allow)
    return decide(project, status.id, event, seen=status)


def retry_event(
    project: Project,
    status: Status,
    note: str | None,
    *,
    new_test: bool = False,
    no_test: bool = False,
    allow: Sequence[str] = (),
) -> ev.Retry:
    """Return the event for a retry. Raises WrongState if the cycle can't have one.

    A report's cycle takes up the policy's ``[backlog]`` as it is now. If the cycle's terms change,
    the fixes that it has already paid for are tried first.
    """
    event = ev.Retry(note=note and clean_note(note), new_test=new_test, cycle=status.id)
    apply(status, event)  # Raises in the wrong state.
    if no_test and (new_test or not status.registration.reproduces):
        raise BadInput(
            "Nothing was retried: --no-test is for a cycle from `add`, and can't go with "
            "--new-test. To change another cycle's criterion, use `register --replace`.",
            code="usage",
        )
    old = status.registration
    also_allow = dict.fromkeys([*old.also_allow, *_allowable(project, status, allow)])
    registration = replace(
        reports.with_current_backlog(project, status),
        also_allow=tuple(also_allow),
        no_test=no_test or (old.no_test and not new_test),
    )
    if registration != old:
        test = _test_under(registration, status)
        event = replace(event, registration=registration, reproduction=test)
    if registration != old or new_test:
        event = replace(event, fixes=_fixes_to_try(project, status))
    return event


def _allowable(project: Project, status: Status, paths: Sequence[str]) -> list[str]:
    """Return the paths as patterns. Raises BadInput for one that no cycle could change."""
    if not paths:
        return []
    try:
        patterns = [clean_pattern(path) for path in paths]
    except ValueError as error:
        raise BadInput(f"Nothing was retried. --allow: {error}.", code="usage") from None
    tip = project.tip(status.branch)
    rules = project.rules(tip)
    granted = grants(patterns, rules.policy.protect, rules.policy.grantable)
    closed = off_limits(project, rules, tip, set())._replace(granted=granted)
    for path in patterns:
        if why := closed.why(path):
            raise BadInput(
                f"Nothing was retried, because {path} is {why}. A protected file can be allowed "
                "by its exact path, if the policy lists it in `grantable`."
            )
    return patterns


def _test_under(registration: ev.Registration, status: Status) -> ev.Reproduction | None:
    """Return the frozen test again if its command has changed, as that may rename its tests."""
    test, path = status.definition.reproduction, registration.file.path
    old, new = (parse_cycle(each.text, path) for each in (status.registration, registration))
    if test and test.selection and old.acceptance.run != new.acceptance.run:
        return replace(test, selection=test.selection.opened())
    return None


def _fixes_to_try(project: Project, status: Status) -> tuple[ev.Work, ...]:
    is_due = status.state is State.FAILED and not status.decision.revision
    if not (is_due and status.latest and status.latest.base):
        return ()
    if status.registration.reproduces:
        return tuple(fix.work for fix in kept_fixes(Terms.of(project, status), status))
    return () if status.registration.rounds else (status.latest.work,)
