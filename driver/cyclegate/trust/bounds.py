"""Decides whether changes are in bounds, by comparing two trees and not asking the builder."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from cyclegate.config.layout import LAYOUTS, Layout
from cyclegate.config.patterns import allows, composed, matches_any, within
from cyclegate.text import listed
from cyclegate.trust.changes import GIT_FILES, SUBMODULE, Change, folders_above
from cyclegate.trust.reasons import Code, Refusal


class Violation(NamedTuple):
    """A path that is out of bounds, and the reason."""

    path: str
    why: str


class OffLimits(NamedTuple):
    """The paths that neither the work nor a record may change, whatever a cycle allows."""

    layout: Layout
    protect: Sequence[str] = ()
    frozen: Set[str] = frozenset()
    scripts: Mapping[str, str] = {}
    """The files that the policy's commands and the records run, each with what runs it."""
    suspected: Mapping[str, str] = {}
    """The files that they may run. Changing one needs its exact path in ``allow``."""
    inner_programs: Set[str] = frozenset()
    """The suspected files that could be the program under test.

    A wildcard may allow these here. ``engine.inner_programs`` then runs the checks to find out.
    """
    tasks: Mapping[str, Set[str]] = {}
    """The scripts that they run from each ``package.json``. The rest of that file may change."""
    gate_files: Sequence[str] = ()
    granted: Sequence[str] = ()
    """The exceptions to ``protect`` that the owner made for one cycle."""
    sealed: Sequence[str] = ()

    def why(self, path: str) -> str | None:
        """Return the reason that a path is off limits, or None if it isn't."""
        if is_the_drivers(self.layout, path):
            return "kept by the driver"
        if matches_any(self.sealed, path):
            return "sealed"
        if path in self.frozen:
            return "frozen at registration"
        if path in self.scripts:
            return f"run by {self.scripts[path]}"
        if matches_any(map(str.lower, self.gate_files), path.lower()):
            return "listed in a gate's files"
        if composed(path) in self.granted:
            return None
        # Ignore case, because the owner's file system may be case-insensitive.
        if matches_any(map(str.lower, self.protect), path.lower()):
            return "protected by the policy"
        return None


def grants(allow: Sequence[str], protect: Sequence[str], grantable: Sequence[str]) -> list[str]:
    """Return the protected paths that one cycle is granted.

    Args:
        allow: The cycle's patterns. Only an exact path can be a grant.
        protect: The policy's protected patterns.
        grantable: The patterns that the policy lets a cycle be granted.
    """
    exact = [path for path in allow if "*" not in path and matches_any(grantable, path)]
    return [path for path in exact if matches_any(map(str.lower, protect), path.lower())]


def is_the_drivers(layout: Layout, path: str) -> bool:
    """Return whether a path is reserved for the driver: the policy, cycles, records or rulings."""
    path = path.lower()
    files = (layout.adjudications, *(other.policy for other in LAYOUTS))
    # A file or symlink in place of one of these folders would stop the driver writing there.
    folders = {above for file in (*files[:2], layout.record("*")) for above in folders_above(file)}
    return (
        within(path, layout.gates)
        or within(path, layout.cycles)
        or path in folders
        or any(within(path, file) for file in files)
        or matches_any((layout.record("*"), layout.record("*") + "/**"), path)
    )


def violations(
    changes: Iterable[Change],
    allow: Sequence[str],
    off_limits: OffLimits,
    links: Mapping[str, str],
) -> list[Violation]:
    """Return the changes that are out of bounds, each with its reason.

    Args:
        changes: The changes from the base to the work.
        allow: The patterns that the cycle allows.
        off_limits: The paths that ``allow`` can't open, or opens only by an exact path.
        links: The target of each symlink that the changes add or modify.
    """
    found = []
    for change in changes:
        why = off_limits.why(change.path)
        if not why and not allows(allow, change.path):
            why = "not in allow"
        if not why and composed(change.path) not in allow:
            what = _needs_exact_path(change, off_limits, links)
            if what:
                why = f"{what} needs its exact path in allow"
        if why:
            found.append(Violation(change.path, why))
    return found


def _needs_exact_path(
    change: Change, off_limits: OffLimits, links: Mapping[str, str]
) -> str | None:
    """Describe a change that is too risky for a wildcard to allow. Return None for any other."""
    if posixpath.basename(change.path).lower() in GIT_FILES:
        return "a file that changes what git sees"
    if change.path in off_limits.suspected and change.path not in off_limits.inner_programs:
        return f"a file that {off_limits.suspected[change.path]} may run"
    was_submodule = change.old is not None and change.old.mode == SUBMODULE
    if change.new and change.new.mode == SUBMODULE and not was_submodule:
        return "a new submodule"
    if change.path in links and _may_escape(change.path, links[change.path]):
        return "a symlink that leaves the repository"
    return None


def _may_escape(path: str, target: str) -> bool:
    """Return whether a symlink at ``path`` could point outside the repository or into ``.git``."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    climbs = next((n for n, part in enumerate(parts) if part != ".."), len(parts))
    # A '..' after a name could lead anywhere, because that name may itself be a symlink.
    rest = {part.lower() for part in parts[climbs:]}
    return target.startswith("/") or climbs > path.count("/") or bool(rest & {"..", ".git"})


def moved_children(folder: str, before: Set[str], after: Set[str]) -> list[Violation]:
    """Return a violation for each child added to or removed from a folder that the policy fixes.

    ``before`` and ``after`` are the names in the folder on the base and in the work.
    """
    why = f"the policy fixes the children of {folder}"
    return [Violation(f"{folder}/{name}", why) for name in sorted(before ^ after)]


def out_of_bounds(subject: str, found: Sequence[Violation], *, final: bool = False) -> Refusal:
    """Return the refusal for some violations, with their paths grouped by reason.

    ``subject`` starts the message, as in "The work is". ``final`` means that no attempt can help.
    """
    by_cause = defaultdict(list)
    for path, why in found:
        by_cause[why].append(path)
    causes = "; ".join(f"{listed(paths)} ({why})" for why, paths in by_cause.items())
    paths = list(dict.fromkeys(path for path, _ in found))
    return Refusal(Code.OUT_OF_BOUNDS, f"{subject} out of bounds: {causes}.", paths, final=final)
