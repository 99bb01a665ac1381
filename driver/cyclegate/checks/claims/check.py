"""Checking a project's claims: against their evidence, and against the pages that state them."""

import os
from pathlib import Path

from cyclegate.checks.claims import evidence, published
from cyclegate.checks.claims.claim import Claim, is_url, read_claims
from cyclegate.checks.claims.page import Block, blocks_of, markup_of
from cyclegate.checks.claims.result import Checked, Unreadable
from cyclegate.checks.claims.sources import commits, digest, file_inside, text
from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS
from cyclegate.errors import BadInput
from cyclegate.files import read_text

PLACES = [f"{layout.root}knowledge/claims.json" for layout in LAYOUTS]


def check_claims(file: Path | None) -> Checked:
    root, claims = _open(file)
    cited = [item for claim in claims for item in claim.evidence]
    paths = {item.path: file_inside(root, item.path) for item in cited if item.path}
    test_files = {evidence.test_file(item.test) for item in cited if item.test}
    tests = {name: file_inside(root, name) for name in test_files}
    found = evidence.Found(
        digests={name: digest(path) if path else None for name, path in paths.items()},
        commits=commits(root, {item.commit for item in cited if item.commit}),
        test_files={name: text(path) if path else None for name, path in tests.items()},
    )
    return evidence.judge(claims, found)


def check_published(file: Path | None) -> Checked:
    root, claims = _open(file)
    places = dict.fromkeys(place for claim in claims for place in claim.stated_in)
    return published.judge(claims, {place: _page(root, place) for place in places})


def _open(file: Path | None) -> tuple[Path, list[Claim]]:
    """The top of the project, which the claims' paths start from, and the claims."""
    file = file or _find()
    return _root(file), read_claims(read_text(file, limits.TEXT_BYTES), os.path.relpath(file))


def _find() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        files = [folder / place for place in PLACES if (folder / place).exists()]
        if len(files) > 1:
            raise BadInput(f"There are two claims files, {' and '.join(PLACES)}. Name one.")
        if files:
            return files[0]
        if (folder / ".git").exists():
            break
    raise BadInput(
        f"There is no {PLACES[1]}, here or under .cyclegate/. Name a file, or start one with: "
        '[{"id": "speed", "text": "It takes 4 ms.", "evidence": [{"path": "bench.csv"}]}]'
    )


def _root(file: Path) -> Path:
    folder = Path(os.path.abspath(file)).parent
    if folder.name != "knowledge":
        return Path.cwd()
    return folder.parent.parent if folder.parent.name == ".cyclegate" else folder.parent


def _page(root: Path, place: str) -> list[Block] | Unreadable:
    if is_url(place):
        from cyclegate.checks.claims.sources import fetch

        page = fetch(place)
        if isinstance(page, Unreadable):
            return page
        return blocks_of(page.text, markup_of(place, page.media_type, page.text))
    path = file_inside(root, place)
    content = text(path) if path else Unreadable("it isn't a file of this project.")
    if isinstance(content, Unreadable):
        return content
    return blocks_of(content, markup_of(place, "", content))
