"""A forge's pull requests, comments and issues, in the same shape whichever forge it is.

Anybody can write the text in these. It is only ever quoted, and never decides what runs.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from cyclegate.backlog import registration
from cyclegate.backlog.reports import Report
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, SetupError
from cyclegate.forge.api import Api
from cyclegate.forge.presets import PRESETS
from cyclegate.review.comments import Comment
from cyclegate.text import well_formed
from cyclegate.trust.changes import Oid


class PullRequest(NamedTuple):
    number: int
    url: str | None
    state: Literal["open", "merged", "closed"]
    head: Oid
    base: str
    merged_as: Oid | None


class Client:
    def __init__(self, project: Project, remote: str, preset: str) -> None:
        self._preset = PRESETS[preset]
        self._api = Api(project.repo, remote, self._preset)

    def get_pull(self, number: int) -> PullRequest:
        return self._parse_pull(self._api.request(f"{self._preset.pulls}/{number}"))

    def find_pull(self, branch: str, commits: Collection[Oid]) -> PullRequest | None:
        """Return the newest pull request from a branch that is at one of these commits.

        The name alone isn't enough, since anybody's fork can have a branch of that name.
        """
        preset = self._preset
        path = preset.pulls_from.format(owner=quote(self._api.owner), branch=quote(branch, safe=""))
        named = (x for x in self._api.items(path) if _text(x, preset.head_branch) == branch)
        return next((pull for pull in map(self._parse_pull, named) if pull.head in commits), None)

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        preset = self._preset
        fields = {preset.head: branch, preset.base: base, "title": title, preset.body: body}
        return self._parse_pull(self._api.request(preset.pulls, "POST", fields))

    def update_pull(self, number: int, title: str, body: str) -> None:
        preset = self._preset
        fields = {"title": title, preset.body: body}
        self._api.request(f"{preset.pulls}/{number}", preset.update, fields)

    def comments(self, number: int) -> Iterator[Comment]:
        """Yield what people wrote on a pull request: its discussion, reviews and line comments."""
        preset = self._preset
        for item in self._comment_items(number):
            is_automatic = _field(item, "system") or _field(item, "user.type") == "Bot"
            if (text := _text(item, "body").strip()) and not is_automatic:
                place = ":".join(filter(None, (_text(item, preset.file), _text(item, preset.line))))
                yield Comment(_text(item, preset.author), place, text)

    def _comment_items(self, number: int) -> Iterator[Any]:
        for path in self._preset.comments:
            for item in self._api.items(path.format(number=number)):
                yield item
                if (replies := self._preset.replies) and _field(item, "comments_count"):
                    review = _number(item, "id")
                    yield from self._api.items(replies.format(number=number, review=review))

    def get_issue(self, number: int) -> Report:
        item = self._api.request(f"issues/{number}")
        if _field(item, "pull_request"):
            raise BadInput(f"Nothing was added: #{number} is a pull request, and not an issue.")
        return self._parse_issue(item)

    def list_issues(self, label: str) -> list[Report]:
        """Return the open issues with a label, oldest first."""
        items = self._api.items(self._preset.issues_with_label.format(label=quote(label, safe="")))
        # Gitea ignores a label that it doesn't know, and lists every issue.
        issues = [x for x in items if _has_label(x, label) and not _field(x, "pull_request")]
        return [self._parse_issue(item) for item in reversed(issues)]

    def _parse_issue(self, item: Any) -> Report:
        title = _text(item, "title")
        text = f"{title}\n\n{_text(item, self._preset.body)}"
        return Report(f"issue-{_number(item, self._preset.number)}", text, title)

    def _parse_pull(self, item: Any) -> PullRequest:
        preset, state = self._preset, _text(item, "state")
        is_merged = state == "merged" or _field(item, "merged_at")
        url = _text(item, preset.url)
        merged_as = _text(item, "merge_commit_sha") or _text(item, "squash_commit_sha")
        return PullRequest(
            number=_number(item, preset.number),
            url=url if re.fullmatch(r"https?://[\w.:/%~+-]{1,500}", url, re.ASCII) else None,
            state="merged" if is_merged else "closed" if state == "closed" else "open",
            head=_text(item, preset.head_commit),
            base=_text(item, preset.base_branch),
            merged_as=merged_as if re.fullmatch(r"[0-9a-f]{40,64}", merged_as) else None,
        )


def issues(
    project: Project, branch: str | None, numbers: Collection[int], labels: Collection[str]
) -> list[Report]:
    """Fetch issues as reports for `add`. An issue found by label is skipped if it has a cycle."""
    forge = project.forge(registration.target(project, branch)[0])
    if not (forge and forge.preset):
        raise BadInput(
            "Nothing was added: --issue and --label need [forge] with a preset in the policy.",
            code="no-forge",
        )
    client = Client(project, forge.remote, forge.preset)
    by_label = [report for label in labels for report in client.list_issues(label)]
    # Editing an issue mustn't give its author a new cycle at each scheduled `add --label`.
    ledger = project.log.read()
    return [*map(client.get_issue, numbers), *(x for x in by_label if not ledger.get(x.name))]


def _field(item: Any, path: str) -> Any:
    """Follow a dotted path into JSON. Return None if any part of it is missing."""
    for key in path.split("."):
        item = item.get(key) if isinstance(item, dict) else None
    return item


def _text(item: Any, path: str) -> str:
    return well_formed(str(_field(item, path) or "")).replace("\0", "")


def _number(item: Any, path: str) -> int:
    if not isinstance(number := _field(item, path), int):
        raise SetupError(f"The forge's reply has no {path}. Check the preset in [forge].")
    return number


def _has_label(item: Any, label: str) -> bool:
    names = (_text(each, "name") or str(each) for each in _field(item, "labels") or ())
    return label.casefold() in map(str.casefold, names)
