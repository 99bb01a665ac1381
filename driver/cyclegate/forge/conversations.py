"""Keeps each conversation from one sync to the next, so that an idle sync needn't read it again.

This only saves requests. What has been acted on is in the log.
"""

from collections.abc import Callable

from msgspec import field

from cyclegate.engine.project import Project
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust.conversations import Conversation


class _Kept(StateFile, frozen=True):
    conversations: dict[str, tuple[str, Conversation]] = field(default_factory=dict)
    """Each with the stamp that it had when it was read."""


class Conversations:
    def __init__(self, project: Project) -> None:
        self._path = project.repo.state / "conversations"
        self._kept = read_state(self._path, _Kept).conversations
        self._used: dict[str, tuple[str, Conversation]] = {}
        self.fresh: set[str] = set()
        """The names of those that were read from the forge during this sync."""

    def get(self, name: str, stamp: str, read: Callable[[], Conversation]) -> Conversation:
        """Return a conversation, and call ``read`` for it unless its stamp is unchanged."""
        if name not in self._used:
            kept = self._kept.get(name)
            if not (stamp and kept and kept[0] == stamp):
                kept = stamp, read()
                self.fresh.add(name)
            self._used[name] = kept
        return self._used[name][1]

    def forget(self, name: str) -> None:
        """Call this before writing to a conversation, since an edit may not change its stamp."""
        self._used.pop(name, None)
        if self._kept.pop(name, None):
            write_state(self._path, _Kept(self._kept))

    def save(self) -> None:
        """Keep those that this sync has used, and no others."""
        if self._used != self._kept:
            write_state(self._path, _Kept(self._used))
