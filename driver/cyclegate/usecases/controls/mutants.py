"""The mutants that a cycle's work must supply. They are the work's, so nothing in them is trusted.

What they say goes to the cycle's output, where the next attempt reads it, and never to the log.
"""

from collections.abc import Set
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from cyclegate.core import commands, limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput
from cyclegate.core.patterns import within
from cyclegate.core.schema.controls import Expectation, Expectations, Mutants
from cyclegate.core.schema.parsing import parse, text_of
from cyclegate.core.text import counted, listed
from cyclegate.effects.git import trees
from cyclegate.effects.git.edits import Misfit
from cyclegate.usecases.controls.expectations import Case, prepare
from cyclegate.usecases.driving import bounding
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.running.checking import Check

_THE_OWNERS = ("run", "check", "change", "timeout", "expect", "matches")


def instructions(wanted: Mutants) -> str:
    """What a builder must be told."""
    return (
        f"Add at least {counted(wanted.least, 'mutant')} to {wanted.file}. Each is a different "
        f"edit, within {', '.join(wanted.allow)}, that removes one behaviour, so that the "
        f"{wanted.check or 'criterion'} check fails. None may edit that check's own files.\n\n"
        '[[mutants]]\nname = "what it removes"\npath = "the/file"\n'
        'find = "text that the file has exactly once"\nreplace = "what takes its place"\n'
    )


def supplied(
    course: Course, wanted: Mutants, check: Check, tree: Oid, known: Set[Oid]
) -> list[Case]:
    """``known`` has the trees that the owner's own give. Raises Misfit if the file won't do."""
    cases: dict[object, Case] = {}
    for number, mutant in _added(course, wanted, tree):
        case = replace(
            prepare(course.git, mutant, check, tree, patches=tree),
            name=f"{wanted.file} #{number}",
            matches=wanted.matches,
            supplied=True,
        )
        case = replace(case, misfit=case.misfit or _trespass(course, wanted, tree, case))
        if case.misfit or case.tree not in known:
            cases.setdefault(number if case.misfit else case.tree, case)
    if len(cases) < wanted.least:
        raise Misfit(f"it adds {counted(len(cases), 'distinct mutant')}")
    return [*cases.values()]


def _added(course: Course, wanted: Mutants, tree: Oid) -> list[tuple[int, Expectation]]:
    """Each with its place in the file. Those that the base had aren't the work's."""
    edit = attrgetter("path", "find", "replace", "patch", "change")
    old = set()
    with suppress(Misfit):
        old = set(map(edit, _read(course, wanted.file, course.start)))
    placed = enumerate(_read(course, wanted.file, tree), 1)
    added = [(number, each) for number, each in placed if edit(each) not in old]
    if len(added) > limits.SUPPLIED_MUTANTS:
        raise Misfit(f"it adds more than {limits.SUPPLIED_MUTANTS}")
    for number, each in added:
        if each.kind != "mutant":
            raise Misfit(f"#{number} is no mutant")
        if keys := [key for key in _THE_OWNERS if getattr(each, key)]:
            raise Misfit(f"#{number} has {listed(keys)}, which only the owner may set")
    return added


def _read(course: Course, path: str, tree: Oid) -> list[Expectation]:
    if (data := trees.read(course.git, tree, path)) is None:
        raise Misfit("there is no such file")
    try:
        return parse(Expectations, text_of(data, path), path).each()
    except BadInput as error:
        raise Misfit("it can't be read as mutants", error.message) from None


def _trespass(course: Course, wanted: Mutants, tree: Oid, case: Case) -> Misfit | None:
    """Breaking a check's own files would fail it, and show nothing."""
    acceptance, barred = course.cycle.acceptance, course.off_limits()
    changes = trees.changes(course.git, tree, case.tree)
    own = {wanted.file, *acceptance.written, *acceptance.files, *commands.scripts(acceptance.run)}
    if edited := [path for path, _, _ in changes if any(within(path, each) for each in own)]:
        return Misfit("it edits the criterion's files, or its own", listed(edited))
    if found := bounding.stray(course.git, changes, wanted.allow, barred):
        detail = "\n".join(f"{path}: {why}" for path, why in found)
        return Misfit(f"it edits a file out of bounds: {found[0].why}", detail)
    return None
