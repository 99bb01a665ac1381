"""Gitea and Forgejo, through `tea`.

The API doesn't say who edited a text, so an edit is put down to the text's author. It also has no
list of several commits' checks, so each open pull request costs a request.
"""

import json
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from cyclegate.forge.address import Address
from cyclegate.forge.api import Api, Missing, run_program
from cyclegate.forge.clients.base import (
    Check,
    CheckState,
    Issue,
    PullRequest,
    PullState,
    is_same_label,
)
from cyclegate.forge.clients.hubs import Hub, author_of
from cyclegate.forge.clients.replies import (
    commit_at,
    list_at,
    moment_at,
    number_at,
    place_at,
    text_at,
    time_at,
    url_at,
)
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Act, Comment, Conversation, Moment, Verdict

_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approve",
    "REQUEST_CHANGES": "change",
}
_LAST = sys.maxsize
"""Orders an edit after everything else in its second."""
_TRIGGER = re.compile(r" \((?:push|pull_request\w*)\)$")
"""A job's name ends with the event that started it, which differs on the target branch."""


class Gitea(Hub):
    def __init__(self, folder: Path, address: Address, remote: str) -> None:
        login = _login_for(folder, address.host)
        choice = ["--login", login] if login else ["--remote", remote]
        self.api = Api(folder, ["tea", "api", *choice], {}, "limit")
        owner_and_name = address.path.split("/")[-2:]  # The login has any folder above them.
        self.root = f"repos/{quote('/'.join(owner_and_name))}"

    def issues(self, numbers: Sequence[int]) -> list[Issue]:
        return self._parse_issues(self._each("issues", numbers))

    def read_issue(self, issue: Issue, label: str | None) -> Conversation:
        comments, labellings, updates = [], [], []
        renamed, latest = None, 0.0
        for event in self.api.items(f"{self.root}/issues/{issue.number}/timeline", to_empty=True):
            act = Act(author_of(event), _moment(event))
            updates.append(_edit(event) or act)
            latest = max(latest, time_at(event, "updated_at"))
            if event["type"] == "comment":
                comments.append(self._comment(event))
            elif event["type"] == "change_title":
                renamed = act
            elif is_same_label(text_at(event, "label.name"), label) and event["body"] == "1":
                labellings.append(act)  # With an empty body, the label was removed.
        # An edit of the text leaves no event. It shows only as an update that nothing explains.
        is_edited = issue.updated > latest + 1
        edited = Act(issue.author, (issue.updated, _LAST) if is_edited else None)
        return Conversation(
            comments=tuple(comments),
            labellings=tuple(labellings),
            edits=tuple(filter(None, (renamed, edited))),
            updates=tuple(updates),
        )

    def pulls(self, numbers: Sequence[int]) -> list[PullRequest]:
        if not numbers:
            return []
        listed = {item["number"]: item for item in self.api.items(f"{self.root}/pulls?state=open")}
        items = [listed[number] for number in numbers if number in listed]
        items += self._each("pulls", [number for number in numbers if number not in listed])
        return [self._parse_pull(item) for item in items]

    def _parse_pull(self, item: Any) -> PullRequest:
        state: PullState = "open"
        if item.get("merged"):
            state = "merged"
        elif item.get("state") == "closed":
            state = "closed"
        head = text_at(item, "head.sha")
        return PullRequest(
            number=number_at(item, "number"),
            url=url_at(item, "html_url"),
            state=state,
            head=head,
            base=text_at(item, "base.ref"),
            merged_as=commit_at(item, "merge_commit_sha"),
            merged_by=text_at(item, "merged_by.login"),
            checks=self.checks(head) if state == "open" and commit_at(item, "head.sha") else (),
            # Resolving a line comment doesn't count as an update.
            stamp="" if item.get("review_comments") else self._stamp(time_at(item, "updated_at")),
        )

    def find_pull(self, branch: str, commits: Collection[Oid]) -> int | None:
        for item in self.api.items(f"{self.root}/pulls?state=all"):
            is_fork = text_at(item, "head.repo_id") != text_at(item, "base.repo_id")
            # Unlike head.ref, the label outlives the branch.
            is_named = text_at(item, "head.label") == branch
            if is_named and not is_fork and text_at(item, "head.sha") in commits:
                return number_at(item, "number")
        return None

    def read_pull(self, number: int) -> Conversation:
        # The timeline won't do here: many line comments in a row leave one of its pages empty.
        found = self.api.request(f"{self.root}/issues/{number}/comments")
        comments, lines = list(map(self._comment, found)), []
        path = f"{self.root}/pulls/{number}/reviews"
        for item in self.api.items(path):
            if item["state"] in ("PENDING", "REQUEST_REVIEW") or item["dismissed"]:
                continue
            review = Comment(
                id=f"review-{item['id']}",
                author=author_of(item),
                text=text_at(item, "body"),
                at=moment_at(item, "updated_at"),  # submitted_at is when it was begun, in private.
                verdict=_VERDICTS.get(item["state"]),
                commit=commit_at(item, "commit_id"),
            )
            comments.append(review)
            if item["comments_count"]:
                for line in self.api.request(f"{path}/{item['id']}/comments"):
                    lines.append((line, review.at))
        return Conversation(comments=(*comments, *self._unresolved(lines)))

    def _unresolved(self, lines: Sequence[tuple[Any, Moment]]) -> Iterator[Comment]:
        """Yield the line comments in open threads. Only a thread's first is marked as resolved."""
        resolved = {_place(line) for line, _ in lines if line.get("resolver")}
        for line, reviewed_at in lines:
            if _place(line) not in resolved:
                comment = self._comment(line)
                # Until its review was submitted, nobody else could read it.
                yield replace(comment, place=_place(line), at=max(comment.at, reviewed_at))

    def checks(self, commit: Oid) -> tuple[Check, ...]:
        found = []
        for item in self.api.items(f"{self.root}/commits/{commit}/status", "statuses"):
            link = text_at(item, "target_url")
            check = Check(
                name=_TRIGGER.sub("", text_at(item, "context")),
                state=_check_state(text_at(item, "status")),
                summary=text_at(item, "description"),
                job=link if "/actions/runs/" in link else "",
            )
            found.append(check)
        return tuple(found)

    def job_log(self, job: str) -> str:
        """A check links to its job's web page, and the log is found by the job's id."""
        for item in self.api.items(f"{self.root}/actions/jobs?status=failure", "jobs"):
            if text_at(item, "html_url").endswith(job):
                return self.api.text(f"{self.root}/actions/jobs/{number_at(item, 'id')}/logs")
        return ""

    def _each(self, kind: str, numbers: Sequence[int]) -> Iterator[Any]:
        for number in numbers:
            with suppress(Missing):
                yield self.api.request(f"{self.root}/{kind}/{number}")

    def _comment(self, item: Any) -> Comment:
        author, text = author_of(item), text_at(item, "body")
        return Comment(
            id=f"comment-{number_at(item, 'id')}",
            author=author,
            text=text,
            at=_moment(item),
            edit=_edit(item),
            is_own=self._is_own(author, text),
        )


def _login_for(folder: Path, host: str) -> str | None:
    """Return the name of tea's login for a host. tea itself would need it in the remote's URL."""
    printed, _ = run_program(["tea", "login", "list", "--output", "json"], folder, {})
    with suppress(ValueError):
        logins = list_at({"all": json.loads(printed)}, "all")
        for login in sorted(logins, key=lambda login: text_at(login, "default") != "true"):
            if host in text_at(login, "url").split("/")[2:3]:
                return text_at(login, "name")
    return None


def _edit(item: Any) -> Act | None:
    if time_at(item, "updated_at") <= time_at(item, "created_at"):
        return None
    return Act(author_of(item), moment_at(item, "updated_at", _LAST))


def _moment(item: Any) -> Moment:
    return moment_at(item, "created_at", number_at(item, "id"))


def _place(line: Any) -> str:
    return place_at(line, "path", "position", "original_position")


def _check_state(word: str) -> CheckState:
    if word in ("success", "warning", "skipped"):
        return "passing"
    return "failing" if word in ("failure", "error") else "pending"
