"""The models of controls and mutants, their files, and the policy's ``[controls]`` table.

An expectation is a deliberate edit, together with the verdict that a check should give it.
"""

from typing import Literal, Self

from pydantic import model_validator

from cyclegate.config.fields import (
    Command,
    Count,
    Duration,
    Flag,
    Line,
    Many,
    Path,
    Pattern,
    Regex,
    Table,
    Text,
    exactly_one,
)


class CheckChoice(Table):
    """The keys that choose a check: a gate or the criterion by name, or a command."""

    check: Line | None = None
    run: Command | None = None
    timeout: Duration | None = None

    @model_validator(mode="after")
    def _check_not_both(self) -> Self:
        if self.check and self.run:
            raise ValueError("it has both check and run. Name a gate or give a command, not both")
        return self


class Mutant(CheckChoice):
    name: Line
    path: Path | None = None
    find: Text | None = None
    replace: Text | None = None
    patch: Text | None = None
    """A diff, or the path of a file that holds one."""
    change: Command | None = None
    expect: Literal["fail", "needs-adjudication", "unscorable"] | None = None
    matches: Regex | None = None

    @model_validator(mode="after")
    def _check_one_change(self) -> Self:
        exactly_one(self, "find", "patch", "change")
        if len({self.path is None, self.find is None, self.replace is None}) > 1:
            raise ValueError("path, find and replace go together. Give all three, or none")
        if self.find == "":
            raise ValueError("find is empty. Give text that the file has exactly once")
        return self


class Expectation(Mutant):
    kind: Literal["control", "mutant", "leave-alone", "blind-spot"] = "control"

    @model_validator(mode="after")
    def _check_expect_fits_kind(self) -> Self:
        if self.expect and self.kind in ("leave-alone", "blind-spot"):
            raise ValueError(f"a {self.kind} always expects a pass. Remove expect")
        return self


class Expectations(CheckChoice):
    """A file in ``checks/``, or the one that the work supplies. Its own keys are defaults."""

    format: Literal[1] = 1
    controls: Many[Expectation] = ()
    mutants: Many[Mutant] = ()

    def each(self) -> list[Expectation]:
        """Return every control and mutant in the file, with the file's defaults applied."""
        mutants = (Expectation(kind="mutant", **dict(mutant)) for mutant in self.mutants)
        return [self._with_defaults(each) for each in (*self.controls, *mutants)]

    def _with_defaults(self, each: Expectation) -> Expectation:
        check = {} if each.check or each.run else {"check": self.check, "run": self.run}
        return each.model_copy(update={**check, "timeout": each.timeout or self.timeout})


class Mutants(Table):
    """A cycle's ``[mutants]``: a file of them that its work must supply."""

    file: Path
    least: Count = 1
    allow: Many[Pattern] = ("**",)
    check: Line | None = None
    matches: Regex | None = None


class Controls(Table):
    do_nothing: Flag = True
    unwitnessed: Literal["off", "show", "refuse"] = "show"
    budget: Duration = 120
    exempt: Many[Pattern] = ()
    parallel: Flag = False
