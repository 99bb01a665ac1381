"""Reads the report that ``jest --json`` writes."""

import msgspec
from msgspec import Struct

from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.runners.failures import describe

_MARKS = {"passed": Mark.PASSED, "failed": Mark.FAILED}


class _Test(Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []
    failure_messages: list[str] | None = None
    invocations: int = 1


class _File(Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_Test]
    message: str = ""


class _Run(Struct, rename="camel"):
    test_results: list[_File]
    num_total_test_suites: int = 0


def read(text: str) -> Listing | None:
    try:
        run = msgspec.json.decode(text, type=_Run)
    except (msgspec.MsgspecError, RecursionError):
        return None
    cases: list[Case] = []
    crashed = False
    for file in run.test_results:
        tests = [_case(file.name, test) for test in file.assertion_results]
        cases += tests
        if file.status == "failed" and not tests:
            cases.append(_unloaded(file))
        elif file.status == "failed" and not any(case.failed for case in tests):
            crashed = True  # As when `afterAll` throws.
    gap = "jest stopped early" if len(run.test_results) < run.num_total_test_suites else ""
    failed = crashed or any(case.failed for case in cases)
    return Listing(tuple(cases), failed, gap, crashed=crashed)


def _case(file: str, test: _Test) -> Case:
    mark, group = _MARKS.get(test.status, Mark.SKIPPED), " ".join(test.ancestor_titles)
    return Case(
        label=f"{group or file}.{test.title}",
        suite=file,
        classname=group,
        name=test.title,
        file=file,
        mark=mark,
        flaky=mark is Mark.PASSED and test.invocations > 1,
        failure=describe("\n".join(test.failure_messages or ())) if mark is Mark.FAILED else None,
    )


def _unloaded(file: _File) -> Case:
    failure = describe(file.message.rpartition("Test suite failed to run\n")[2])
    return Case(label=file.name, file=file.name, mark=Mark.UNLOADED, failure=failure)
