"""Prepares what the driver sends to a worker: the job, and a git pack of the objects it lacks.

If the workspace depends on something that can't be sent, the job is refused and the message names
it, because a check might pass only for lack of it.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cyclegate import __version__
from cyclegate.config.policy import Workers
from cyclegate.engine.checking import Copy, Undelivered
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import SUBMODULE, Oid, encode_path
from cyclegate.workers.protocol import Job
from cyclegate.workspace.gitdirs import History, tags
from cyclegate.workspace.shares import installs_in_place, is_environment
from cyclegate.workspace.workspace import WorkspaceFactory

_FILTER = re.compile(rb"^[ \t]*[^#\s].*\sfilter=(\S+)", re.MULTILINE)

_CONVERSIONS = ("core.autocrlf", "core.eol")


def write_job(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> Job:
    """Describe a check as a job. The caller adds a fresh nonce each time that it sends it."""
    repo, settings = factory.repo, factory.settings
    if missing := _unsendable(factory, copy.tree):
        raise Undelivered(
            f"{copy.check.name} can't run on a worker, which would lack {' and '.join(missing)}. "
            "Take `parallel` or [workers] out of the policy, so that it runs here."
        )
    commands = (*settings.preparations, copy.change, copy.check)
    names = [name for each in commands if each for name in each.pass_env]
    merged = tags(repo.git, merged=factory.base)
    return Job(
        version=__version__,
        nonce="",
        patience=workers.patience,
        url=workers.url,
        object_format=repo.object_format,
        conversions={key: repo.config[key] for key in _CONVERSIONS if key in repo.config},
        base=factory.base,
        refs={
            well_formed(name): oid
            for name, oid in factory.history.refs.items()
            if name in merged or oid == factory.base
        },
        copy=copy,
        cycle_id=factory.cycle_id,
        attempt=factory.attempt,
        candidates=factory.candidates,
        changed=tuple(map(encode_path, factory.changed)),
        settings=settings.model_dump(exclude={"share"}),
        variables=tuple(factory.passed(names)),
        paths=tuple(path for path in settings.read if is_present(repo.root, path)),
    )


def pack(
    git: Git, history: History, tree: Oid, theirs: Sequence[Oid], max_bytes: int
) -> bytes | None:
    """Pack the base, its tags and the tree, without what the worker's commits (``theirs``) have.

    Return None if the pack would exceed ``max_bytes``.
    """
    base = history.base
    found = git.line("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=_lines(theirs))
    shared = [line.split()[0] for line in found.splitlines() if line.endswith(" commit")]
    # Git leaves out a commit's files only where it sends a child of that commit.
    known = [*shared, *[f"{base}^{{tree}}"] * (base in shared)]
    wanted = _lines([base, tree, *history.refs.values(), *(f"^{each}" for each in known)])
    if int(git.line("rev-list", "--objects", "--disk-usage", "--stdin", stdin=wanted)) > max_bytes:
        return None
    return git.run("pack-objects", "--quiet", "--revs", "--thin", "--stdout", stdin=wanted)


def is_present(root: Path, path: str) -> bool:
    """Whether a path from the policy's ``read`` exists on this machine."""
    return (root / os.path.expanduser(path)).exists()


def _unsendable(factory: WorkspaceFactory, tree: Oid) -> list[str]:
    """Describe each thing that a workspace has here and would lack on a worker."""
    root, settings = factory.repo.root, factory.settings
    shares = [
        path
        for path in settings.share
        if (root / path).exists()
        and not (installs_in_place(settings) and is_environment(root / path))
    ]
    submodules, filters = _outside_tree(factory.repo, tree)
    found = {
        "the shared {} (a [workspace] setup can stand in for installed packages)": shares,
        "the submodule {}": submodules,
        "the files of git's filter {}": filters,
    }
    return [words.format(listed(names)) for words, names in found.items() if names]


def _outside_tree(repo: Repository, tree: Oid) -> tuple[list[str], list[str]]:
    """Return the submodules and git filters that add content which the tree's objects lack."""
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
    return sorted(filled), sorted(named & active)


def _lines(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
