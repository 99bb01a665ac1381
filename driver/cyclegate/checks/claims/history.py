"""Find published figures that were changed or removed without a dated correction.

If a claim and its pages are edited together, they still agree, so only git's earlier versions of
the claims file can show what readers were told before.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cyclegate.checks.claims.claims_file import Claim, read_claims
from cyclegate.checks.claims.text_search import states
from cyclegate.checks.tables import quoted
from cyclegate.errors import BadInput
from cyclegate.text import decode

_NUMBER = re.compile(r"(?<![\w.,:])[-\u2212]?\d+(?:[.,:]\d+)*")


def earlier_claims(file: Path, since: str | None) -> list[Claim]:
    """Return the claims in the file's committed versions. Outside a repository there are none.

    By default those are the last two versions, so that a change is seen both before and after it
    is committed. With ``since``, they are all the versions from that commit on.
    """
    folder = file.resolve().parent
    if since is None and not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return []
    from cyclegate.git import trees  # Only a repository pays to load git.
    from cyclegate.git.repository import Repository

    try:
        repo = Repository.find(folder)
    except BadInput:  # Git doesn't take that .git for a repository.
        if since is None:
            return []
        raise
    path = file.resolve().relative_to(repo.root.resolve()).as_posix()
    head, start = repo.head(), since and repo.resolve(f"{since}^{{commit}}")
    if since is not None and not start:
        raise BadInput(f"--since {since} isn't a commit of this repository. Name one.")
    if head is None:
        return []
    reach = f"^{start}" if start else "--max-count=2"
    commits = repo.git.line("rev-list", "--first-parent", reach, head, "--", path).split()
    claims: list[Claim] = []
    for commit in filter(None, [*commits, start]):
        with suppress(BadInput):  # A version that isn't valid made no claims.
            claims += read_claims(decode(trees.read(repo.git, commit, path) or b"", path), path)
    return claims


def silent_changes(earlier: Sequence[Claim], claims: Sequence[Claim]) -> Iterator[tuple[str, str]]:
    """Yield an id and a message for each published figure that no claim keeps or corrects."""
    by_id = {claim.id: claim for claim in claims}
    published = {
        (old.id, old.figure or old.text): old for old in earlier if old.current and old.stated_in
    }
    for (name, wording), old in published.items():
        new = by_id.get(name)
        # A claim whose id is gone may have been renamed.
        if any(_accounts_for(each, old) for each in ([new] if new else claims)):
            continue
        fix = (
            "has changed with no correction. Add one to `corrections`, with its `date` and the "
            "`old_text`"
            if new
            else "is gone. Restore it as `withdrawn`, with a dated correction"
        )
        yield name, f"{name} was published as {quoted(wording)}, and {fix}."


def _accounts_for(new: Claim, old: Claim) -> bool:
    """Return whether a claim still states an old claim's figure, or quotes it in a correction."""
    numbers = set(_NUMBER.findall(old.figure or old.text))

    def has_figure(text: str, figure: str | None) -> bool:
        has_numbers = numbers <= set(_NUMBER.findall(figure if figure and old.figure else text))
        return has_numbers and (not old.figure or states(text, old.figure))

    return has_figure(new.text, new.figure) or any(
        has_figure(f"{each.old_text} {each.old_figure or ''}", None) for each in new.corrections
    )
