"""Reads what ``cargo test`` prints. Its machine-readable formats need a nightly compiler."""

import re
from collections.abc import Iterator

from cyclegate.trust.junit import Case, Failure, Listing, Mark
from cyclegate.trust.runners.failures import UNFINISHED, failure_of

_TARGET = re.compile(
    r"^ +(?:Running (?:unittests )?(?P<file>.+) \(.*/(?P<program>[^/]+)-[0-9a-f]+\)"
    r"|(?P<docs>Doc-tests \S+))$",
    re.MULTILINE,
)
_START = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_END = re.compile(r"^test result: \w+\. \d+ passed; \d+ failed;", re.MULTILINE)
# With one thread, what a test's child processes print comes between the dots and the result.
_TEST = re.compile(r"\btest (\S+|\S+ - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (ignored\b)?")
_FAILED = re.compile(r"^failures:\n((?: {4}.+\n)+)\n\Z", re.MULTILINE)
_OUTPUT = re.compile(r"^---- (.+) stdout ----\n", re.MULTILINE)
_PANIC = re.compile(r"^thread '.*panicked at .*\n(.*)", re.MULTILINE)
_OVERFLOW = re.compile(r"^thread '(.+)'.* has overflowed its stack$", re.MULTILINE)


def read(text: str) -> Listing | None:
    if not (_START.search(text) and _TARGET.search(text)):
        return None
    cases: list[Case] = []
    crashed, gap = False, ""
    for suite, file, count, run in _runs(text):
        if end := _END.search(run):
            found = _finished(suite, file, run[: end.start()])
            if len(found) < count:
                gap = f"cargo counts {count:,} tests in {file or suite} and lists {len(found):,}"
        else:
            found, crashed = _unfinished(suite, file, run), True
        cases += found
    return Listing(tuple(cases), any(case.failed for case in cases), gap, crashed=crashed)


def _runs(text: str) -> Iterator[tuple[str, str, int, str]]:
    """Yield the name, source file, number of tests and output of each run of a test program."""
    targets = list(_TARGET.finditer(text))
    ends = [target.start() for target in targets[1:]] + [len(text)]
    for target, end in zip(targets, ends, strict=True):
        suite, file = target["program"] or target["docs"], target["file"] or ""
        # Doc-tests come in up to two runs, and a target with its own harness has none.
        _, *parts = _START.split(text[target.end() : end])
        for count, run in zip(parts[::2], parts[1::2], strict=True):
            yield suite, file, int(count), run


def _finished(suite: str, file: str, run: str) -> list[Case]:
    progress, *outputs = _OUTPUT.split(run)
    printed = dict(zip(outputs[::2], outputs[1::2], strict=True))
    summary = _FAILED.search(run)
    failed = {line.strip() for line in summary[1].splitlines()} if summary else set()
    cases = []
    for name, ignored in _TEST.findall(progress):
        if name in failed:
            output = printed.get(name, "").partition("\nfailures:\n")[0]
            cases.append(_case(suite, file, name, Mark.FAILED, _failure(output)))
        else:
            cases.append(_case(suite, file, name, Mark.SKIPPED if ignored else Mark.PASSED))
    return cases


def _unfinished(suite: str, file: str, run: str) -> list[Case]:
    """Return what is known of a program that exited or was killed among its tests."""
    cases = []
    for test in _TEST.finditer(run):
        if run.startswith("ok", test.end()):
            cases.append(_case(suite, file, test[1], Mark.PASSED))
        elif run.startswith("FAILED", test.end()):
            cases.append(_case(suite, file, test[1], Mark.FAILED))
    if overflow := _OVERFLOW.search(run):
        failure = failure_of(type="stack overflow", text=overflow[0])
        return [*cases, _case(suite, file, overflow[1], Mark.FAILED, failure)]
    module, failure = file or suite, failure_of(message=UNFINISHED, text=run.strip())
    return [*cases, Case(label=module, file=module, mark=Mark.UNLOADED, failure=failure)]


def _case(suite: str, file: str, name: str, mark: Mark, failure: Failure | None = None) -> Case:
    name = re.sub(r" *\(line \d+\)$", "", name)  # Any edit above a doc-test moves it.
    return Case(
        label=f"{suite}.{name}",
        suite=file or suite,
        classname=suite,
        name=name,
        file=file,
        mark=mark,
        failure=failure,
    )


def _failure(output: str) -> Failure:
    text = re.sub(r"(?m)^(thread '.*') \(\d+\)", r"\1", output.strip())  # Its id always differs.
    if not (panic := _PANIC.search(text)):
        return failure_of(message=text.partition("\n")[0], text=text)
    return failure_of(message=panic[1], text=text)
