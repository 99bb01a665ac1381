"""A piece of work that is about to be checked, with what earlier checks have shown about it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.engine.checking import Check, gates_of
from cyclegate.engine.evaluation import Base
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Result


class WorkUnderTest(Struct, frozen=True, dict=True):
    terms: Terms
    base: Base
    work: ev.Work
    rulings: Mapping[str, Ruling]
    baseline: Result | None = None
    """The criterion's result without the work."""
    first_run: tuple[Result, ...] = ()
    """The results of the checks before the work was staged, once they have passed."""
    was_verified: bool = False
    """Whether it has passed every check before. It then takes more evidence to blame it."""
    is_hold_overruled: bool = False
    """Whether the owner wants every failure to go back to the builder."""

    @property
    def changes(self) -> list[Change]:
        return self.terms.changes(self.work)

    @property
    def checks(self) -> list[Check]:
        """The criterion and the gates that apply, in the order in which they run."""
        return self._with_rulings([self.terms.criterion]) + self.gates

    @property
    def gates(self) -> list[Check]:
        """The gates that are commands, and whose ``paths`` the change touches."""
        return self._with_rulings(gates_of(self.terms.policy, self.base.factory.changed))

    @property
    def every_check(self) -> list[Check]:
        return self._with_rulings([self.terms.criterion, *gates_of(self.terms.policy)])

    def _with_rulings(self, checks: Sequence[Check | None]) -> list[Check]:
        present = filter(None, checks)
        return [replace(check, task=check.task.with_rulings(self.rulings)) for check in present]

    @property
    def start(self) -> Oid:
        """The base with the criterion's files, frozen or written, and no other work."""
        written, git = self.terms.cycle.acceptance.written, self.terms.git
        if not written:
            return self.terms.start
        supplied = trees.entries(git, self.work.tree, written)
        if missing := [path for path in written if path not in supplied]:
            message = f"The work must supply its criterion, and lacks {listed(missing)}."
            raise Refusal(Code.BASELINE_MISMATCH, message, missing)
        return trees.edit(git, self.terms.start, supplied)

    @cached_property
    def first_tree(self) -> Oid:
        """The work's code with the start's test side, on which the checks first run."""
        return self.terms.with_test_side(self.work.tree, self.start)

    @property
    def edited_tests(self) -> list[str]:
        """The files on the test side that the work adds, changes or deletes."""
        return sorted(trees.changed_paths(self.terms.git, self.first_tree, self.work.tree))
