"""What a cycle is to do: its registration, its frozen test and its commit message."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid


class Definition(Value, frozen=True, kw_only=True):
    registration: ev.Registration
    objections: tuple[str, ...] = ()
    """Why a proposal waits for the owner. It is empty once the cycle is registered."""
    preapproved: bool = False
    """Whether the policy registered the cycle, so that the owner hasn't read it."""
    reproduction: ev.Reproduction | None = None
    """The test that was frozen for a report."""
    message: str | None = None
    """The owner's commit message, in place of the title and the goal."""
    agent_message: str | None = None
    """The commit message that the agent gave for its fix."""

    @property
    def is_reproducing(self) -> bool:
        """Whether the cycle comes from a report, and has no frozen test yet."""
        return self.registration.reproduces and self.reproduction is None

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
        if self.reproduction:
            found.append(self.reproduction.output)
        return found

    def after(self, event: ev.Event) -> "Definition":
        match event:
            case ev.Propose():
                return replace(self, objections=event.objections or ("It waits for the owner.",))
            case ev.Register():
                return Definition(registration=event.registration, preapproved=event.preapproved)
            case ev.Replace():
                is_retitled = event.registration.title != self.registration.title
                message = None if is_retitled else self.message
                return Definition(registration=event.registration, message=message)
            case ev.Reproduce():
                return replace(self, reproduction=event.reproduction)
            case ev.Unfreeze() | ev.Retry(new_test=True):
                return replace(self, reproduction=None)
            case ev.Build() if not self.is_reproducing:
                statement = event.work.statement
                if statement and statement.message:
                    return replace(self, agent_message=statement.message)
            case ev.Revise() if event.message:
                return replace(self, message=event.message)
        return self
