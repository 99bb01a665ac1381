"""GitLab, through `glab`.

Merge requests and notes are read with GraphQL. The REST API can't list the pipelines of several
merge requests, and doesn't tell an edit of a note from a reaction to it.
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
    Check,
    CheckState,
    Client,
    Issue,
    Proposal,
    PullRequest,
    PullState,
    batches,
    connection,
    is_same_label,
)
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
from cyclegate.trust.conversations import Act, Comment, Conversation, Moment

_ENV = {"GLAB_DEBUG_HTTP": "false", "GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}

_NOTE = """
    id body system internal resolved createdAt lastEditedAt
    author { username } lastEditedBy { username } position { filePath newLine oldLine }
"""
_PULL = """
    iid webUrl state updatedAt diffHeadSha targetBranch mergeCommitSha mergeUser { username }
    resolvedDiscussionsCount
    headPipeline { status jobs(retried: false) { nodes { id name status allowFailure } } }
"""
_PULLS_PER_QUERY = 25

_STATES: dict[str, PullState] = {"merged": "merged", "closed": "closed"}
_APPROVED, _CHANGES_REQUESTED = "approved this merge request", "requested changes"
_EDITS = ("changed the description", "changed title from")
"""GitLab records reviews and edits as notes of its own, with these words."""


class GitLab(Client):
    settling_seconds = 120  # A note updates its issue at most once a minute.

    def __init__(self, folder: Path, address: Address) -> None:
        env = _ENV | {"GITLAB_HOST": address.host}
        if address.folder:
            env["GITLAB_API_HOST"] = f"{address.host}/{address.folder}"
        self.api = Api(folder, ["glab", "api"], env, "per_page")
        self._path = address.path
        self._root = f"projects/{quote(address.path, safe='')}"

    def labelled(self, label: str) -> list[Issue]:
        # The fix for a confidential issue would publish it.
        query = f"state=opened&confidential=false&labels={quote(label, safe='')}"
        return list(map(self._parse_issue, self.api.items(f"{self._root}/issues?{query}")))

    def issues(self, numbers: Sequence[int]) -> list[Issue]:
        found: list[Issue] = []
        for batch in batches(numbers, 100):
            query = "&".join(f"iids%5B%5D={number}" for number in batch)
            found += map(self._parse_issue, self.api.items(f"{self._root}/issues?{query}"))
        return found

    def _parse_issue(self, item: Any) -> Issue:
        author = text_at(item, "author.username")
        return self._rest_issue(item, author, number_key="iid", body_key="description")

    def read_issue(self, issue: Issue, label: str | None) -> Conversation:
        comments, edits = [], {}
        for note in self._notes("issue", issue.number):
            comment = self._comment(note)
            if not note["system"]:
                comments.append(comment)
                continue
            for words in _EDITS:
                if words in comment.text[:40]:
                    edits[words] = Act(comment.author, comment.at)
        labellings = []
        for event in self.api.items(f"{self._root}/issues/{issue.number}/resource_label_events"):
            if event.get("action") == "add" and is_same_label(text_at(event, "label.name"), label):
                labellings.append((moment_at(event, "created_at"), text_at(event, "user.username")))
        return Conversation(
            comments=tuple(comments),
            labellings=tuple(Act(by, at) for at, by in sorted(labellings)),
            edits=tuple(edits.values()),
        )

    def write_comment(self, number: int, comment_id: str | None, text: str) -> None:
        notes = f"{self._root}/issues/{number}/notes"
        if comment_id:
            self.api.request(f"{notes}/{comment_id}", "PUT", {"body": text})
        else:
            self.api.request(notes, "POST", {"body": text})

    def pulls(self, numbers: Sequence[int]) -> list[PullRequest]:
        found: list[PullRequest] = []
        for batch in batches(numbers, _PULLS_PER_QUERY):
            iids = json.dumps([str(number) for number in batch])
            query = f"mergeRequests(iids: {iids}, first: {len(batch)}) {{ nodes {{ {_PULL} }} }}"
            project = value_at(self.api.query(self._in_project(query)), "project")
            if project is None:
                raise SetupError(f"glab can't see the project {self._path}.")
            found += map(self._parse_pull, list_at(project, "mergeRequests.nodes"))
        return found

    def _parse_pull(self, item: Any) -> PullRequest:
        number = number_at(item, "iid")
        state = _STATES.get(text_at(item, "state"), "open")
        merged_as = commit_at(item, "mergeCommitSha")
        if state == "merged" and not merged_as:  # It was a fast-forward, perhaps to a squash.
            merged = self.api.request(f"{self._root}/merge_requests/{number}")
            merged_as = commit_at(merged, "squash_commit_sha")
        return PullRequest(
            number=number,
            url=url_at(item, "webUrl"),
            state=state,
            head=text_at(item, "diffHeadSha"),
            base=text_at(item, "targetBranch"),
            merged_as=merged_as,
            merged_by=text_at(item, "mergeUser.username"),
            checks=_pipeline_checks(item.get("headPipeline")),
            stamp=self._stamp(time_at(item, "updatedAt"), item.get("resolvedDiscussionsCount")),
        )

    def find_pull(self, branch: str, commits: Collection[Oid]) -> int | None:
        query = f"state=all&source_branch={quote(branch, safe='')}"
        for item in self.api.items(f"{self._root}/merge_requests?{query}"):
            is_fork = item.get("source_project_id") != item.get("target_project_id")
            if not is_fork and text_at(item, "sha") in commits:
                return number_at(item, "iid")
        return None

    def read_pull(self, number: int) -> Conversation:
        comments, approvals = [], []
        for note in self._notes("mergeRequest", number):
            comment = self._comment(note)
            if not note["system"]:
                comments.append(comment)
            elif comment.text == _CHANGES_REQUESTED:
                comments.append(replace(comment, text="", verdict="change"))
            elif comment.text == _APPROVED:
                approvals.append(replace(comment, text="", verdict="approve"))
        if approvals:
            comments += self._with_commits(number, approvals)
        return Conversation(comments=tuple(comments))

    def _with_commits(self, number: int, approvals: Sequence[Comment]) -> Iterator[Comment]:
        """Yield the approvals that stand, each with the commit that was the head at the time.

        GitLab doesn't tie an approval to a commit, and may keep it after a push.
        """
        path = f"{self._root}/merge_requests/{number}"
        standing = list_at(self.api.request(f"{path}/approvals"), "approved_by")
        approvers = {text_at(each, "user.username") for each in standing}
        versions: list[tuple[Moment, Oid]] = []
        for version in self.api.items(f"{path}/versions"):
            versions.append((moment_at(version, "created_at"), text_at(version, "head_commit_sha")))
        for approval in approvals:
            earlier = [version for version in versions if version[0] < approval.at]
            if earlier and approval.author in approvers:
                yield replace(approval, commit=max(earlier)[1])

    def open_pull(self, branch: str, proposal: Proposal) -> tuple[int, str | None]:
        fields = {"source_branch": branch, **_fields(proposal)}
        item = self.api.request(f"{self._root}/merge_requests", "POST", fields)
        return number_at(item, "iid"), url_at(item, "web_url")

    def update_pull(self, number: int, proposal: Proposal) -> None:
        self.api.request(f"{self._root}/merge_requests/{number}", "PUT", _fields(proposal))

    def close_pull(self, number: int) -> None:
        self.api.request(f"{self._root}/merge_requests/{number}", "PUT", {"state_event": "close"})

    def checks(self, commit: Oid) -> tuple[Check, ...]:
        found = []
        for item in self.api.items(f"{self._root}/repository/commits/{commit}/statuses"):
            found.append(Check(text_at(item, "name"), _check_state(text_at(item, "status"))))
        return tuple(found)

    def job_log(self, job: str) -> str:
        return self.api.text(f"{self._root}/jobs/{job}/trace")

    def _in_project(self, fields: str) -> str:
        return f"query {{ project(fullPath: {json.dumps(self._path)}) {{ {fields} }} }}"

    def _notes(self, kind: str, number: int) -> Iterator[Any]:
        """Yield the notes that are public, and whose thread is still open."""
        query = self._in_project(f'{kind}(iid: "{number}") {{ {connection("notes", _NOTE)} }}')
        for note in self._nodes(query, f"project.{kind}.notes"):
            if not note.get("internal") and not note.get("resolved"):
                yield note

    def _comment(self, note: Any) -> Comment:
        author, text, edit = text_at(note, "author.username"), text_at(note, "body"), None
        if editor := text_at(note, "lastEditedBy.username"):
            edit = Act(editor, moment_at(note, "lastEditedAt"))
        number = _last_part(note)
        return Comment(
            id=f"comment-{number}",
            author=author,
            text=text,
            at=moment_at(note, "createdAt", int(number) if number.isdecimal() else 0),
            place=place_at(note, "position.filePath", "position.newLine", "position.oldLine"),
            edit=edit,
            is_own=self._is_own(author, text),
        )


def _fields(proposal: Proposal) -> dict[str, str]:
    return {"target_branch": proposal.base, "title": proposal.title, "description": proposal.body}


def _last_part(item: Any) -> str:
    """Return the number at the end of an id such as gid://gitlab/Note/12."""
    return text_at(item, "id").rpartition("/")[2]


def _pipeline_checks(pipeline: Any) -> tuple[Check, ...]:
    if not pipeline:
        return ()
    found = []
    for job in list_at(pipeline, "jobs.nodes"):
        if not job.get("allowFailure"):
            state = _check_state(text_at(job, "status"))
            found.append(Check(text_at(job, "name"), state, job=_last_part(job)))
    overall = _check_state(text_at(pipeline, "status"))
    if not any(check.state == overall for check in found):  # It can fail before it has a job.
        found.append(Check("the pipeline", overall))
    return tuple(found)


def _check_state(word: str) -> CheckState:
    if word.lower() in ("success", "skipped"):
        return "passing"
    return "failing" if word.lower() == "failed" else "pending"
