"""Writing a job. What can't travel is refused by name: a check might pass for lack of it.

What another repository lacks of a tree and its base, as a pack; and what no pack can hold.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate import __version__
from cyclegate.config.policy import Workers
from cyclegate.engine.checking import Copy, Undelivered
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.text import listed
from cyclegate.trust.changes import SUBMODULE, Oid
from cyclegate.workers.protocol import Job
from cyclegate.workspace.shares import is_environment
from cyclegate.workspace.workspace import WorkspaceFactory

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
    filled = checkout.initialised_submodules(repo, repo.git, tree, pinned) if pinned else {}
    return Beyond(sorted(filled), sorted(named & active))


_CONVERSIONS = ("core.autocrlf", "core.eol")


def write_job(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> Job:
    """It still lacks its nonce."""
    repo, settings = factory.repo, factory.settings
    if stuck := _stuck(factory, copy.tree):
        raise Undelivered(
            f"{copy.check.name} can't run on a worker, which would lack {' and '.join(stuck)}. "
            "Take `parallel` or [workers] out of the policy, so that it runs here."
        )
    names = [
        name for each in (settings.setup, copy.change, copy.check) if each for name in each.pass_env
    ]
    return Job(
        version=__version__,
        nonce="",
        patience=workers.patience,
        url=workers.url,
        object_format=repo.object_format,
        conversions={key: repo.config[key] for key in _CONVERSIONS if key in repo.config},
        base=factory.base,
        copy=copy,
        cycle_id=factory.cycle_id,
        attempt=factory.attempt,
        settings=settings.model_dump(exclude={"share"}),
        variables=tuple(factory.passed(names)),
        paths=tuple(path for path in settings.read if is_present(repo.root, path)),
    )


def is_present(root: Path, path: str) -> bool:
    return (root / os.path.expanduser(path)).exists()


def _stuck(factory: WorkspaceFactory, tree: Oid) -> list[str]:
    root, settings = factory.repo.root, factory.settings
    shares = [
        path
        for path in settings.share
        if (root / path).exists() and not (settings.setup and is_environment(root / path))
    ]
    submodules, filters = beyond(factory.repo, tree)
    found = {
        "the shared {} (a [workspace] setup can stand in for installed packages)": shares,
        "the submodule {}": submodules,
        "the files of git's filter {}": filters,
    }
    return [words.format(listed(names)) for words, names in found.items() if names]
