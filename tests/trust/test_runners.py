"""The edges of the readers. tests/onboarding/test_stacks.py runs them on the real runners."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.trust.reports import parse_output, parse_report, readable
from cyclegate.trust.verdicts import Verdict

LINES = (
    *("TAP version 14", "1..2", "ok 1 - a", "    not ok 1 - b", "ok 2 c # SKIP", "  ---", "  ..."),
    *("# Subtest: a", "# a", "running 1 test", "     Running a.rs (t/a-0f)", "test a ... ", "ok"),
    *("test result: ok. 1 passed; 0 failed;", "failures:", "    a", "", "a (b.C) ... ", "=" * 70),
    *("FAIL: a (b.C)", "-" * 70, "Ran 1 test in 0.0s", '{"Action":"run","Test":"A"}', "{", "\0"),
    *('{"Action":"fail","Package":"p"}', '{"Action":1}', "FAIL\tp [build failed]"),
)


@given(st.lists(st.sampled_from(LINES), max_size=25))
def test_no_output_breaks_a_reader_or_passes_with_a_failed_test(lines):
    report = parse_output("\n".join(lines))
    if report and any(case.failed for case in report.tests):
        assert report.verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("1..2\nok 1\nok 2\n", Verdict.PASS),
        ("1..1\r\n\x1b[32mok 1 a\x1b[0m\r\n", Verdict.PASS),
        ("1..1\nok 1 a\nok 1 b\n1..1\n", Verdict.PASS),
        ("1..2\nok 1 a\nnot ok 2 b # TODO\n", Verdict.PASS),
        ("1..2\nok 1 a\n", Verdict.FAIL),
        ("TAP version 13\nok 1 - a\n", Verdict.FAIL),
        ("1..1\nok 1 a\nBail out!\n", Verdict.FAIL),
        ("1..2\nok 1 a\nnot ok 2 b # SKIP\n", Verdict.FAIL),
        ("1..1\nok 1 a # skip\n", Verdict.UNSCORABLE),
    ],
)
def test_tap_passes_only_if_it_keeps_to_its_plan(text, verdict):
    assert parse_output(text).verdict is verdict


@pytest.mark.parametrize(
    "text", ["ok 1 file was checked\n", "1..5\n", "running 3 tests\n", "ok  \tpkg\t0.1s\n", "{}"]
)
def test_other_output_is_no_list(text):
    assert parse_output(text) is None


@pytest.mark.parametrize("stray", [b"&#27;", b"&#x1B;", b"\x1b", b"\0", b"&#0;", b"\xff"])
def test_a_stray_character_in_a_report_is_no_error(stray):
    xml = b"<testsuite><testcase name='a'><failure>b%sc</failure></testcase></testsuite>" % stray
    [case] = parse_report(xml).tests
    assert case.failure.text == "b\N{REPLACEMENT CHARACTER}c"


def test_gos_events_are_saved_as_the_output_of_the_tests_that_failed():
    events = [("A", "output", "fine\\n"), ("A", "pass", ""), ("B", "output", "bad\\n")]
    lines = ('{"Test":"%s","Action":"%s","Output":"%s"}' % event for event in events)  # noqa: UP031
    assert readable("\n".join(lines)) == "bad\n"
