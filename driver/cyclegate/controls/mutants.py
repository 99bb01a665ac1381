"""Reads and validates the mutants that a cycle's work must supply.

The builder writes them, so nothing in them is trusted. Their text goes to the cycle's output, where
the next attempt can read it, and never to the log.
"""

from collections.abc import Set
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.expectations import Expectation, Expectations, Mutants
from cyclegate.config.parsing import parse, text_of
from cyclegate.config.patterns import within
from cyclegate.controls.runner import Case, prepare
from cyclegate.engine import bounding, protection
from cyclegate.engine.checking import Check
from cyclegate.engine.context import CycleContext
from cyclegate.errors import BadInput
from cyclegate.git import trees
from cyclegate.git.diffs import EditError
from cyclegate.text import counted, listed
from cyclegate.trust.changes import Oid

_OWNER_ONLY_KEYS = ("run", "check", "change", "timeout", "expect", "matches")


def supplied(
    context: CycleContext, wanted: Mutants, check: Check, tree: Oid, known: Set[Oid]
) -> list[Case]:
    """Return a case for each distinct mutant that the work adds.

    ``known`` holds the trees that the owner's own controls produce: duplicates of those don't
    count. Raises EditError if the file is invalid or has too few mutants.
    """
    cases: dict[object, Case] = {}
    for number, mutant in _added(context, wanted, tree):
        case = replace(
            prepare(context.git, mutant, check, tree, patches=tree),
            name=f"{wanted.file} #{number}",
            matches=wanted.matches,
            supplied=True,
        )
        case = replace(
            case, edit_error=case.edit_error or _forbidden_edit(context, wanted, tree, case)
        )
        if case.edit_error or case.tree not in known:
            cases.setdefault(number if case.edit_error else case.tree, case)
    if len(cases) < wanted.least:
        raise EditError(f"it adds {counted(len(cases), 'distinct mutant')}")
    return [*cases.values()]


def _added(context: CycleContext, wanted: Mutants, tree: Oid) -> list[tuple[int, Expectation]]:
    """Return the mutants that the base didn't have, each with its position in the file."""
    edit = attrgetter("path", "find", "replace", "patch", "change")
    old = set()
    with suppress(EditError):
        old = set(map(edit, _read(context, wanted.file, context.start)))
    numbered = enumerate(_read(context, wanted.file, tree), 1)
    added = [(number, each) for number, each in numbered if edit(each) not in old]
    if len(added) > limits.SUPPLIED_MUTANTS:
        raise EditError(f"it adds more than {limits.SUPPLIED_MUTANTS}")
    for number, each in added:
        if each.kind != "mutant":
            raise EditError(f"#{number} isn't a mutant")
        if keys := [key for key in _OWNER_ONLY_KEYS if getattr(each, key)]:
            raise EditError(f"#{number} has {listed(keys)}, which only the owner may set")
    return added


def _read(context: CycleContext, path: str, tree: Oid) -> list[Expectation]:
    if (data := trees.read(context.git, tree, path)) is None:
        raise EditError("there is no such file")
    try:
        return parse(Expectations, text_of(data, path), path).each()
    except BadInput as error:
        raise EditError("it can't be read as mutants", error.message) from None


def _forbidden_edit(
    context: CycleContext, wanted: Mutants, tree: Oid, case: Case
) -> EditError | None:
    """Return an error if the mutant edits a file that it may not.

    Breaking a check's own files would make it fail without proving anything.
    """
    acceptance, off_limits = context.cycle.acceptance, context.off_limits()
    changes = trees.changes(context.git, tree, case.tree)
    runs = protection.follow(context.git, tree, context.policy, acceptance.run).run
    own = {wanted.file, *acceptance.written, *acceptance.files, *runs}
    if edited := [path for path, _, _ in changes if any(within(path, each) for each in own)]:
        return EditError("it edits the criterion's files, or its own", listed(edited))
    if found := bounding.bounds_violations(context.git, changes, wanted.allow, off_limits):
        detail = "\n".join(f"{path}: {why}" for path, why in found)
        return EditError(f"it edits a file out of bounds: {found[0].why}", detail)
    return None
