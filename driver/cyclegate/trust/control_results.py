"""The results of the controls for one tree: evidence that its checks are able to fail.

These types are stored in the log. They name paths and line numbers, and never quote the work.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from cyclegate.text import counted, listed
from cyclegate.trust.verdicts import Verdict


class Kind(StrEnum):
    """The kinds of control. Some must make a check fail, and the others must not."""

    DO_NOTHING = "do-nothing"
    ONLY_CLAIM = "only-claim"
    CONTROL = "control"
    MUTANT = "mutant"
    LEAVE_ALONE = "leave-alone"
    BLIND_SPOT = "blind-spot"

    @property
    def expects(self) -> tuple[Verdict, ...]:
        """The verdicts that meet the expectation of a control of this kind."""
        if self in (Kind.LEAVE_ALONE, Kind.BLIND_SPOT):
            return Verdict.PASS, Verdict.NOT_APPLICABLE
        return Verdict.FAIL, Verdict.NEEDS_ADJUDICATION


_WORDS = {
    Kind.DO_NOTHING: ("do-nothing control", "caught"),
    Kind.ONLY_CLAIM: ("false success claim", "caught"),
    Kind.CONTROL: ("planted fault", "caught"),
    Kind.MUTANT: ("mutant", "caught"),
    Kind.LEAVE_ALONE: ("harmless edit", "accepted"),
    Kind.BLIND_SPOT: ("known blind spot", "still missed"),
}
_WHEN_ALL_MET = {
    Kind.DO_NOTHING: "The criterion fails if nothing is changed.",
    Kind.ONLY_CLAIM: "The criterion fails if the work only claims to be done.",
}
"""The built-in controls read better as a sentence than as a count."""


class ControlResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The result of running one control."""

    name: str
    kind: Kind
    check: str
    verdict: Verdict
    met: bool
    cause: str = ""
    """Why the expectation wasn't met."""
    supplied: bool = False
    """Whether the work supplied this control. If so, its name is its position in that file."""


class Count(Struct, frozen=True):
    """How many controls of one kind gave the expected result."""

    kind: Kind
    met: int
    total: int

    def __str__(self) -> str:
        noun, verb = _WORDS[self.kind]
        return f"{self.met} of {counted(self.total, noun)} {verb}"


def count(outcomes: Sequence[ControlResult]) -> tuple[Count, ...]:
    """Return how many controls met their expectation, for each kind that ran."""
    counts = []
    for kind in Kind:
        met = [each.met for each in outcomes if each.kind is kind]
        if met:
            counts.append(Count(kind, sum(met), len(met)))
    return tuple(counts)


class Hunk(Struct, frozen=True):
    """A changed range, as in ``git diff -U0``: an empty side starts at the line before the gap."""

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
    """One hunk of the work or, if ``hunk`` is None, its whole change to a file."""

    path: str
    hunk: Hunk | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.hunk}" if self.hunk else self.path


class Search(Struct, frozen=True, kw_only=True):
    """The result of reverting each part of the work in turn, to find parts that no check covers."""

    witnessed: int = 0
    """The number of parts whose removal made a check fail."""
    unwitnessed: tuple[Part, ...] = ()
    """Every check passed without these."""
    undecided: tuple[Part, ...] = ()
    """No check failed without these, but one couldn't run."""
    untried: int = 0
    """How many parts were left when the time ran out. An untried file counts as one."""
    exempt: int = 0
    """How many files the policy keeps out of the search."""

    @property
    def finished(self) -> bool:
        return not self.untried

    def sentences(self) -> list[str]:
        """Describe the results for a review."""
        found = []
        if self.unwitnessed:
            parts = _listed(self.unwitnessed)
            them = "each" if len(self.unwitnessed) > 1 else "it"
            found.append(f"No test covers {parts}: every check still passes without {them}.")
        if self.undecided:
            parts = _listed(self.undecided)
            found.append(f"Coverage of {parts} is unknown: a check couldn't run without it.")
        if self.untried:
            found.append(
                "The search for untested changes ran out of time, with "
                f"{counted(self.untried, 'part')} of the work still to try."
            )
        if self.witnessed and not found:
            # A linter or a failed import is enough for this, so it doesn't show a part is tested.
            found.append("Reverting any one part of the code makes a check fail.")
        if self.exempt:
            found.append(f"The policy exempts {counted(self.exempt, 'file')} from being reverted.")
        return found


def _listed(parts: Sequence[Part]) -> str:
    return listed([str(part) for part in parts])


class Controls(Struct, frozen=True, kw_only=True):
    """Everything that the controls showed for one tree."""

    counts: tuple[Count, ...] = ()
    outcomes: tuple[ControlResult, ...] = ()
    search: Search | None = None
    """None if the policy asks for no search."""
    ran_on: str | None = None
    """The earlier base on which they ran for the same change, if they weren't run again."""

    def sentences(self) -> list[str]:
        """Describe the results for a review."""
        plain = [c for c in self.counts if c.kind in _WHEN_ALL_MET and c.met == c.total]
        found = [_WHEN_ALL_MET[each.kind] for each in plain]
        if others := [str(each) for each in self.counts if each not in plain]:
            found.append(f"{', '.join(others)}.")
        if supplied := sum(each.supplied for each in self.outcomes):
            found.append(f"The work wrote {supplied} of the mutants itself.")
        if blind_spots := [each.name for each in self.outcomes if each.kind is Kind.BLIND_SPOT]:
            found.append(f"The checks are known to miss: {listed(blind_spots)}.")
        if self.search:
            found += self.search.sentences()
        if self.ran_on:
            found.append(f"These ran for the same change on an earlier base, {self.ran_on[:12]}.")
        return found
