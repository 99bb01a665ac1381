"""How to make a test runner leave out some tests, or run only some.

Nothing here has to be right for a verdict to be safe: the caller reads the new run's own list of
tests. A runner may well select a few more tests than were named, such as those of the same name.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cyclegate.trust.junit import Case, Listing, Mark

SKIP = "CYCLEGATE_SKIP"
"""For any other runner: a file of the tests to leave out, as ``classname.name`` on each line."""

_LONGEST = 100_000
"""Linux takes no argument over 128 KB, and a shell command is one argument."""


class Runner(NamedTuple):
    """One test runner's options for running ``only`` some tests, and for running ``without`` some.

    In each option, ``{each}`` repeats it for every test, and ``{any}`` is a regular expression
    for all of them. With ``{others}`` or ``{any_other}``, it is given the remaining tests instead.
    """

    call: str
    """A regular expression that finds the runner in its command."""
    name: Callable[[Case], str]
    only: str
    without: str
    after: str = ""
    """The argument that the options must follow, if they can't come last."""


def _name(case: Case) -> str:
    return case.name


def _title(case: Case) -> str:
    return case.name.rpartition(" > ")[2].strip()


def _go_test(case: Case) -> str:
    """A failed subtest fails its parent too, so the whole test is selected."""
    return case.name.partition("/")[0]


def _meson_test(case: Case) -> str:
    """Return "project:test", without its suite. A program that prints TAP is selected whole."""
    program = case.classname if case.suite == case.classname and ":" in case.suite else case.name
    return re.sub(r"^.*? [-/] ", "", program)


def _label(case: Case) -> str:
    return case.label


_NODE = r"\b(node|tsx)\b.* --test\b"
_RUNNERS = (
    Runner(r"\bgo test\b", _go_test, "-run=^({any})$", "-skip=^({any})$"),
    Runner(r"\bcargo\b.* test\b", _name, "-- {each}", "-- --exact --skip={each}"),
    Runner(r"\bunittest\b|(manage\.py|django) test\b", _label, "-k*{each}", "-k*{others}"),
    Runner(r"\b(jest|vitest|react-scripts)\b", _title, "-t ({any})$", "-t ^(?!.*({any})$)"),
    Runner(r"mocha\b", _title, "--grep=({any})$", "--grep=^(?!.*({any})$)"),
    Runner(r"\bava\b", _title, "--match=*{each}", "--match=!*{each}"),
    Runner(r"(^| )tap ", _name, "", "--invert --grep=/^({any})$/"),
    # Node 20 has no option to skip tests, so it is told to run the others.
    Runner(_NODE, _title, "--test-name-pattern=({any})$", "--test-skip-pattern=({any})$", "--test"),
    Runner(_NODE, _title, "", "--test-name-pattern=^({any_other})$", "--test"),
    Runner(r"\bctest\b", _name, "-R ^({any})$", "-E ^({any})$"),
    Runner(r"\bmeson test\b", _meson_test, "{each}", "{others}"),
    Runner(r"\bbats\b", _name, "--filter ^({any})$", "--filter ^({any_other})$"),
)


class Selection(NamedTuple):
    """What to add to a runner's command."""

    arguments: Sequence[str] = ()
    after: str = ""
    pytest_options: str = ""
    """These go in a variable, which reaches pytest through any wrapper."""


def only(call: str, tests: Sequence[Case]) -> Selection | None:
    """Return how to make the runner in ``call`` run these tests, or None if that is unknown."""
    if any(case.mark is Mark.UNLOADED for case in tests):
        return None
    if _is_pytest(call, tests):
        names = sorted({case.name.partition("[")[0] for case in tests})
        return Selection(pytest_options=shlex.join(["-k", " or ".join(names)]))
    for runner in _RUNNERS:
        if re.search(runner.call, call):
            return _selection(runner, runner.only, tests, ()) if runner.only else None
    return None


def without(call: str, tests: Sequence[Case], listing: Listing) -> Iterator[Selection]:
    """Yield each way in which the runner in ``call`` may be told to leave out these tests."""
    if _is_pytest(call, tests):
        options = [option for case in tests for option in _pytest_exclusions(case)]
        yield Selection(pytest_options=shlex.join(options))
        return
    others = [case for case in listing.cases if case not in tests]
    for runner in _RUNNERS:
        if re.search(runner.call, call):
            selection = _selection(runner, runner.without, tests, others)
            if selection:
                yield selection


def _selection(
    runner: Runner, options: str, tests: Sequence[Case], others: Sequence[Case]
) -> Selection | None:
    is_for_others = "other" in options
    names = sorted(set(map(runner.name, others if is_for_others else tests)))
    pattern = "|".join(re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", name) for name in names)
    arguments = []
    for option in options.split():
        if "{each}" in option or "{others}" in option:
            arguments += [option.format(each=name, others=name) for name in names]
        else:
            arguments.append(option.format(any=pattern, any_other=pattern))
    if not all(names) or len(shlex.join(arguments).encode(errors="replace")) > _LONGEST:
        return None
    return Selection(arguments, runner.after)


def _is_pytest(call: str, tests: Sequence[Case]) -> bool:
    return bool(re.search(r"\bpy\.?test\b", call)) or tests[0].suite == "pytest"


def _pytest_exclusions(case: Case) -> Iterator[str]:
    if case.mark is Mark.UNLOADED:
        yield f"--ignore-glob=*/{case.file.replace('.', '/')}.py"
        return
    # The report joins folders, the file and classes with dots. An id that matches nothing is fine.
    parts = case.classname.split(".")
    if case.classname.endswith(case.name):  # A text file's doctests are named after the file.
        folders = case.classname.removesuffix(case.name).replace(".", "/")
        yield f"--deselect={folders}{case.name}::{case.name}"
    for end in range(1, len(parts) + 1):
        yield "--deselect=" + "::".join(["/".join(parts[:end]) + ".py", *parts[end:], case.name])
