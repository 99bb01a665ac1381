"""How to reach each forge through its own program, as data.

Each program has an ``api`` command that makes one HTTP request with the user's own login, so
cyclegate never holds a token. A field such as ``head.sha`` is a path into a reply's JSON.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Preset(NamedTuple):
    """A forge's program, API paths and field names. The defaults are GitHub's."""

    argv: tuple[str, ...]
    env: Mapping[str, str]
    root: str = "repos/{path}"
    page_size: str = "per_page"

    pulls: str = "pulls"
    pulls_from: str = "pulls?state=all&head={owner}:{branch}"
    update: str = "PATCH"
    comments: tuple[str, ...] = (
        "issues/{number}/comments",
        "pulls/{number}/reviews",
        "pulls/{number}/comments",
    )
    replies: str | None = None
    """Where the line comments of a review are, if the review says that it has any."""
    issues_with_label: str = "issues?state=open&labels={label}"

    number: str = "number"
    url: str = "html_url"
    body: str = "body"
    head: str = "head"
    base: str = "base"
    head_branch: str = "head.ref"
    head_commit: str = "head.sha"
    base_branch: str = "base.ref"
    author: str = "user.login"
    file: str = "path"
    line: str = "line"


PRESETS = {
    "gh": Preset(
        argv=("gh", "api"),
        env={
            "GH_HOST": "{host}",
            "GH_DEBUG": "0",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
        },
    ),
    "glab": Preset(
        argv=("glab", "api"),
        env={
            "GITLAB_HOST": "{host}",
            "GLAB_DEBUG_HTTP": "false",
            "GLAB_CHECK_UPDATE": "false",
            "GLAB_SEND_TELEMETRY": "false",
        },
        root="projects/{encoded_path}",
        pulls="merge_requests",
        pulls_from="merge_requests?state=all&source_branch={branch}",
        update="PUT",
        comments=("merge_requests/{number}/notes?sort=asc",),
        issues_with_label="issues?state=opened&labels={label}",
        number="iid",
        url="web_url",
        body="description",
        head="source_branch",
        base="target_branch",
        head_branch="source_branch",
        head_commit="sha",
        base_branch="target_branch",
        author="author.username",
        file="position.new_path",
        line="position.new_line",
    ),
    "tea": Preset(
        argv=("tea", "api", "--remote", "{remote}"),
        env={},
        page_size="limit",
        pulls_from="pulls?state=all",
        comments=("issues/{number}/comments", "pulls/{number}/reviews"),
        replies="pulls/{number}/reviews/{review}/comments",
        issues_with_label="issues?state=open&type=issues&labels={label}",
        head_branch="head.label",  # Unlike head.ref, it outlives the branch.
        line="position",
    ),
}
