"""Which tests make up the criterion of a bug report, and whether a run of them passes.

The criterion is the tests that fail with the reproduction, and didn't fail before it. The other
tests in the same files are left to the gates, so a known failure among them does no harm.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.trust.changes import is_test
from cyclegate.trust.junit import Case, Listing, Mark

Identity = tuple[str, str, str]
"""A ``Case.identity``."""

_DATA = r".*\.(json|jsonl|ya?ml|toml|ini|xml|html|csv|tsv|txt|md|rst|snap|golden)"


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The tests that decide a criterion's verdict."""

    tests: tuple[Identity, ...] = ()
    """Each of these must run and pass."""
    is_open: bool = False
    """Whether every test counts that isn't ``known``. That is so if they couldn't all be named."""
    known: tuple[Identity, ...] = ()
    """The tests that already failed without the reproduction."""
    added: tuple[Identity, ...] = ()
    """The tests that didn't exist without it."""

    def among(self, listing: Listing) -> list[Case]:
        """Return the cases of a run that count."""
        if self.is_open:
            known = set(self.known)
            return [case for case in listing.cases if case.identity not in known]
        tests = set(self.tests)
        return [case for case in listing.cases if case.identity in tests]

    def objection(self, listing: Listing) -> str | None:
        """Return why a run doesn't meet the criterion, or None if it does."""
        cases = self.among(listing)
        if any(case.failed for case in cases):
            return "a test that reproduces the report fails"
        passed = {case.identity for case in cases if case.mark is Mark.PASSED}
        if not passed or not passed.issuperset(self.tests):
            return "a test that reproduces the report didn't run"
        return None

    def opened(self) -> "Selection":
        """Return the selection for a test that has been changed, so that its ids may differ."""
        return Selection(is_open=True, known=self.known)


def newly_failing(before: Listing, after: Listing) -> list[Case]:
    """Return the cases that fail ``after`` the reproduction, and didn't ``before`` it."""
    known = {case.identity for case in before.cases if case.failed}
    return [case for case in after.cases if case.failed and case.identity not in known]


def select(before: Listing, after: Listing) -> Selection:
    """Choose the criterion's tests, from a run without the reproduction and a run with it."""
    failing = newly_failing(before, after)
    tests = _identities(case for case in failing if case.mark is Mark.FAILED)
    old = set(_identities(before.cases))
    added = _identities(
        case for case in after.cases if case.identity not in old and case.mark is not Mark.UNLOADED
    )
    has_unloaded = any(case.mark is Mark.UNLOADED for case in failing)
    return Selection(
        tests=tests[: limits.CRITERION_TESTS],
        is_open=has_unloaded or len(tests) > limits.CRITERION_TESTS,
        known=_identities(case for case in before.cases if case.failed),
        added=added[: limits.CRITERION_TESTS],
    )


def _identities(cases: Iterable[Case]) -> tuple[Identity, ...]:
    return tuple(dict.fromkeys(case.identity for case in cases))


def is_listed(case: Case, listing: Listing) -> bool:
    """Return whether another command ran a test too. It may have started from another folder."""
    group = case.classname.rpartition(".")[2]
    for other in listing.cases:
        is_same = other.name == case.name and other.classname.rpartition(".")[2] == group
        if is_same and other.mark is not Mark.SKIPPED:
            return True
    return False


def runnable(paths: Sequence[str]) -> list[str]:
    """Return the paths to give the test runner, leaving out the tests' data and helpers."""
    code = [path for path in paths if not re.fullmatch(_DATA, path)]
    tests = [path for path in code if is_test(posixpath.basename(path))]
    return tests or code or list(paths)
