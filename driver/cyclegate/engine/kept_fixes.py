"""Finds a report's earlier fixes, to show them or to check them again without a new build."""

from cyclegate.engine.terms import Terms
from cyclegate.git import history
from cyclegate.lifecycle.candidates import Candidate, Maker
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.trust.reasons import Code

_PROMISE = (Code.CONTROL_FAILED, Code.ACCEPTANCE_FAILED, None, Code.STAGED_CHECK_FAILED)
"""Why a fix may have stopped, from the most promising cause. None means that it wasn't judged."""


def kept_fixes(terms: Terms, status: Status) -> list[Candidate]:
    """Return the different fixes since the last draft, the best first.

    Each is without its edits to existing tests, so that it applies beside any frozen test.
    """
    latest = [status.latest] if status.latest else []
    by_code: dict[object, Candidate] = {}
    for candidate in reversed([*status.candidates.earlier, *latest]):
        if candidate.was_drafted:
            break
        sides = [candidate.work.start, candidate.work.tree]
        is_fix = candidate.maker in (Maker.BUILDER, Maker.SECOND_AGENT) and candidate.base
        if is_fix and history.has_all(terms.git, sides):
            work = terms.without_edits_to_tests(candidate.work)
            if changes := terms.changes(work):
                by_code.setdefault(tuple(changes), replace(candidate, work=work))
    return sorted(by_code.values(), key=_rank)


def _rank(fix: Candidate) -> int:
    code = fix.refusal.code if fix.refusal else None
    if code in _PROMISE:
        return _PROMISE.index(code)
    return len(_PROMISE) + (code is Code.OUT_OF_BOUNDS)
