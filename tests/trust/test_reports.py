import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.trust.junit import Mark
from cyclegate.trust.reports import Report, combine, parse_report
from cyclegate.trust.verdicts import Finding, Verdict, verdict_of_exit, worst

JUNIT = """<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite>
<testcase classname="t" name="passes"/>
<testcase classname="t" name="skips"><skipped/></testcase>
{}</testsuite></testsuites>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_junit_gives_each_tests_mark(encoding):
    text = JUNIT.format('<testcase classname="t" name="fails"><failure/></testcase>')
    report = parse_report(text.encode(encoding))
    assert report.verdict is Verdict.FAIL
    assert {case.label: case.mark for case in report.tests} == {
        "t.passes": Mark.PASSED,
        "t.skips": Mark.SKIPPED,
        "t.fails": Mark.FAILED,
    }


def test_junit_with_no_test_that_ran_is_no_pass():
    assert parse_report(JUNIT.format("").encode()).verdict is Verdict.PASS
    assert parse_report(b"<testsuite/>").verdict is Verdict.UNSCORABLE


@pytest.mark.parametrize(
    "data",
    [
        b"ok",
        b"{}",
        b'{"verdict": "fine"}',
        b"<html/>",
        b"<testsuite>",
        b"<testsuite>" * 1000,
        b'<!DOCTYPE x [<!ENTITY a "b">]><testsuite/>',
        b'{"verdict": "pass", "findings": [{"a": ' + b"[" * 100_000,
    ],
    ids=range(8),
)
def test_what_is_no_report_is_refused(data):
    with pytest.raises(ValueError):
        parse_report(data)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["text", "start"]), inner),
    max_leaves=6,
)


@given(
    st.binary()
    | st.builds(lambda cut, junk: JUNIT[:cut].encode() + junk, st.integers(0, 200), st.binary())
    | JSON.map(lambda value: json.dumps({"verdict": "fail", "findings": value}).encode())
)
def test_any_bytes_are_a_report_or_refused(data):
    with contextlib.suppress(ValueError):
        assert parse_report(data).verdict in Verdict


@pytest.mark.parametrize("code", [0, 1, 2, 127, 137])
@pytest.mark.parametrize("said", [v for v in Verdict if v is not Verdict.NEEDS_ADJUDICATION])
def test_a_report_never_betters_an_exit_code(code, said):
    by_exit = verdict_of_exit(code)
    assert combine(by_exit, code, Report(said), chained=False) is worst(by_exit, said)


def test_findings_wait_only_where_the_exit_code_is_theirs():
    report = Report(Verdict.NEEDS_ADJUDICATION, (Finding(text="x"),))
    assert combine(Verdict.FAIL, 1, report, chained=False) is Verdict.NEEDS_ADJUDICATION
    assert combine(Verdict.FAIL, 1, report, chained=True) is Verdict.FAIL
    assert combine(Verdict.FAIL, 2, report, chained=False) is Verdict.FAIL
    assert combine(Verdict.PASS, 0, Report(report.verdict), chained=False) is Verdict.FAIL
