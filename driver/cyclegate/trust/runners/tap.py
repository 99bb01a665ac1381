"""Reads the Test Anything Protocol, as tap, tape, AVA, Bats, Node and Perl print it.

Some of them print a line for each test, and others one for each assertion. An assertion's text
often holds the values that it compared, so it can't be matched between runs. A test fails if any
of its assertions does, and those that pass are only counted.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from cyclegate.trust.junit import Case, Failure, Listing, Mark, is_script
from cyclegate.trust.runners.failures import UNFINISHED, describe, failure_of, joined

ASSERTION = "(assertion)"

_VERSION = re.compile(r"^TAP version \d+$", re.MULTILINE)
_PLAN = re.compile(r"^1\.\.(\d+)(?: +#.*)?$", re.MULTILINE)
_POINT = re.compile(r"((?: {4})*)(not )?ok(?: \d+|(?= -))( - | |$)(.*)")
_DIRECTIVE = re.compile(r"(?:^| )# *(?:(skip|todo)\w*\b|time=).*", re.IGNORECASE)
_SUBTEST = re.compile(r" *# Subtest: (.*)")
_TOTALS = re.compile(r"(tests|pass|fail) +\d+$|Looks like you failed")
_BAIL_OUT = re.compile(r"^ *Bail out!", re.MULTILINE)
_TAPE_POINT = re.compile(r"^(not )?ok \d+ (?!- )", re.MULTILINE)
_AVA_MODULE = re.compile(
    r"(\S+) exited (?:with a non-zero|due to) .*|No tests found in (\S+?),?( .*)?"
)
_AVA_UNCAUGHT = re.compile(r"\w*Error\b.*: ")


class _Point(Struct):
    """A line that starts with "ok" or "not ok"."""

    name: str
    mark: Mark
    is_test: bool = False
    """Whether it is known to be more than an assertion."""
    children: list["_Point"] = []
    notes: list[str] = []
    """How it failed: its block of YAML or, without one, the comments below it."""
    has_yaml: bool = False
    heading: str = ""
    """The last comment above it, which is where tape puts the name of a test."""


def read(text: str) -> Listing | None:
    plans = [int(count) for count in _PLAN.findall(text)]
    has_version = bool(_VERSION.search(text))
    if not (plans or has_version):
        return None
    points, last_comment = _parse(text)
    if not (points or has_version):
        return None
    crashed = not plans or sum(plans) != len(points)
    if has_version and (_TAPE_POINT.search(text) or not points):
        points = _under_headings(points, unfinished=last_comment if crashed else "")
    cases = [case for point in _with_ava_modules(points) for case in _cases(point, ())]
    gap = "it bailed out" if _BAIL_OUT.search(text) else ""
    failed = crashed or bool(gap) or any(case.failed for case in cases)
    return Listing(tuple(cases), failed, gap, crashed=crashed)


def _parse(text: str) -> tuple[list[_Point], str]:
    """Return the outermost points, and the last comment. A subtest comes before its own point."""
    levels: dict[int, list[_Point]] = defaultdict(list)
    subtests: set[str] = set()
    latest, comment, yaml_indent = _Point("", Mark.PASSED), "", None
    for line in text.split("\n"):
        indent = len(line) - len(line.lstrip(" "))
        if yaml_indent is not None and (indent >= yaml_indent or not line.strip()):
            if line == f"{' ' * yaml_indent}...":
                yaml_indent = None
            elif not line.lstrip().startswith("duration_ms:"):
                latest.notes.append(line[yaml_indent:])
            continue
        yaml_indent = None
        if line.strip() == "---" and indent:
            yaml_indent, latest.has_yaml = indent, True
        elif match := _POINT.fullmatch(line):
            latest = _point(match[4], is_ok=not match[2])
            latest.children, latest.heading = levels.pop(indent + 4, []), comment
            latest.is_test = bool(latest.children) or latest.name in subtests
            levels[indent].append(latest)
        elif match := _SUBTEST.fullmatch(line):
            subtests.add(match[1])
        elif line.startswith("# "):
            comment = line[2:]
            if not latest.has_yaml and not _TOTALS.match(comment):
                latest.notes.append(comment)
    return levels[0], comment


def _point(description: str, *, is_ok: bool) -> _Point:
    directive = _DIRECTIVE.search(description)
    name = description[: directive.start()] if directive else description
    word = (directive[1] or "").lower() if directive else ""
    if word == "todo" or (word == "skip" and is_ok):
        return _Point(name, Mark.SKIPPED)
    return _Point(name, Mark.PASSED if is_ok else Mark.FAILED)


def _under_headings(assertions: list[_Point], unfinished: str) -> list[_Point]:
    """Group tape's assertions into tests. An exception ends its run in the ``unfinished`` one."""
    tests: dict[str, _Point] = {}
    for each in assertions:
        test = tests.setdefault(each.heading, _Point(each.heading, Mark.PASSED))
        test.children.append(each)
        if each.mark is Mark.FAILED:
            test.mark = Mark.FAILED
    if unfinished:
        test = tests.setdefault(unfinished, _Point(unfinished, Mark.FAILED))
        test.mark, test.notes = Mark.FAILED, [UNFINISHED]
    return list(tests.values())


def _with_ava_modules(points: list[_Point]) -> list[_Point]:
    """Join the two points that AVA prints for a file that throws: the error, and the file."""
    modules, errors, tests = [], [], []
    for point in points:
        if point.mark is not Mark.FAILED:
            tests.append(point)
        elif match := _AVA_MODULE.fullmatch(point.name):
            modules.append(_Point(match[1] or match[2], Mark.FAILED, notes=[point.name]))
        elif _AVA_UNCAUGHT.match(point.name):
            errors.append(point.name)
        else:
            tests.append(point)
    for module in modules:
        module.notes[:0] = errors
    return tests + modules if modules else points


def _cases(point: _Point, above: tuple[str, ...]) -> Iterator[Case]:
    # AVA puts a test's file before its title, but only if it runs several files.
    name = point.name.rpartition(" \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} ")[2]
    if point.mark is Mark.FAILED and is_script(name) and not point.children:
        yield Case(label=name, name=name, file=name, mark=Mark.UNLOADED, failure=_failure(point))
        return
    failure = _failure(point) if point.mark is Mark.FAILED else None
    yield _case((*above, name or ASSERTION), point.mark, failure)
    for child in point.children:
        if child.is_test:
            yield from _cases(child, (*above, name))
        elif child.mark is Mark.PASSED:
            yield _case((*above, name, ASSERTION), Mark.PASSED)


def _case(path: tuple[str, ...], mark: Mark, failure: Failure | None = None) -> Case:
    suite, file = " > ".join(path[:-1]), path[0] if is_script(path[0]) else ""
    label = f"{suite}.{path[-1]}" if suite else path[-1]
    return Case(label=label, suite=suite, name=path[-1], file=file, mark=mark, failure=failure)


def _failure(point: _Point) -> Failure:
    if inside := [_failure(child) for child in point.children if child.mark is Mark.FAILED]:
        return joined(inside)
    notes = "\n".join(point.notes)
    if kind := re.search(r"(?m)^ *(?:name|type): '?(\w*Error)'?$", notes):
        said = re.search(r"(?m)^ *(?:message|error): (?![|>])'?(.*?)'?$", notes)
        return failure_of(type=kind[1], message=said[1] if said else point.name, text=notes)
    return describe(notes if point.is_test or not point.name else f"{point.name}\n{notes}")
