"""What the steps of one sync share: the forge, and each cycle that it follows there."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from cyclegate.config.forge import Forge
from cyclegate.engine import provenance, waiting
from cyclegate.engine.project import Project
from cyclegate.forge.clients.base import Check, Client, Issue, PullRequest
from cyclegate.forge.conversations import Conversations
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Conversation, Maintainers


class Link:
    """A project's connection to its forge, during one sync."""

    def __init__(
        self,
        project: Project,
        settings: Forge,
        client: Client | None,
        say: Callable[[str], None],
        warn: Callable[[str], None],
    ) -> None:
        """``client`` is None if the policy has no preset, so that only git can be used."""
        self.project, self.settings, self.client = project, settings, client
        self.say, self.warn = say, warn
        self.maintainers = Maintainers(settings.maintainers)
        self.conversations = Conversations(project)
        self._checks: dict[Oid, tuple[Check, ...]] = {}

    def tip(self, branch: str) -> Oid | None:
        """Return a branch's tip on the remote, as it was just fetched or pushed."""
        return self.project.repo.fetched_tip(self.settings.remote, branch)

    def name_of(self, issue: Issue) -> str:
        """Name an issue's conversation, which depends on the label that is looked for."""
        return f"issue {issue.number} {self.settings.label}"

    def checks(self, commit: Oid) -> tuple[Check, ...]:
        """Return the checks of a base branch's commit, which many cycles may ask for."""
        assert self.client
        if commit not in self._checks:
            self._checks[commit] = self.client.checks(commit)
        return self._checks[commit]

    def read_issue(self, issue: Issue) -> Conversation:
        assert self.client
        read = functools.partial(self.client.read_issue, issue, self.settings.label)
        return self.conversations.get(self.name_of(issue), issue.stamp, read)

    def read_pull(self, pull: PullRequest) -> Conversation:
        assert self.client
        read = functools.partial(self.client.read_pull, pull.number)
        return self.conversations.get(f"pull {pull.number}", pull.stamp, read)


@dataclass
class Followed:
    """One cycle, with its issue and its pull request as the forge has just described them."""

    link: Link
    status: Status
    issue: Issue | None = None
    found: PullRequest | None = None

    @property
    def project(self) -> Project:
        return self.link.project

    @property
    def head(self) -> Oid | None:
        """The tip of the cycle's own branch on the remote."""
        return self.link.tip(self.status.pull_branch)

    @property
    def target(self) -> Oid | None:
        return self.link.tip(self.status.branch)

    @functools.cached_property
    def step(self) -> Status | None:
        """The step under it in a stack, unless the target has that step."""
        name = self.status.registration.on
        if name is None or waiting.has_landed(self.project, name, self.status.branch):
            return None
        return self.project.log.ledger.get(name)

    @property
    def base_branch(self) -> str:
        """The branch that its pull request should ask to be merged into."""
        return self.step.pull_branch if self.step else self.status.branch

    @property
    def base_tip(self) -> Oid | None:
        """The tip of that branch on the remote, or the target's if it has been deleted."""
        return self.link.tip(self.base_branch) or self.target

    @property
    def is_labelled(self) -> bool:
        issue = self.status.registration.issue
        return issue is not None and issue.is_labelled

    @property
    def is_reviewed_on_forge(self) -> bool:
        return self.is_labelled and self.link.settings.approve == "review"

    @property
    def is_foreign(self) -> bool:
        """Whether it comes from a fetched log. Nothing on the forge may start such a cycle."""
        return provenance.is_foreign(self.project, self.status.id)

    @property
    def commit(self) -> Oid | None:
        """The commit that its pull request should have now, if it has one to offer."""
        status = self.status
        if status.awaits_merge:
            return status.landing.commit
        is_undecided = status.state is State.DRAFTED and status.approval is None
        is_ready = is_undecided and status.evidence.has_passed_alone
        if status.draft and is_ready and self.is_reviewed_on_forge:
            return status.draft.commit
        return None

    def has_handled(self, name: str) -> bool:
        return name in self.status.landing.handled

    def log(self, event: ev.Event) -> None:
        ledger = self.project.log.append(self.status.id, event, seen=self.status)
        self.status = ledger[self.status.id]
