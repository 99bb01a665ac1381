"""Decides whether a test fails with the work in the same way as it does on the base.

A test that already fails can hide new breakage: at an earlier assertion, in another subtest, or in
its teardown. So all that the runner says about the failure is compared, apart from what changes
from run to run or moves when code is edited.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

from cyclegate.text import without_colours
from cyclegate.trust.junit import CUT, Failure

_INCIDENTAL = r"""(?mx)
      \b0x[0-9a-fA-F]{5,}\b                               # an address
    | (?<=\.)(?P<extension>[A-Za-z]\w{0,5})(?::\d+){1,2}  # a line and a column, after a file's name
    | (?<=\bline\ )\d+
    | ^[>\ ]*\d+\ ?\|                                     # a line's number, beside its code
    | (?:/var)?/tmp/[^\s'"/:)]*(?:/pytest-\d+)?           # a temporary folder
    | \b\d+\.\d+\ ?(?:s|secs?|seconds)\b | \b[\d.]+\ ?[mµn]s\b
    | \b\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d\.\d+
"""
_CODE_BESIDE_FAILURE = r" *\d+ \|( .*)?| *\| *\^? *"
_FAILED_SUBTEST = r"(?m)^SUBFAILED.*?\S+::\S+"


class Likeness(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()


def likeness(work: Failure | None, base: Sequence[Failure | None]) -> Likeness:
    """Compare a test's failure with the work to its failures in two runs on the base.

    Another exception or message is ``DIFFERENT``. If only the details differ, the work may just
    have moved some code, so that is ``UNKNOWN``. So is a failure that the runner doesn't describe.
    """
    first, second = base
    if not (work and first and second):
        return Likeness.UNKNOWN
    headline = _compare(_headline(work), _headline(first), _headline(second))
    if headline is not Likeness.SAME:
        return headline
    if not (work.message or work.text) or CUT in work.text:
        return Likeness.UNKNOWN
    details = _compare(_details(work), _details(first), _details(second))
    return Likeness.SAME if details is Likeness.SAME else Likeness.UNKNOWN


def failed_subtests(output: str) -> frozenset[str]:
    """Return the subtests that pytest says have failed. Its report doesn't say which they are."""
    return frozenset(re.findall(_FAILED_SUBTEST, without_colours(output)))


def _compare(work: str, first: str, second: str) -> Likeness:
    """Compare texts word by word. A word that differs between the base's runs may be anything."""
    ours, one, other = _words(work), _words(first), _words(second)
    if ours in (one, other):
        return Likeness.SAME
    if len(one) != len(other):
        return Likeness.UNKNOWN
    if len(ours) != len(one):
        return Likeness.DIFFERENT if one == other else Likeness.UNKNOWN
    for word, in_one, in_other in zip(ours, one, other, strict=True):
        if in_one == in_other and word != in_one:
            return Likeness.DIFFERENT
    return Likeness.SAME


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", re.sub(_INCIDENTAL, r"\g<extension>", text))


def _headline(failure: Failure) -> str:
    return f"{failure.is_error} {failure.type} {failure.message}"


def _details(failure: Failure) -> str:
    """Return a failure's text without the code that a runner shows around the failing lines.

    pytest shows a test as far as the line that failed. That part stays, because it tells two
    assertions apart that read the same.
    """
    is_pytest = "\nE  " in failure.text
    kept, is_in_test = [], False
    for line in failure.text.splitlines():
        if re.match(r" +(async )?def test", line):
            is_in_test = True
        elif not line.startswith(" ") and line:
            is_in_test = False
        is_other_code = is_pytest and line.startswith(" ") and not is_in_test
        if not is_other_code and not re.fullmatch(_CODE_BESIDE_FAILURE, line):
            kept.append(line)
    return "\n".join(kept)
