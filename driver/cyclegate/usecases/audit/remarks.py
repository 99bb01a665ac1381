"""What an audit can have to say."""

from enum import StrEnum

from msgspec import Struct

from cyclegate.core.changes import Oid


class Fault(StrEnum):
    """These fail the audit."""

    SHALLOW_CLONE = "shallow-clone"
    DAMAGED_LOG = "damaged-log"
    REWRITTEN_LOG = "rewritten-log"
    TRUNCATED_LOG = "truncated-log"
    UNANCHORED = "unanchored"
    FORGED_TRAILER = "forged-trailer"
    UNAPPROVED = "unapproved"
    ALTERED_COMMIT = "altered-commit"
    BAD_SIGNATURE = "bad-signature"
    LOST_LANDING = "lost-landing"
    NO_CYCLE = "no-cycle"


class Note(StrEnum):
    """These don't."""

    SAME_CHANGE = "same-change"
    REAPPLIED = "reapplied"
    NOT_MERGED = "not-merged"
    INTERRUPTED = "interrupted"
    UNPROVEN = "unproven"
    UNCHECKED = "unchecked"
    OUT_OF_RANGE = "out-of-range"


class Remark(Struct, frozen=True):
    code: Fault | Note
    message: str
    commit: Oid | None = None
    cycle: str | None = None


class Wrong(Exception):
    """Ends the checks of one commit, or of one log."""

    def __init__(
        self, code: Fault, message: str, commit: Oid | None = None, cycle: str | None = None
    ) -> None:
        self.remark = Remark(code, message, commit, cycle)
