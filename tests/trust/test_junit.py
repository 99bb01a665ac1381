"""Shapes from pytest, vitest, jest-junit, Node and CTest are cut down from their real output.

Those of GoogleTest, gotestsum, Gradle and Surefire's reruns are written from their documentation.
"""

import pytest

from cyclegate.trust.junit import Mark
from cyclegate.trust.reports import parse_report
from cyclegate.trust.verdicts import Verdict

P, S, F, U = Mark


def case(attributes="name='a'", inside=""):
    return f"<testcase {attributes}>{inside}</testcase>"


def suite(inside, attributes="name='s'"):
    return f"<testsuite {attributes}>{inside}</testsuite>"


def read(*texts, **options):
    return parse_report(*(text.encode() for text in texts), **options)


GO = "classname='s' name='TestA'"
FAILURE = "<failure/>"


@pytest.mark.parametrize(
    ("cases", "marks"),
    [
        (case("name='a' status='run'"), [P]),
        (case("name='a' status='disabled'"), [S]),
        (case("name='a' status='notrun' result='suppressed'"), [S]),
        (case("name='a' status='run' result='skipped'"), [S]),
        (case("name='a' status='Not Run'"), [S]),
        (case("name='a' status='untested'"), [S]),
        (case("name='a' result='skip'"), [S]),
        (case("name='a' status='fail'"), [F]),
        (case("name='a' status='timed-out'"), [F]),
        (case("name='a' status='notrun'", "<skipped message='Unable to find executable'/>"), [F]),
        (case(inside="<skipped type='todo'/><failure/>"), [S]),
        (case(inside="<skipped/><failure/>"), [F]),
        (case(inside="<flakyFailure><stackTrace/></flakyFailure>"), [P]),
        (case(inside="<failure/><rerunFailure/>"), [F]),
        (case() * 2, [P, P]),
        (case(inside=FAILURE) + case(), [F, P]),
        (case(GO, FAILURE) + case(GO), [P]),
        (case(GO, FAILURE) * 3, [F]),
        (case(GO) + case(GO, FAILURE), [P, F]),
        (case(GO, FAILURE) + case(GO, "<skipped/>"), [F]),
        (case("name='t.a'", "<error message='collection failure'/>"), [U]),
        (case("classname='a.test.ts' name='a.test.ts'", FAILURE), [U]),
        (case("classname='Test suite failed to run' name='a.js'", "<error/>") * 2, [U]),
        (case("classname='' name='TestMain'", FAILURE), [U]),
        (case("classname='p.A' name='initializationError'", FAILURE), [U]),
        (case("name='a.js' status='fail'", FAILURE), [F]),
    ],
)
def test_how_each_case_ended(cases, marks):
    report = read(suite(cases))
    assert [each.mark for each in report.tests] == marks
    assert (report.verdict is Verdict.FAIL) is (max(marks) >= F)


def test_a_rerun_that_passed_is_flaky():
    cases = case(GO, FAILURE) + case(GO) + case(inside="<flakyError/>") + case("name='b'")
    assert [each.flaky for each in read(suite(cases)).tests] == [True, True, False]


def test_pytest_lists_a_test_again_when_its_teardown_fails():
    report = read(suite(case(inside=FAILURE) + case(inside="<error/>"), "name='pytest'"))
    assert [each.mark for each in report.tests] == [F]


def test_a_failure_outside_any_test_fails_the_report():
    assert read(suite(case() + "<error/>")).verdict is Verdict.FAIL


def test_a_folder_is_one_report():
    report = read(suite(case()), "<failsafe-summary/>", suite(case(), "name='t'"))
    assert [each.identity for each in report.tests] == [("s", "", "a"), ("t", "", "a")]
    with pytest.raises(ValueError):
        read(suite(case()), "<testsuite>")


def test_the_workspace_is_no_part_of_an_identity():
    (found,) = read(suite(case("name='a[/w/1/t.py]'")), roots=["/w", "/w/1"]).tests
    assert (found.name, found.label) == ("a[t.py]", "a[/w/1/t.py]")


@pytest.mark.parametrize(
    ("text", "is_complete"),
    [
        (suite(case(), "tests='1'"), True),
        (suite(case(), "tests='many'"), True),
        (suite(case(), "tests='2'"), False),
        (f"<testsuites tests='2'>{suite(case())}</testsuites>", False),
        (suite(case(), "tests='2' skipped='1'"), True),
        (suite(case(), "name='pytest' tests='3'"), True),
        (suite(case() + suite(""), "tests='2'"), True),
        (suite(case(inside="<flakyFailure/>"), "tests='2'"), True),
    ],
)
def test_totals_that_disagree_show_a_gap(text, is_complete):
    assert (not read(text).listing.gap) is is_complete


def test_a_failure_has_every_part_and_both_ends_of_a_long_text():
    xml = f"""<testsuite name="pytest">
    <testcase name="a"><failure type="T" message="one">first /root/a.py</failure>
      <failure message="two">{"x" * 200_000}</failure><system-out>noise</system-out></testcase>
    <testcase name="a"><error message="teardown">last</error></testcase>
    <testcase name="b"/></testsuite>"""
    failed, passed = parse_report(xml.encode(), roots=["/root"]).tests
    assert passed.failure is None
    failure = failed.failure
    assert (failure.type, failure.message, failure.is_error) == ("T", "one\ntwo\nteardown", True)
    assert failure.text.startswith("first a.py\nxxx") and failure.text.endswith("xxx\nlast")
    assert len(failure.text) <= 100_000
