"""A forge's issues, pull requests and checks, in the same shape whichever forge it is.

Anybody can write the text in these. ``trust.conversations`` decides whose words count.
"""

import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.forge.api import Api
from cyclegate.text import unix_lines, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Conversation, Moment

CheckState = Literal["passing", "failing", "pending"]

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
    state: Literal["open", "merged", "closed"]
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


# Reading a reply. A path such as "head.sha" leads into nested objects.


def value_at(item: Any, path: str) -> Any:
    """Return None if any part of the path is missing."""
    for key in path.split("."):
        item = item.get(key) if isinstance(item, dict) else None
    return item


def list_at(item: Any, path: str) -> list[Any]:
    return list(filter(None, value_at(item, path) or ()))


def text_at(item: Any, path: str) -> str:
    return unix_lines(well_formed(str(value_at(item, path) or ""))).replace("\0", "").strip()


def number_at(item: Any, path: str) -> int:
    if not (number := text_at(item, path)).isdecimal():
        raise SetupError(f"The forge's reply has no {path}. Check the preset in [forge].")
    return int(number)


def time_at(item: Any, path: str) -> float:
    try:
        return datetime.fromisoformat(text_at(item, path)).timestamp()
    except ValueError:
        raise SetupError(f"The forge's reply has no {path}. Check the preset in [forge].") from None


def moment_at(item: Any, path: str, order: int = 0) -> Moment:
    return time_at(item, path), order


def url_at(item: Any, path: str) -> str | None:
    url = text_at(item, path)
    return url if re.fullmatch(r"https?://[\w.:/%~+-]{1,500}", url, re.ASCII) else None


def commit_at(item: Any, path: str) -> Oid | None:
    commit = text_at(item, path)
    return commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else None


def place_at(item: Any, file: str, *lines: str) -> str:
    """Return ``file:line``, with the first of these lines that the item has."""
    numbers = (text_at(item, line) for line in lines)
    return ":".join(filter(None, (text_at(item, file), next(filter(None, numbers), ""))))


def is_same_label(name: str, label: str | None) -> bool:
    return label is not None and name.casefold() == label.casefold()
