"""What a cycle is to do: its registration, its frozen test and its commit message."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid


class DiscardedTest(Value, frozen=True, kw_only=True):
    """A test that was written again, although it may have been right."""

    reproduction: ev.Reproduction
    work: ev.Work
    objection: str


class Definition(Value, frozen=True, kw_only=True):
    registration: ev.Registration
    objections: tuple[str, ...] = ()
    """Why a proposal waits for the owner. It is empty once the cycle is registered."""
    preapproved: bool = False
    """Whether the policy registered the cycle, so that the owner hasn't read it."""
    reproduction: ev.Reproduction | None = None
    """The test that was frozen for a report."""
    discarded: tuple[DiscardedTest, ...] = ()
    message: str | None = None
    """The owner's commit message, in place of the title and the goal."""
    agent_message: str | None = None
    """The commit message that the agent gave for its fix."""

    @property
    def is_reproducing(self) -> bool:
        """Whether the cycle comes from a report, and is still waiting for its test."""
        needs_test = self.registration.reproduces and not self.registration.no_test
        return needs_test and self.reproduction is None

    @property
    def is_test_a_persons(self) -> bool:
        """Whether a person wrote or revised the frozen test, so that no agent may replace it."""
        return self.reproduction is None or self.reproduction.is_revised

    @property
    def has_failing_test(self) -> bool:
        """Whether its criterion is a test that was already failing on the branch."""
        return self.reproduction is not None and self.reproduction == self.registration.test

    @property
    def frozen_paths(self) -> tuple[str, ...]:
        """The criterion's files."""
        if self.reproduction:
            return self.reproduction.paths
        return tuple(file.path for file in self.registration.files)

    @property
    def objects(self) -> list[Oid]:
        """The git objects that the definition refers to."""
        files = (self.registration.file, *self.registration.files)
        found = [file.entry.oid for file in files]
        if plan := self.registration.plan:
            found += [file.entry.oid for file in plan.files]
        if self.reproduction:
            found.append(self.reproduction.output)
        return found

    def after(self, event: ev.Event) -> "Definition":
        match event:
            case ev.Propose():
                return replace(self, objections=event.objections or ("It waits for the owner.",))
            case ev.Register():
                return Definition(
                    registration=event.registration,
                    preapproved=event.preapproved,
                    reproduction=event.registration.test,
                )
            case ev.Replace():
                is_retitled = event.registration.title != self.registration.title
                message = None if is_retitled else self.message
                return Definition(registration=event.registration, message=message)
            case ev.Reproduce():
                return replace(self, reproduction=event.reproduction)
            case ev.Unfreeze():
                return replace(self, reproduction=None)
            case ev.Retry() if event.drops_test:
                return replace(self._amended(event), reproduction=None)
            case ev.Retry():
                return self._amended(event)
            case ev.Build() if not self.is_reproducing:
                statement = event.work.statement
                if statement and statement.message:
                    return replace(self, agent_message=statement.message)
            case ev.Revise():
                return replace(self._amended(event), message=event.message or self.message)
        return self

    def _amended(self, event: ev.Amendment) -> "Definition":
        return replace(
            self,
            registration=event.registration or self.registration,
            reproduction=event.reproduction or self.reproduction,
        )
