"""Which tests become a report's criterion."""

from cyclegate.trust.reports import parse_report
from cyclegate.trust.reproductions import select


def listing(**tests):
    cases = "".join(f"<testcase name='{name}'>{body}</testcase>" for name, body in tests.items())
    return parse_report(f"<testsuite>{cases}</testsuite>".encode()).listing


def test_only_the_tests_that_newly_fail_are_the_criterion():
    failure = "<failure/>"
    before = listing(red=failure, corrected="", green="")
    after = listing(red=failure, corrected=failure, green="", new=failure, harmless="")
    selection = select(before, after)
    assert selection.objection(listing(red=failure, corrected="", new="")) is None
    assert selection.objection(listing(red="", corrected=failure, new=""))
    assert selection.objection(listing(red="", corrected="", harmless=""))
