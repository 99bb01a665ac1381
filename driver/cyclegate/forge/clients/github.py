"""GitHub, through `gh`.

Most reading uses GraphQL. The REST API can't list the checks of several pull requests, and doesn't
say who edited a text or whether a thread is resolved.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from cyclegate.errors import SetupError
from cyclegate.forge.address import Address
from cyclegate.forge.api import Api
from cyclegate.forge.clients.base import (
    MARKER,
    Check,
    CheckState,
    Issue,
    PullRequest,
    PullState,
    batches,
    connection,
    is_same_label,
)
from cyclegate.forge.clients.hubs import Hub
from cyclegate.forge.clients.replies import (
    commit_at,
    list_at,
    moment_at,
    number_at,
    place_at,
    text_at,
    time_at,
    url_at,
    value_at,
)
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Act, Comment, Conversation, Verdict

_ENV = {"GH_DEBUG": "0", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}

_PERSON = "{ __typename login }"
_EDIT = f"lastEditedAt editor {_PERSON}"
_COMMENT = f"fullDatabaseId body createdAt viewerDidAuthor author {_PERSON} {_EDIT}"
_REVIEW = f"{_COMMENT} state submittedAt commit {{ oid }}"
_LINE = f"{_COMMENT} isMinimized path line originalLine pullRequestReview {{ state submittedAt }}"
_THREAD = f"isResolved comments(first: 100) {{ nodes {{ {_LINE} }} }}"
_FORCED_PUSH = "... on HeadRefForcePushedEvent { createdAt afterCommit { oid } }"
_EVENT = f"""
    __typename
    ... on LabeledEvent {{ createdAt actor {_PERSON} label {{ name }} }}
    ... on RenamedTitleEvent {{ createdAt actor {_PERSON} }}
"""
_CHECKS = """
    statusCheckRollup {
        state
        contexts(first: 100) {
            totalCount
            nodes {
                ... on CheckRun { name conclusion title summary databaseId }
                ... on StatusContext { context state description }
            }
        }
    }
"""
_ISSUE = f"number title body updatedAt closed closedAt author {_PERSON}"
_PULL = f"""
    number url state updatedAt headRefOid baseRefName mergeCommit {{ oid }} mergedBy {_PERSON}
    commits(last: 1) {{ nodes {{ commit {{ {_CHECKS} }} }} }}
    reviewThreads(first: 100) {{ nodes {{ isResolved }} }}
"""
_PULLS_PER_QUERY = 25
"""GitHub stops a query after ten seconds."""

_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approve",
    "CHANGES_REQUESTED": "change",
}
_STATES: dict[str, PullState] = {"MERGED": "merged", "CLOSED": "closed"}
_LEFT_OUT = ("PENDING", "DISMISSED")
_SUMMARY_KEYS = ("title", "summary", "description")


class GitHub(Hub):
    def __init__(self, folder: Path, address: Address) -> None:
        self.api = Api(folder, ["gh", "api"], _ENV | {"GH_HOST": address.host}, "per_page")
        self.root = f"repos/{quote(address.path)}"
        self._owner, _, self._name = address.path.partition("/")

    def issues(self, numbers: Sequence[int]) -> list[Issue]:
        found = []
        for item in self._by_number("issue", numbers, _ISSUE, 100):
            updated = time_at(item, "updatedAt")
            issue = Issue(
                number=number_at(item, "number"),
                title=text_at(item, "title"),
                body=text_at(item, "body"),
                author=_login(item, "author"),
                updated=updated,
                closed=time_at(item, "closedAt") if item.get("closed") else None,
                stamp=self._stamp(updated),
            )
            found.append(issue)
        return found

    def read_issue(self, issue: Issue, label: str | None) -> Conversation:
        comments = list(self._comments("issue", issue.number))
        labellings, renamed = [], None
        kinds = "itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT],"
        for event in self._list("issue", issue.number, "timelineItems", _EVENT, kinds):
            act = Act(_login(event, "actor"), moment_at(event, "createdAt"))
            if event["__typename"] == "RenamedTitleEvent":
                renamed = act
            elif is_same_label(text_at(event, "label.name"), label):
                labellings.append(act)
        edited = map(_edit, self._by_number("issue", [issue.number], _EDIT, 1))
        return Conversation(
            comments=tuple(comments),
            labellings=tuple(labellings),
            edits=tuple(filter(None, [renamed, *edited])),
        )

    def pulls(self, numbers: Sequence[int]) -> list[PullRequest]:
        items = self._by_number("pullRequest", numbers, _PULL, _PULLS_PER_QUERY)
        return [self._parse_pull(item) for item in items]

    def _parse_pull(self, item: Any) -> PullRequest:
        checks: tuple[Check, ...] = ()
        for node in list_at(item, "commits.nodes"):
            checks = _checks(node["commit"])
        # Resolving a thread doesn't count as an update.
        resolved = [thread["isResolved"] for thread in list_at(item, "reviewThreads.nodes")]
        return PullRequest(
            number=number_at(item, "number"),
            url=url_at(item, "url"),
            state=_STATES.get(text_at(item, "state"), "open"),
            head=text_at(item, "headRefOid"),
            base=text_at(item, "baseRefName"),
            merged_as=commit_at(item, "mergeCommit.oid"),
            merged_by=_login(item, "mergedBy"),
            checks=checks,
            stamp=self._stamp(time_at(item, "updatedAt"), resolved),
        )

    def find_pull(self, branch: str, commits: Collection[Oid]) -> int | None:
        head = quote(f"{self._owner}:{branch}", safe=":")
        for item in self.api.items(f"{self.root}/pulls?state=all&head={head}"):
            if text_at(item, "head.ref") == branch and text_at(item, "head.sha") in commits:
                return number_at(item, "number")
        return None

    def read_pull(self, number: int) -> Conversation:
        comments = [*self._comments("pullRequest", number), *self._reviews(number)]
        for thread in self._list("pullRequest", number, "reviewThreads", _THREAD):
            if thread["isResolved"]:
                continue
            for item in list_at(thread, "comments.nodes"):
                is_left_out = text_at(item, "pullRequestReview.state") in _LEFT_OUT
                if not is_left_out and not item["isMinimized"]:
                    comments.append(_line_comment(item))
        return Conversation(comments=tuple(comments))

    def _comments(self, kind: str, number: int) -> Iterator[Comment]:
        """Leave out those that were hidden, as resolved or as spam, since nobody sees them."""
        for item in self._list(kind, number, "comments", f"{_COMMENT} isMinimized"):
            comment = _comment(item)
            if comment.is_own or not item["isMinimized"]:
                yield comment

    def _reviews(self, number: int) -> Iterator[Comment]:
        """After a forced push, GitHub may move an approval to a commit that nobody has seen."""
        for item in self._list("pullRequest", number, "reviews", _REVIEW):
            if item["state"] in _LEFT_OUT:
                continue
            review = _review(item)
            if review.verdict == "approve" and self._was_pushed_after(number, review):
                review = replace(review, commit=None)
            yield review

    def _was_pushed_after(self, number: int, review: Comment) -> bool:
        kinds = "itemTypes: [HEAD_REF_FORCE_PUSHED_EVENT],"
        for push in self._list("pullRequest", number, "timelineItems", _FORCED_PUSH, kinds):
            is_its_commit = commit_at(push, "afterCommit.oid") == review.commit
            if is_its_commit and moment_at(push, "createdAt") >= review.at:
                return True
        return False

    def checks(self, commit: Oid) -> tuple[Check, ...]:
        query = f"object(oid: {json.dumps(commit)}) {{ ... on Commit {{ {_CHECKS} }} }}"
        return _checks(value_at(self.api.query(self._in_repository(query)), "repository.object"))

    def job_log(self, job: str) -> str:
        log = self.api.text(f"{self.root}/actions/jobs/{job}/logs")
        # After the step that failed, a log goes on for many lines about cleaning up.
        before, mark, rest = log.rpartition("##[error]")
        return before + mark + rest.partition("\n")[0] if mark else log

    def _in_repository(self, fields: str) -> str:
        owner, name = json.dumps(self._owner), json.dumps(self._name)
        return f"query {{ repository(owner: {owner}, name: {name}) {{ {fields} }} }}"

    def _by_number(
        self, kind: str, numbers: Sequence[int], fields: str, per_query: int
    ) -> Iterator[Any]:
        for batch in batches(numbers, per_query):
            parts = [f"n{number}: {kind}(number: {number}) {{ {fields} }}" for number in batch]
            found = value_at(self.api.query(self._in_repository(" ".join(parts))), "repository")
            if found is None:
                raise SetupError(f"gh can't see the repository {self._owner}/{self._name}.")
            yield from filter(None, found.values())

    def _list(
        self, kind: str, number: int, name: str, fields: str, arguments: str = ""
    ) -> Iterator[Any]:
        query = f"{kind}(number: {number}) {{ {connection(name, fields, arguments)} }}"
        return self._nodes(self._in_repository(query), f"repository.{kind}.{name}")


def _login(item: Any, path: str) -> str:
    """An app can have the same name as a person. The REST API tells them apart in this way."""
    login = text_at(item, f"{path}.login")
    return f"{login}[bot]" if text_at(item, f"{path}.__typename") == "Bot" else login


def _edit(item: Any) -> Act | None:
    if not item.get("lastEditedAt"):
        return None
    return Act(_login(item, "editor"), moment_at(item, "lastEditedAt"))


def _comment(item: Any) -> Comment:
    text = text_at(item, "body")
    return Comment(
        id=f"comment-{number_at(item, 'fullDatabaseId')}",
        author=_login(item, "author"),
        text=text,
        at=moment_at(item, "createdAt"),
        edit=_edit(item),
        is_own=text.startswith(MARKER) and bool(item.get("viewerDidAuthor")),
    )


def _review(item: Any) -> Comment:
    return replace(
        _comment(item),
        id=f"review-{number_at(item, 'fullDatabaseId')}",
        at=moment_at(item, "submittedAt"),
        verdict=_VERDICTS.get(item["state"]),
        commit=commit_at(item, "commit.oid"),
    )


def _line_comment(item: Any) -> Comment:
    comment = _comment(item)
    at = comment.at
    if value_at(item, "pullRequestReview.submittedAt"):  # Until then, nobody else could read it.
        at = max(at, moment_at(item, "pullRequestReview.submittedAt"))
    edit = comment.edit
    if edit and edit.at:
        edit = Act(edit.by, max(edit.at, at))
    return replace(
        comment,
        id=f"line-{number_at(item, 'fullDatabaseId')}",
        at=at,
        edit=edit,
        place=place_at(item, "path", "line", "originalLine"),
    )


def _checks(commit: Any) -> tuple[Check, ...]:
    nodes = list_at(commit, "statusCheckRollup.contexts.nodes")
    found = []
    finished = {text_at(node, "name") for node in nodes if node.get("conclusion") != "CANCELLED"}
    for node in nodes:
        if node.get("conclusion") == "CANCELLED" and text_at(node, "name") in finished:
            continue  # A newer run has taken its place.
        check = Check(
            name=text_at(node, "name") or text_at(node, "context"),
            state=_check_state(text_at(node, "conclusion") or text_at(node, "state")),
            summary="\n".join(filter(None, (text_at(node, key) for key in _SUMMARY_KEYS))),
            job=text_at(node, "databaseId"),
        )
        found.append(check)
    if (value_at(commit, "statusCheckRollup.contexts.totalCount") or 0) > len(nodes):
        overall = _check_state(text_at(commit, "statusCheckRollup.state"))
        if not any(check.state == overall for check in found):
            found.append(Check("the other checks", overall))
    return tuple(found)


def _check_state(word: str) -> CheckState:
    if word in ("SUCCESS", "NEUTRAL", "SKIPPED"):
        return "passing"
    # A run that was cancelled, or that waits for somebody's consent, says nothing about the work.
    return "failing" if word in ("FAILURE", "ERROR", "TIMED_OUT") else "pending"
