"""A cycle's commit message. The draft, its digest, the landing and the audit all take it here."""

import functools
from typing import TYPE_CHECKING, NamedTuple

from cyclegate.engine.project import parse_cycle
from cyclegate.lifecycle.status import Status
from cyclegate.trust import trailers

if TYPE_CHECKING:
    from cyclegate.config.policy import Policy


class Message(NamedTuple):
    """A commit message, without the two trailers that cite the cycle and the log."""

    body: str
    trailers: tuple[str, ...] = ()

    @property
    def digested(self) -> str:
        """The text that an approval's digest covers. With no trailers, that is the body."""
        return "\0".join([self.body, *self.trailers])


def message_of(status: Status, policy: "Policy") -> Message:
    """Return the message for a new draft, with the owner's trailers and then the policy's."""
    _, own = trailers.split(status.message or "")
    signoff = [trailers.SIGNOFF] if policy.commit.signoff else []
    return Message(body_of(status), (*own, *policy.commit.trailers, *signoff))


def body_of(status: Status) -> str:
    """Return the owner's message if there is one, and otherwise the cycle's title and goal.

    The goal of a cycle from `add` is somebody's report, so the agent's message takes its place.
    """
    if status.message:
        return trailers.body(trailers.split(status.message)[0], "")
    if status.registration.reproduces:
        return trailers.body(status.agent_message or status.registration.title, "")
    return _registered_body(status.registration.text, status.registration.file.path)


@functools.lru_cache(maxsize=64)
def _registered_body(text: str, name: str) -> str:
    cycle = parse_cycle(text, name)
    return trailers.body(cycle.title, cycle.goal)
