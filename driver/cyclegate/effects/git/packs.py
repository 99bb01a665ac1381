"""What another repository lacks of a tree and its base, as a pack; and what no pack can hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.core.changes import SUBMODULE, Oid
from cyclegate.effects.git import submodules, trees
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository

_FILTER = re.compile(rb"^[ \t]*[^#\s].*\sfilter=(\S+)", re.MULTILINE)


def pack(git: Git, base: Oid, tree: Oid, theirs: Sequence[Oid], most: int) -> bytes | None:
    """``theirs`` are commits that the other side has. None if it would be over ``most`` bytes."""
    found = git.line("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=_lines(theirs))
    shared = [line.split()[0] for line in found.splitlines() if line.endswith(" commit")]
    # Git leaves out a commit's files only where it sends a child of that commit.
    known = [*shared, *[f"{base}^{{tree}}"] * (base in shared)]
    wanted = _lines([base, tree, *(f"^{each}" for each in known)])
    if int(git.line("rev-list", "--objects", "--disk-usage", "--stdin", stdin=wanted)) > most:
        return None
    return git.run("pack-objects", "--quiet", "--revs", "--thin", "--stdout", stdin=wanted)


def _lines(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


class Beyond(NamedTuple):
    """What a checkout here gets from elsewhere than the tree's own objects."""

    submodules: list[str]
    filters: list[str]


def beyond(repo: Repository, tree: Oid) -> Beyond:
    pinned, attributes = [], []
    for field in repo.git.fields("ls-tree", "-r", "-z", "--full-tree", tree):
        if field.startswith(SUBMODULE):
            pinned.append(field.partition("\t")[2])
        elif field.endswith(("\t.gitattributes", "/.gitattributes")):
            attributes.append(field.split()[2])
    texts = trees.read_blobs(repo.git, attributes)
    if (own := repo.common / "info/attributes").is_file():
        texts.append(own.read_bytes())
    named = {name.decode(errors="replace") for text in texts for name in _FILTER.findall(text)}
    active = {"lfs", *(key[7:].rpartition(".")[0] for key in repo.config if key[:7] == "filter.")}
    filled = submodules.initialised(repo, repo.git, tree, pinned) if pinned else {}
    return Beyond(sorted(filled), sorted(named & active))
