"""Follows each approved branch until it is merged, and publishes it as a pull request.

What the remote and the forge have is looked up before anything is sent, and is logged afterwards.
So a sync that fails halfway is finished by the next, and nothing is opened twice.
"""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from cyclegate.engine import admission, merges
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.forge import evidence, remotes
from cyclegate.forge.client import Client, PullRequest
from cyclegate.forge.report import Report
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.status import Status
from cyclegate.plugins import PLUGINS
from cyclegate.review import comments
from cyclegate.review.documents import summary
from cyclegate.review.review import review
from cyclegate.text import counted
from cyclegate.trust.changes import Oid


def follow(
    project: Project, remote: str, preset: str | None, report: Report, *, push: bool
) -> None:
    """Bring every unmerged cycle up to date. A clone that doesn't write the log gets comments."""
    client = Client(project, remote, preset) if preset else None
    writes = not project.log.is_followed()
    for status in [each for each in project.log.read().everything() if each.awaits_merge]:
        with report.carrying_on(), suppress(Superseded):
            branch = _Branch(project, remote, client, report, status)
            if writes:
                branch.learn()
            if writes and push:
                branch.publish()
            branch.read_comments()


@dataclass
class _Branch:
    """One cycle's approved branch, here and on the forge."""

    project: Project
    remote: str
    client: Client | None
    report: Report
    status: Status

    def _fetched(self, branch: str) -> Oid | None:
        return trees.commit_at(self.project.git, f"refs/remotes/{self.remote}/{branch}")

    def _log(self, pull: ev.Pull) -> None:
        if pull != self.status.pull:
            ledger = self.project.log.append(self.status.id, ev.Follow(pull=pull), seen=self.status)
            self.status = ledger[self.status.id]
            if pull.state != "pushed":
                self.report.done.append(summary(self.status))

    def learn(self) -> None:
        """Log what has become of the branch. The target's own history is the best witness."""
        status, known = self.status, self.status.pull
        head, tip = self._fetched(status.lands_on), self._fetched(status.branch)
        assert status.landed
        if tip and merges.is_merged(self.project, status, tip):
            self._log(replace(known or ev.Pull("merged", status.landed), state="merged"))
            return
        if known is None and head == status.landed:  # Pushed by hand, or by a killed sync.
            known = ev.Pull("pushed", status.landed)
        if known is None or (known.state == "closed" and not head):
            return
        if self.client is None:
            self._log(replace(known, state="open" if head else "closed"))
        elif found := self._look_up(self.client, known, head):
            self._log(self._as_logged(found, known.commit, tip))
        else:
            self._log(known)

    def _look_up(self, client: Client, known: ev.Pull, head: Oid | None) -> PullRequest | None:
        if known.number:
            return client.pull(known.number)
        return client.find(self.status.lands_on, {known.commit, head or known.commit})

    def _as_logged(self, found: PullRequest, commit: Oid, tip: Oid | None) -> ev.Pull:
        """A merge counts once the fetched target has it, and only if it was of this revision."""
        state, status = found.state, self.status
        if state == "merged":
            if found.base != status.branch or commit != status.landed:
                state = "closed"
            elif not (tip and self.project.repo.is_ancestor(found.merged_as or commit, tip)):
                state = "open"
        return ev.Pull(state, commit, found.number, found.url)

    def publish(self) -> None:
        """Push a commit that hasn't been published, and open or update its pull request."""
        commit, known, client = self.status.landed, self.status.pull, self.client
        assert commit
        if not self.status.awaits_merge:
            return
        if known is None or known.commit != commit or known.state == "pushed":
            admission.require_publishable(CycleContext.of(self.project, self.status, PLUGINS))
        if known is None or known.commit != commit:
            self._push(commit)
            if client and known and known.number and known.state == "open":
                client.describe(known.number, *self._description())
                self._log(replace(known, commit=commit))
            else:
                self._log(ev.Pull("pushed" if client else "open", commit))
        if client and self.status.pull == ev.Pull("pushed", commit):
            opened = client.open(self.status.lands_on, self.status.branch, *self._description())
            self._log(ev.Pull("open", commit, opened.number, opened.url))

    def _push(self, commit: Oid) -> None:
        status, branch = self.status, self.status.lands_on
        head, tip = self._fetched(branch), self._fetched(status.branch)
        assert status.draft
        if head == commit:
            return
        if head and head not in status.earlier_commits:
            raise Refused(
                f"{status.id} wasn't pushed: {self.remote}/{branch} is at {head[:12]}, which "
                "cyclegate didn't make. Keep what you need of it, delete that branch, and sync.",
                code="foreign-commit",
            )
        if not (tip and self.project.repo.is_ancestor(status.draft.base, tip)):
            raise Refused(
                f"{status.id} wasn't pushed: it is based on commits that {self.remote}/"
                f"{status.branch} doesn't have, and they would be published with it. Run "
                f"`cyclegate revise {status.id} --message TEXT` to draft it on the remote's tip.",
                code="unpublished-base",
            )
        remotes.push(self.project.repo, self.remote, commit, f"refs/heads/{branch}", replacing=head)
        self.report.done.append(f"Pushed {branch} to {self.remote}, at {commit[:12]}.")

    def _description(self) -> tuple[str, str]:
        shown = review(self.project, self.status.id)
        return evidence.title(shown), evidence.body(shown)

    def read_comments(self) -> None:
        status, pull = self.status, self.status.pull
        if not (self.client and pull and pull.number and pull.state == "open"):
            return
        if new := comments.store(self.project, status, self.client.comments(pull.number)):
            self.report.done.append(
                f"Pull request #{pull.number} has {counted(new, 'new comment')}. "
                f"To have the builder act on what was said: cyclegate revise {status.id}"
            )
