"""A cycle's commit message, which the draft, its digest, the landing and the audit all share."""

from typing import NamedTuple

from cyclegate.engine.project import parse_cycle
from cyclegate.lifecycle.definition import Definition
from cyclegate.trust import trailers


class Message(NamedTuple):
    """A commit message, without the two trailers that cite the cycle and the log."""

    body: str
    trailers: tuple[str, ...] = ()

    @property
    def digested(self) -> str:
        """The text that an approval's digest covers. With no trailers, that is the body."""
        return "\0".join([self.body, *self.trailers])


def body_of(definition: Definition) -> str:
    """Return the owner's message if there is one, and otherwise the cycle's title and goal.

    The goal of a cycle from `add` is somebody's report, so the agent's message replaces it.
    """
    if definition.message:
        return trailers.body(trailers.split(definition.message)[0], "")
    if definition.registration.reproduces:
        return trailers.body(definition.agent_message or definition.registration.title, "")
    cycle = parse_cycle(definition.registration.text, definition.registration.file.path)
    return trailers.body(cycle.title, cycle.goal)
