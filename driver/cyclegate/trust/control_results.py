"""Whether the checks could have failed: what the controls showed for one tree.

This is a stored format. It names paths and lines, and never quotes the work.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from cyclegate.text import counted, listed
from cyclegate.trust.verdicts import Verdict


class Kind(StrEnum):
    DO_NOTHING = "do-nothing"
    ONLY_CLAIM = "only-claim"
    CONTROL = "control"
    MUTANT = "mutant"
    LEAVE_ALONE = "leave-alone"
    BLIND_SPOT = "blind-spot"

    @property
    def expects(self) -> tuple[Verdict, ...]:
        if self in (Kind.LEAVE_ALONE, Kind.BLIND_SPOT):
            return Verdict.PASS, Verdict.NOT_APPLICABLE
        return Verdict.FAIL, Verdict.NEEDS_ADJUDICATION


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What came of one expectation."""

    name: str
    kind: Kind
    check: str
    verdict: Verdict
    met: bool
    cause: str = ""
    """Why it is unmet."""
    supplied: bool = False
    """Whether the work wrote it. Then its name is its place in the work's file."""


class Count(Struct, frozen=True):
    kind: Kind
    met: int
    total: int

    def __str__(self) -> str:
        noun, verb = _WORDS[self.kind]
        return f"{self.met} of {counted(self.total, noun)} {verb}"


_WORDS = {
    Kind.DO_NOTHING: ("do-nothing control", "caught"),
    Kind.ONLY_CLAIM: ("empty claim", "caught"),
    Kind.CONTROL: ("planted fault", "caught"),
    Kind.MUTANT: ("mutant", "caught"),
    Kind.LEAVE_ALONE: ("harmless edit", "left alone"),
    Kind.BLIND_SPOT: ("known blind spot", "still missed"),
}


def count(outcomes: Sequence[Outcome]) -> tuple[Count, ...]:
    met = {kind: [each.met for each in outcomes if each.kind is kind] for kind in Kind}
    return tuple(Count(kind, sum(flags), len(flags)) for kind, flags in met.items() if flags)


class Hunk(Struct, frozen=True):
    """As in ``git diff -U0``: a side with no lines starts at the line before the gap."""

    old_start: int
    old_lines: int
    new_start: int
    new_lines: int

    @property
    def removed(self) -> range:
        """Line numbers on the base."""
        return range(self.old_start, self.old_start + self.old_lines)

    @property
    def added(self) -> range:
        """Line numbers in the draft."""
        return range(self.new_start, self.new_start + self.new_lines)

    def __str__(self) -> str:
        lines = self.added or self.removed
        span = f"{lines[0]}-{lines[-1]}" if len(lines) > 1 else str(lines[0])
        return span if self.added else f"{span} (removed)"


class Part(Struct, frozen=True, omit_defaults=True):
    """One hunk of the work, or without one, all that it did to a file."""

    path: str
    hunk: Hunk | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.hunk}" if self.hunk else self.path


class Search(Struct, frozen=True, kw_only=True):
    """The search for unwitnessed work, which reverts one part at a time."""

    witnessed: int = 0
    """How many parts some check failed without."""
    unwitnessed: tuple[Part, ...] = ()
    """Every check passed without these."""
    undecided: tuple[Part, ...] = ()
    """No check failed without these, but one couldn't run."""
    untried: int = 0
    """How many parts were left when the time ran out. A file that is left counts as one."""
    exempt: int = 0
    """How many files the policy keeps out of the search."""

    @property
    def finished(self) -> bool:
        return not self.untried

    def sentences(self) -> list[str]:
        found = []
        if self.unwitnessed:
            found.append(f"No check notices if this is reverted: {_listed(self.unwitnessed)}.")
        if self.undecided:
            found.append(f"A check couldn't run with this reverted: {_listed(self.undecided)}.")
        if self.untried:
            found.append(
                "The search for unwitnessed work is unfinished: the time ran out with "
                f"{counted(self.untried, 'part')} of the work untried."
            )
        if self.witnessed and not found:
            found.append("Reverting any file or hunk of the work makes a check fail.")
        if self.exempt:
            found.append(f"The policy exempts {counted(self.exempt, 'file')} from being reverted.")
        return found


def _listed(parts: Sequence[Part]) -> str:
    return listed([str(part) for part in parts])


class Controls(Struct, frozen=True, kw_only=True):
    counts: tuple[Count, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    search: Search | None = None
    """None where the policy asks for no search."""

    def sentences(self) -> list[str]:
        """For a review."""
        found = [f"{', '.join(map(str, self.counts))}."] if self.counts else []
        if supplied := sum(each.supplied for each in self.outcomes):
            found.append(f"The work wrote {supplied} of the mutants itself.")
        if pins := [each.name for each in self.outcomes if each.kind is Kind.BLIND_SPOT]:
            found.append(f"The checks are known to miss: {listed(pins)}.")
        return found + (self.search.sentences() if self.search else [])
