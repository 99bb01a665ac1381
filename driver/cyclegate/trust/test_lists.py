"""Compares the tests that ran without the work with those that ran with it.

Every test that ran before must run again, as often as it did. There are two complications. Some ids
differ from run to run, which a second run without the work reveals. And a module that didn't load
before has no list, so it is judged by the tests that it has now. Everything here takes time in
proportion to the number of tests.
"""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from cyclegate.config.patterns import fits
from cyclegate.trust.junit import Case, Listing, Mark, Printed, is_script


class Files(NamedTuple):
    """The work's files. They matter only for modules that didn't load without the work."""

    present: Collection[str] = ()
    changed: Collection[str] = ()


class Comparison(NamedTuple):
    """The result of a comparison. The work is refused if any test is ``lost``."""

    lost: list[str]
    """The tests that vanished or are skipped, and that the cycle doesn't drop."""
    accepted_skips: list[str]
    """The skipped tests in modules that didn't load before, and that the work didn't change."""
    unlisted: list[str]
    """The modules that didn't load before, and that the work changed."""
    may_be_renamed: bool
    """Whether a second run without the work could show that the lost ids are just unstable."""
    cut_short: list[str]
    """The tests that pass, but no longer print their totals, or anything at all."""


def compare(
    before: Listing,
    after: Listing,
    drops: Sequence[str] = (),
    files: Files | None = None,
    again: Listing | None = None,
) -> Comparison:
    """Compare two complete lists of tests. A test that fails counts as having run.

    Args:
        before: The list without the work.
        after: The list with it.
        drops: Patterns for the tests that the cycle may remove or skip.
        files: The work's files. Without them, no skip is accepted in a module that didn't load.
        again: A second list without the work. Without it, every id must match exactly.
    """

    def undropped(labels: Iterable[str]) -> list[str]:
        return [label for label in labels if not any(fits(drop, label) for drop in drops)]

    missing = _unmatched(_ran(before), _ran(after))
    new = _unmatched(after.cases, before.cases)
    tests = [case for case in missing if case.mark is not Mark.UNLOADED]
    if again:
        tests = _without_unstable_ids(tests, new, before, again)
    modules = _Modules(new, files or Files())
    unloaded = [case for case in missing if case.mark is Mark.UNLOADED]
    broken = [case.label for case in unloaded if not modules.is_sound(case.file)]
    lost = undropped(case.label for case in tests)
    return Comparison(
        lost=lost + undropped([*broken, *_turned_into_todos(before, after, new)]),
        accepted_skips=modules.accepted_skips([case.file for case in unloaded]),
        unlisted=[case.file for case in unloaded if case.file in modules.changed],
        may_be_renamed=bool(lost and new),
        cut_short=undropped(_cut_short(before, after)),
    )


def _cut_short(before: Listing, after: Listing) -> list[str]:
    printed = {case.identity: case.printed for case in before.cases if case.mark is Mark.PASSED}
    labels = []
    for case in after.cases:
        earlier = printed.get(case.identity, Printed.NOTHING)
        fell_silent = case.printed is Printed.NOTHING and earlier is not Printed.NOTHING
        lost_totals = case.printed is Printed.SOMETHING and earlier is Printed.TOTALS
        if case.mark is Mark.PASSED and (fell_silent or lost_totals):
            labels.append(case.label)
    return labels


def _key(case: Case) -> Hashable:
    return case.identity, case.mark is Mark.UNLOADED


def _ran(listing: Listing) -> list[Case]:
    return [case for case in listing.cases if case.mark is not Mark.SKIPPED]


def _unmatched(
    cases: Iterable[Case], others: Iterable[Case], key: Callable[[Case], Hashable] = _key
) -> list[Case]:
    """Return the cases that are left when each of the others has cancelled one with its key."""
    available, left = Counter(map(key, others)), []
    for case in cases:
        available[found := key(case)] -= 1
        if available[found] < 0:
            left.append(case)
    return left


def _without_unstable_ids(
    missing: list[Case], new: list[Case], before: Listing, again: Listing
) -> list[Case]:
    """Return the missing tests, except unstable ids that a new id of the same shape replaces."""
    first, second = _unmatched(before.cases, again.cases), _unmatched(again.cases, before.cases)
    common = _all_words(first) & _all_words(second)
    # Numbers and the short groups of a UUID can recur by chance.
    fixed = {word for word in common if not re.fullmatch(r"\d\w*|[\da-fA-F]{4}", word)}

    def shape(case: Case) -> Hashable:
        """Return an id's fixed words and, for each part that varies, whether it has a digit."""
        parts: list[str | bool] = []
        for is_fixed, words in itertools.groupby(_words(case), lambda word: word in fixed):
            text = " ".join(words)
            if is_fixed:
                parts.append(text)
            else:
                parts.append(bool(re.search(r"\d", text)))
        return tuple(parts)

    stable = _unmatched(missing, first)
    candidates = [case for case in new if case.mark is not Mark.SKIPPED]
    return stable + _unmatched(_unmatched(missing, stable), candidates, shape)


def _all_words(cases: Iterable[Case]) -> set[str]:
    return {word for case in cases for word in _words(case)}


def _words(case: Case) -> list[str]:
    """Split an id into words, leaving out the parameters in brackets after a test's name."""
    name = re.sub(r"(?<=\w)\[.*", "", case.name, flags=re.DOTALL)
    return re.findall(r"\w+", f"{case.suite} {case.classname} {name}")


def _turned_into_todos(before: Listing, after: Listing, new: list[Case]) -> list[str]:
    """Return the suites that have more new ``test.todo`` entries than new tests."""
    added = Counter(case.suite for case in new)
    grown = Counter(after.todos) - Counter(before.todos) - added
    return [f"{suite} test.todo".strip() for suite in grown]


class _Modules:
    """The tests that are new with the work, by the module that holds them."""

    def __init__(self, new: list[Case], files: Files) -> None:
        self.present, self.changed = _module_names(files.present), _module_names(files.changed)
        self._paths = set(files.present)
        self._cases: dict[str, list[Case]] = defaultdict(list)
        for case in new:
            for container in _containers(case):
                self._cases[container].append(case)
            if not case.file:
                self._cases[""].append(case)
        self._marks = {name: {case.mark for case in cases} for name, cases in self._cases.items()}

    def is_sound(self, module: str) -> bool:
        """Return whether a test in the module passes, and any skip in it predates the work."""
        marks = self._marks.get(self._container(module), set())
        is_unchanged = module in self.present and module not in self.changed
        return Mark.PASSED in marks and (Mark.SKIPPED not in marks or is_unchanged)

    def accepted_skips(self, modules: list[str]) -> list[str]:
        containers = dict.fromkeys(self._container(each) for each in modules if self.is_sound(each))
        cases = (case for container in containers for case in self._cases[container])
        return [case.label for case in cases if case.mark is Mark.SKIPPED]

    def _container(self, module: str) -> str:
        """Return the name under which the module's tests are reported now."""
        if module in self._marks or module not in self.present:
            return module
        if is_script(module):
            return ""  # Node 20 doesn't say which file a test is in, so take all that have none.
        names = _module_names([module] if module in self._paths else [])
        return max(self._marks.keys() & names, key=len, default=module)


def _containers(case: Case) -> set[str]:
    """Return the names by which a report may refer to the module that holds a test."""
    parts = re.split(r"[.$]", case.classname)
    dotted = itertools.accumulate(parts, "{}.{}".format)
    script = case.name if is_script(case.name) else ""
    return {case.file, case.suite, case.classname, script, *dotted} - {""}


def _module_names(paths: Iterable[str]) -> set[str]:
    """Return the names that a report may give these files, from whichever folder the runner ran."""
    names = set()
    for path in paths:
        parts = path.split("/")
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            names |= {tail, posixpath.splitext(tail)[0].replace("/", ".")}
    return names


def files_of(cases: Iterable[Case], paths: Iterable[str]) -> dict[Case, str]:
    """Return the file that holds each test, for those whose report names one of these paths."""
    by_name = {name: path for path in paths for name in _module_names([path])}
    found = {}
    for case in cases:
        # A suite is often named after its runner or its folder, so it doesn't count by itself.
        if names := (_containers(case) - {case.suite} | {case.file}) & by_name.keys():
            found[case] = by_name[max(names, key=len)]
    return found
