"""Writing a job. What can't travel is refused by name: a check might pass for lack of it."""

import os
from pathlib import Path

from cyclegate import __version__
from cyclegate.core.changes import Oid
from cyclegate.core.schema.workers import Workers
from cyclegate.core.text import listed
from cyclegate.effects.git import packs
from cyclegate.usecases.remote.letters import Job
from cyclegate.usecases.running.copies import Copy, Undelivered
from cyclegate.usecases.running.shares import is_environment
from cyclegate.usecases.running.workshop import Workshop

_CONVERSIONS = ("core.autocrlf", "core.eol")


def write_job(workshop: Workshop, workers: Workers, copy: Copy) -> Job:
    """It still lacks its nonce."""
    repo, settings = workshop.repo, workshop.settings
    if stuck := _stuck(workshop, copy.tree):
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
        base=workshop.base,
        copy=copy,
        cycle_id=workshop.cycle_id,
        attempt=workshop.attempt,
        settings=settings.model_dump(exclude={"share"}),
        variables=tuple(workshop.passed(names)),
        paths=tuple(path for path in settings.read if is_present(repo.root, path)),
    )


def is_present(root: Path, path: str) -> bool:
    return (root / os.path.expanduser(path)).exists()


def _stuck(workshop: Workshop, tree: Oid) -> list[str]:
    root, settings = workshop.repo.root, workshop.settings
    shares = [
        path
        for path in settings.share
        if (root / path).exists() and not (settings.setup and is_environment(root / path))
    ]
    submodules, filters = packs.beyond(workshop.repo, tree)
    found = {
        "the shared {} (a [workspace] setup can stand in for installed packages)": shares,
        "the submodule {}": submodules,
        "the files of git's filter {}": filters,
    }
    return [words.format(listed(names)) for words, names in found.items() if names]
