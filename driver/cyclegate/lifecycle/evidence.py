"""What the steps from the gate to the draft have shown about one piece of work, on one base."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.digests import Addition
from cyclegate.trust.verdicts import Result


class Evidence(Value, frozen=True, kw_only=True):
    gated: tuple[Result, ...] = ()
    """The results of the first run of the checks."""
    gated_on: Oid | None = None
    """The base that ``gated`` and the baseline are from, if the work has been rebased since."""
    tests: ev.TestFindings = ev.TestFindings()
    recorded: Oid | None = None
    """The work's tree with the records applied."""
    additions: tuple[Addition, ...] = ()
    staged: Oid | None = None
    controls: Controls | None = None
    verified: tuple[Result, ...] = ()
    """The results of the second run."""
    second_run: ev.Verify | None = None
    """The latest second run. It outlasts a rebase, which may lead to the tree that it checked."""
    draft: ev.Draft | None = None

    @property
    def policy(self) -> Oid | None:
        """The commit of the policy that the second run was under, if that is on its own branch."""
        return self.second_run.policy if self.second_run else None

    @property
    def has_passed_alone(self) -> bool:
        """Whether the staged tree itself has passed, with no other draft. Only then may it land."""
        return self.second_run is not None and self.second_run.checked_tree == self.staged

    def after(self, event: ev.Event) -> "Evidence":
        match event:
            case ev.Gate():
                return replace(self, gated=event.results, tests=event.tests)
            case ev.Record():
                return replace(self, recorded=event.tree, additions=event.additions)
            case ev.Stage():
                return replace(self, staged=event.tree, controls=event.controls)
            case ev.Verify():
                return replace(self, verified=event.results, second_run=event)
            case ev.Drafted():
                return replace(self, draft=event.draft)
        return self

    def rebased_from(self, base: Oid) -> "Evidence":
        """Return what still counts when approved work leaves this base."""
        return Evidence(
            gated=self.gated,
            gated_on=self.gated_on or base,
            tests=self.tests,
            additions=self.additions,
            second_run=self.second_run,
        )
