"""The part of GitHub's REST API that Gitea has too."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from cyclegate.forge.clients.base import (
    Client,
    Issue,
    Proposal,
    is_same_label,
)
from cyclegate.forge.clients.replies import (
    list_at,
    number_at,
    text_at,
    url_at,
)


class Hub(Client):
    root: str
    """The repository's path in the API."""

    def labelled(self, label: str) -> list[Issue]:
        query = f"issues?state=open&labels={quote(label, safe='')}"
        # Gitea ignores a label that it doesn't know, and lists every issue.
        return self._parse_issues(
            item for item in self.api.items(f"{self.root}/{query}") if _has_label(item, label)
        )

    def _parse_issues(self, items: Iterable[Any]) -> list[Issue]:
        """Both forges count a pull request as an issue too, so those are left out."""
        return [self._parse_issue(item) for item in items if not item.get("pull_request")]

    def _parse_issue(self, item: Any) -> Issue:
        return self._rest_issue(item, author_of(item), number_key="number", body_key="body")

    def write_comment(self, number: int, comment_id: str | None, text: str) -> None:
        if comment_id:
            self.api.request(f"{self.root}/issues/comments/{comment_id}", "PATCH", {"body": text})
        else:
            self.api.request(f"{self.root}/issues/{number}/comments", "POST", {"body": text})

    def open_pull(self, branch: str, proposal: Proposal) -> tuple[int, str | None]:
        fields = {"head": branch, **proposal._asdict()}
        item = self.api.request(f"{self.root}/pulls", "POST", fields)
        return number_at(item, "number"), url_at(item, "html_url")

    def update_pull(self, number: int, proposal: Proposal) -> None:
        self.api.request(f"{self.root}/pulls/{number}", "PATCH", proposal._asdict())

    def close_pull(self, number: int) -> None:
        self.api.request(f"{self.root}/pulls/{number}", "PATCH", {"state": "closed"})


def author_of(item: Any) -> str:
    """What Gitea has imported belongs to the importer's account, but somebody else wrote it."""
    if original := text_at(item, "original_author"):
        return f"{original} (imported)"
    return text_at(item, "user.login")


def _has_label(item: Any, label: str) -> bool:
    return any(is_same_label(text_at(each, "name"), label) for each in list_at(item, "labels"))
