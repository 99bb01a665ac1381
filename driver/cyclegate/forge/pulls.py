"""Publishes an approved branch as a pull request, and tracks it until it is merged.

The forge's state is read before anything is sent, and is logged afterwards. So if a sync fails
halfway, the next one finishes the job, and no pull request is opened twice.
"""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine import admission, merges
from cyclegate.engine.messages import body_of
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.forge import remotes
from cyclegate.forge.client import Client, PullRequest
from cyclegate.git import trees
from cyclegate.git.refs import Move
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.review import comments
from cyclegate.review.documents import summary
from cyclegate.review.review import review
from cyclegate.review.wording import facts
from cyclegate.text import counted, escape_controls, fenced, one_line
from cyclegate.trust.changes import Oid

_PUBLISHED_FACTS = ("Test", "It failed", "Criterion", "Gates", "Controls", "Second look", "Sandbox")
"""The lines of a review that a pull request shows. Notes, costs and bug reports stay private."""


@dataclass
class ApprovedBranch:
    """One cycle's approved branch, here and on the forge."""

    project: Project
    remote: str
    client: Client | None
    """None if the policy has no preset, so that only git can be used."""
    status: Status
    say: Callable[[str], None]

    def _remote_tip(self, branch: str) -> Oid | None:
        return trees.commit_at(self.project.git, f"refs/remotes/{self.remote}/{branch}")

    def _log(self, pull: ev.Pull) -> None:
        if pull != self.status.landing.pull:
            ledger = self.project.log.append(self.status.id, ev.Follow(pull=pull), seen=self.status)
            self.status = ledger[self.status.id]
            if pull.state != "pushed":
                self.say(summary(self.status))

    def refresh(self) -> None:
        """Log the branch's current state. The target's history is trusted over the forge's API."""
        status, known = self.status, self.status.landing.pull
        head, tip = self._remote_tip(status.lands_on), self._remote_tip(status.branch)
        assert status.landing.commit
        if tip and merges.is_merged(self.project, status, tip):
            self._log(replace(known or ev.Pull("merged", status.landing.commit), state="merged"))
            return
        if known is None and head == status.landing.commit:  # Pushed by hand, or by a killed sync.
            known = ev.Pull("pushed", status.landing.commit)
        if known is None or (known.state == "closed" and not head):
            return
        if self.client is None:
            self._log(replace(known, state="open" if head else "closed"))
            return
        found = (
            self.client.get_pull(known.number)
            if known.number
            else self.client.find_pull(status.lands_on, {known.commit, head or known.commit})
        )
        self._log(self._confirm(found, known.commit, tip) if found else known)

    def _confirm(self, found: PullRequest, commit: Oid, tip: Oid | None) -> ev.Pull:
        """Return the state to log for a pull request that has ``commit``.

        A merge counts only once the fetched target has it, and only if it was of the cycle's
        current commit, and not of one from before a revision.
        """
        state, status = found.state, self.status
        if state == "merged":
            if found.base != status.branch or commit != status.landing.commit:
                state = "closed"
            elif not (tip and self.project.repo.is_ancestor(found.merged_as or commit, tip)):
                state = "open"
        return ev.Pull(state, commit, found.number, found.url)

    def publish(self) -> None:
        """Push a commit that hasn't been published, and open or update its pull request."""
        commit, known, client = self.status.landing.commit, self.status.landing.pull, self.client
        assert commit
        if not self.status.awaits_merge:
            return
        if known is None or known.commit != commit or known.state == "pushed":
            admission.require_publishable(self.project, self.status)
        if known is None or known.commit != commit:
            self._push(commit)
            if client and known and known.number and known.state == "open":
                client.update_pull(known.number, *_title_and_body(self.project, self.status))
                self._log(replace(known, commit=commit))
            else:
                self._log(ev.Pull("pushed" if client else "open", commit))
        if client and self.status.landing.pull == ev.Pull("pushed", commit):
            title, body = _title_and_body(self.project, self.status)
            opened = client.open_pull(self.status.lands_on, self.status.branch, title, body)
            self._log(ev.Pull("open", commit, opened.number, opened.url))

    def _push(self, commit: Oid) -> None:
        status, branch = self.status, self.status.lands_on
        head, tip = self._remote_tip(branch), self._remote_tip(status.branch)
        assert status.draft
        if head == commit:
            return
        if head and head not in status.landing.earlier_commits:
            raise Refused(
                f"{status.id} wasn't pushed: {self.remote}/{branch} is at {head[:12]}, which "
                "cyclegate didn't make. Save what you need from that branch, delete it, and run "
                "`cyclegate sync --push`.",
                code="foreign-commit",
            )
        if not (tip and self.project.repo.is_ancestor(status.draft.base, tip)):
            raise Refused(
                f"{status.id} wasn't pushed: it is based on commits that {self.remote}/"
                f"{status.branch} doesn't have, and they would be published with it. Run "
                f"`cyclegate revise {status.id} --message TEXT` to draft it on the remote's tip.",
                code="unpublished-base",
            )
        remotes.push(self.project.repo, self.remote, [Move(f"refs/heads/{branch}", commit, head)])
        self.say(f"Pushed {branch} to {self.remote}, at {commit[:12]}.")

    def fetch_comments(self) -> None:
        status, pull = self.status, self.status.landing.pull
        if not (self.client and pull and pull.number and pull.state == "open"):
            return
        if new := comments.store(self.project, status, self.client.comments(pull.number)):
            self.say(
                f"Pull request #{pull.number} has {counted(new, 'new comment')}. "
                f"To have the builder address the comments: cyclegate revise {status.id}"
            )


def _title_and_body(project: Project, status: Status) -> tuple[str, str]:
    """Write a pull request from the commit message and the review's evidence."""
    shown, approval = review(project, status.id), status.approval
    assert approval and status.draft
    signed = ", with a signature" if approval.signature else ""
    rows = [
        *((fact[0], fact[1]) for fact in facts(shown) if fact[0] in _PUBLISHED_FACTS),
        ("Verified on", f"{status.branch} at {status.draft.base}"),
        ("Approved by", f"{approval.approver}{signed}"),
        ("Digest", approval.digest),
    ]
    evidence = "\n".join(f"{label:<13}{line}" for label, text in rows for line in text.split("\n"))
    subject, _, message = body_of(status.definition).partition("\n")
    parts = [_quote(message.strip())] if message.strip() else []
    return one_line(subject)[:250], "\n\n".join([*parts, "### Evidence", _quote(evidence)])


def _quote(text: str) -> str:
    """Shorten text and fence it, so that it can't mention a person or be a command to the forge."""
    text, most = escape_controls(text), limits.PULL_REQUEST_PART_LENGTH
    if len(text) > most:
        text = f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
    return fenced(text)
