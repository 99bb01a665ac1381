"""The work that a review shows beside the change: discarded tests, kept fixes, a second opinion."""

from collections.abc import Iterator

from msgspec import Struct

from cyclegate.engine.kept_fixes import kept_fixes
from cyclegate.engine.terms import Terms
from cyclegate.git import history
from cyclegate.git.patches import FileDiff
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Maker
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review.agreement import Agreement, agreement
from cyclegate.review.comparison import compare
from cyclegate.trust.reasons import Reason

Diff = tuple[FileDiff, ...]


class DiscardedTest(Struct, frozen=True):
    """A test that was written again."""

    objection: str
    fix_fails_it: bool
    diff: Diff


class KeptFix(Struct, frozen=True):
    """A fix of a cycle that has failed."""

    reason: Reason | None
    """Why it was refused, if it was judged."""
    diff: Diff


class SecondOpinion(Struct, frozen=True):
    agent: str
    is_drafted: bool
    """Whether the second agent's fix is the cycle's work. ``diff`` is then the first agent's."""
    agreement: Agreement | None
    """None if there aren't two fixes to compare."""
    reason: Reason | None
    """Why the second agent's fix doesn't pass, or why there is none."""
    diff: Diff


def discarded_tests(terms: Terms, status: Status) -> Iterator[DiscardedTest]:
    failed = status.evidence.tests.failed_discards
    for number, each in enumerate(status.definition.discarded):
        yield DiscardedTest(each.objection, number in failed, _diff(terms, each.work))


def fixes_of_failed_cycle(terms: Terms, status: Status) -> tuple[KeptFix, ...]:
    """Return the fixes that a report's agent made before its cycle failed, the best first."""
    if status.state is not State.FAILED or not status.registration.reproduces:
        return ()
    return tuple(KeptFix(fix.refusal, _diff(terms, fix.work)) for fix in kept_fixes(terms, status))


def second_opinion(terms: Terms, status: Status) -> SecondOpinion | None:
    opinion, latest = status.candidates.opinion, status.latest
    if not (opinion and latest):
        return None
    is_drafted = latest.maker is Maker.SECOND_AGENT
    other = opinion.work
    if is_drafted:
        by_first = [each for each in status.candidates.earlier if each.maker is Maker.BUILDER]
        other = by_first[-1].work if by_first else None
    diff = _diff(terms, other) if other else ()
    ours, theirs = _code(terms, _diff(terms, latest.work)), _code(terms, diff)
    level = agreement(ours, theirs) if ours and theirs else None
    return SecondOpinion(opinion.agent, is_drafted, level, opinion.reason, diff)


def _diff(terms: Terms, work: ev.Work) -> Diff:
    """Return a diff, which is empty in a clone that lacks the work."""
    if not history.has_all(terms.git, [work.start, work.tree]):
        return ()
    return tuple(compare(terms.git, work.start, work.tree))


def _code(terms: Terms, diff: Diff) -> list[FileDiff]:
    return [file for file in diff if not terms.is_test_side(file.path)]
