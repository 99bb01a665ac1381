"""A forge's issues, pull requests and checks, in the same shape whichever forge it is.

Anybody can write the text in these. ``trust.conversations`` decides whose words count.
"""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.forge.api import Api
from cyclegate.forge.clients.replies import number_at, text_at, time_at, value_at
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Conversation

CheckState = Literal["passing", "failing", "pending"]
PullState = Literal["open", "merged", "closed"]

MARKER = "<!-- cyclegate -->"
"""Starts the comment that `sync` keeps up to date."""


class Check(NamedTuple):
    name: str
    state: CheckState
    summary: str = ""
    job: str = ""
    """What the forge needs in order to find its log."""


class PullRequest(NamedTuple):
    number: int
    url: str | None
    state: PullState
    head: Oid
    base: str
    merged_as: Oid | None = None
    merged_by: str = ""
    checks: tuple[Check, ...] = ()
    stamp: str = ""
    """Changes whenever its conversation does. It is empty if that can't be relied on."""


class Proposal(NamedTuple):
    """What a pull request asks for."""

    base: str
    """The branch to merge it into."""
    title: str
    body: str


class Issue(NamedTuple):
    number: int
    title: str
    body: str
    author: str
    updated: float
    closed: float | None
    """When it was closed, or None if it is open."""
    stamp: str
    """As for a pull request."""


class Client(ABC):
    """One repository on a forge. Every method raises SetupError if a request fails."""

    api: Api
    settling_seconds = 5
    """For this long after an update, another may leave the time of the last update as it is."""

    # Issues

    @abstractmethod
    def labelled(self, label: str) -> list[Issue]:
        """Return the open issues that have a label."""

    @abstractmethod
    def issues(self, numbers: Sequence[int]) -> list[Issue]:
        """Return those of these issues that exist."""

    @abstractmethod
    def read_issue(self, issue: Issue, label: str | None) -> Conversation:
        """Return an issue's comments and edits, and who applied a label."""

    @abstractmethod
    def write_comment(self, number: int, comment_id: str | None, text: str) -> None:
        """Comment on an issue, or replace the text of an earlier comment."""

    # Pull requests

    @abstractmethod
    def pulls(self, numbers: Sequence[int]) -> list[PullRequest]:
        """Return those of these pull requests that exist, with their checks."""

    @abstractmethod
    def find_pull(self, branch: str, commits: Collection[Oid]) -> int | None:
        """Return the number of the newest pull request from a branch at one of these commits.

        The name alone isn't enough, since anybody's fork can have a branch of that name.
        """

    @abstractmethod
    def read_pull(self, number: int) -> Conversation:
        """Return a pull request's comments and reviews."""

    @abstractmethod
    def open_pull(self, branch: str, proposal: Proposal) -> tuple[int, str | None]:
        """Open a pull request, and return its number and its address."""

    @abstractmethod
    def update_pull(self, number: int, proposal: Proposal) -> None: ...

    @abstractmethod
    def close_pull(self, number: int) -> None: ...

    # Checks

    @abstractmethod
    def checks(self, commit: Oid) -> tuple[Check, ...]:
        """Return the latest result of each check of a commit."""

    @abstractmethod
    def job_log(self, job: str) -> str: ...

    def output_of(self, check: Check) -> str:
        """Return a check's log, or its summary if the log is elsewhere or has expired."""
        if check.job:
            with suppress(SetupError):
                return self.job_log(check.job) or check.summary
        return check.summary

    # For subclasses

    def _rest_issue(self, item: Any, author: str, *, number_key: str, body_key: str) -> Issue:
        """Read an issue from a REST API. The forges name its other fields alike."""
        updated = time_at(item, "updated_at")
        return Issue(
            number=number_at(item, number_key),
            title=text_at(item, "title"),
            body=text_at(item, body_key),
            author=author,
            updated=updated,
            closed=time_at(item, "closed_at") if item.get("state") == "closed" else None,
            stamp=self._stamp(updated),
        )

    def _stamp(self, updated: float, *more: object) -> str:
        if self.api.now - updated < self.settling_seconds:
            return ""
        return json.dumps([updated, *more])

    def _is_own(self, author: str, text: str) -> bool:
        """Anybody can copy the marker, so the comment must also come from our own login."""
        return text.startswith(MARKER) and author == self._login

    @functools.cached_property
    def _login(self) -> str:
        return text_at(self.api.request("user"), "username")

    def _nodes(self, query: str, path: str) -> Iterator[Any]:
        """Yield the nodes on every page of the GraphQL connection at ``path``.

        The query has ``PAGE`` in place of the connection's arguments for paging.
        """
        cursor = None
        for _ in range(limits.FORGE_PAGES):
            paging = f"first: 100, after: {json.dumps(cursor)}"
            connection = value_at(self.api.query(query.replace("PAGE)", f"{paging})")), path)
            if connection is None:
                raise SetupError(f"The forge's reply has no {path}.")
            yield from filter(None, connection["nodes"])
            if not value_at(connection, "pageInfo.hasNextPage"):
                return
            cursor = text_at(connection, "pageInfo.endCursor")
        raise SetupError(f"The forge's list is longer than {limits.FORGE_PAGES} pages.")


def connection(name: str, fields: str, arguments: str = "") -> str:
    """Return the part of a GraphQL query that ``Client._nodes`` pages through."""
    return (
        f"{name}({arguments} PAGE) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} }} }}"
    )


def batches(numbers: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    for start in range(0, len(numbers), size):
        yield numbers[start : start + size]


def is_same_label(name: str, label: str | None) -> bool:
    return label is not None and name.casefold() == label.casefold()
