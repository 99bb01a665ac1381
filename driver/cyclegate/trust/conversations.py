"""What people have written and done on an issue or a pull request, and whose word counts.

Anybody can write on a forge. Only a maintainer can start something, by a label, a command or a
review. Other people's words reach an agent only if they were there when a maintainer last did one
of those things, and so could have been read.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from cyclegate.trust.changes import Oid

Moment = tuple[float, int]
"""A time, and a number that orders what happened within one second, if the forge gives one."""

Verdict = Literal["approve", "change"]
"""What a review says: that it approves, or that it requests changes."""

VERBS = ("revise", "retry", "withdraw")

_COMMAND = re.compile(r"/cyclegate\b[ \t]*(\w*)[:,]?(.*)", re.IGNORECASE | re.DOTALL)
_LATER_COMMAND = re.compile(r"^/cyclegate\b", re.IGNORECASE | re.MULTILINE)
_APPLAUSE = re.compile(
    r"(?:lgtm|looks good(?: to me)?|thanks|thank you|ship it|\+1|:\+1:|\W)*", re.IGNORECASE
)


class Act(Struct, frozen=True):
    """Who applied a label or edited a text, and when."""

    by: str
    at: Moment | None
    """None if the forge doesn't say."""


class Comment(Struct, frozen=True, kw_only=True):
    """A comment, or a review with its summary as the text."""

    id: str
    author: str
    text: str
    at: Moment
    place: str = ""
    """The file and line that it is about."""
    edit: Act | None = None
    """Its latest edit."""
    verdict: Verdict | None = None
    commit: Oid | None = None
    """The commit that a review is of."""
    is_own: bool = False
    """Whether it is the comment that `sync` keeps up to date."""


class Conversation(Struct, frozen=True, kw_only=True):
    comments: tuple[Comment, ...] = ()
    """Without those that are resolved, dismissed or pending."""
    labellings: tuple[Act, ...] = ()
    """Each time that the policy's label was applied to the issue, oldest first."""
    edits: tuple[Act, ...] = ()
    """The latest edits of the issue's title and of its text."""
    updates: tuple[Act, ...] = ()
    """If the forge doesn't say when the text was edited, each update that could hide an edit."""


class Command(NamedTuple):
    """Something that a maintainer has asked for."""

    comment: Comment
    verb: str
    note: str
    flaw: str | None = None
    """Why it doesn't count."""


class Maintainers:
    """The people whose word counts."""

    def __init__(self, logins: Iterable[str]) -> None:
        self._logins = {login.casefold() for login in logins}

    def __contains__(self, login: str) -> bool:
        return login.casefold() in self._logins

    def labelled_at(self, author: str, labellings: Sequence[Act]) -> Moment | None:
        """Return when an issue got its label, or None unless a maintainer labelled or wrote it."""
        if not labellings:
            return None
        first, last = labellings[0], labellings[-1]
        if last.by in self:
            return last.at
        # Applying the label again mustn't let somebody else vouch for what was written since.
        return first.at if author in self else None

    def commands(self, comments: Collection[Comment]) -> list[Command]:
        """Return the maintainers' commands and standing requests for changes, oldest first."""
        standing = self._standing_reviews(comments)
        found = []
        for comment in sorted(comments, key=lambda comment: comment.at):
            if comment.author not in self or comment.is_own:
                continue
            is_request = comment.verdict == "change" and comment in standing
            if match := _COMMAND.match(comment.text):
                found.append(_parse_command(comment, match))
            elif is_request:
                found.append(Command(comment, "revise", ""))
            elif _LATER_COMMAND.search(comment.text):
                found.append(Command(comment, "", "", "A command has to start its comment."))
        return found

    def approval(self, comments: Collection[Comment], commit: Oid) -> Comment | None:
        """Return a maintainer's standing approval of exactly this commit."""
        for review in self._standing_reviews(comments):
            if review.verdict == "approve" and review.commit == commit:
                return review
        return None

    def vouch_for(self, act: Act, spoke_at: Moment | None) -> bool:
        """Whether a text was written by a maintainer, or before a maintainer's label or command."""
        if act.by in self:
            return True
        return act.at is not None and spoke_at is not None and act.at < spoke_at

    def vouch_for_edits(
        self, issue: Conversation, spoke_at: Moment | None, *, is_first_reading: bool
    ) -> bool:
        """Whether an issue's title and text, as they are now, may go to an agent.

        If the forge doesn't say when the text was edited, it is taken only at the first reading
        after a maintainer's label or command, and only if nobody else has touched the issue since.
        """
        is_untouched = all(self.vouch_for(update, spoke_at) for update in issue.updates)
        takes_untimed = is_first_reading and is_untouched
        for edit in issue.edits:
            if not self.vouch_for(edit, spoke_at) and not (edit.at is None and takes_untimed):
                return False
        return True

    def vouched(self, comments: Iterable[Comment], spoke_at: Moment | None) -> list[Comment]:
        """Return the comments that an agent may be given. The maintainers' come first."""
        allowed = []
        for comment in worth_reading(comments):
            last_written = comment.edit or Act(comment.author, comment.at)
            if self.vouch_for(last_written, spoke_at):
                allowed.append(comment)
        return sorted(allowed, key=lambda comment: comment.author not in self)

    def _standing_reviews(self, comments: Iterable[Comment]) -> list[Comment]:
        """Return each maintainer's latest verdict, which replaces their earlier ones."""
        latest = {}
        for comment in sorted(comments, key=lambda comment: comment.at):
            if comment.verdict and comment.author in self:
                latest[comment.author.casefold()] = comment
        return list(latest.values())


def _parse_command(comment: Comment, match: re.Match[str]) -> Command:
    verb, flaw = match[1].lower(), None
    if comment.edit:
        # On most forges, anybody who can push can edit a maintainer's comment.
        flaw = "An edited command doesn't count. Write it in a new comment."
    elif verb not in VERBS:
        flaw = f"The commands are {', '.join(VERBS)}."
    return Command(comment, verb, match[2].strip(), flaw)


def worth_reading(comments: Iterable[Comment]) -> list[Comment]:
    """Leave out commands, approvals, applause and cyclegate's own comment, and sort the rest."""
    kept = []
    for comment in sorted(comments, key=lambda comment: comment.at):
        if comment.is_own or comment.verdict == "approve":
            continue
        if not _COMMAND.match(comment.text) and not _APPLAUSE.fullmatch(comment.text):
            kept.append(comment)
    return kept
