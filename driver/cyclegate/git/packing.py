"""Packs the loose objects that the driver writes, about sixty for each landing.

The driver uses only git's plumbing, which never starts ``git gc``. Nothing here deletes an object
or writes a setting, and git removes a loose object only once a finished pack has it. So packing is
safe beside other drivers and the owner's git, and a kill leaves at most a temporary file.
"""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.git.command import GitFailed
from cyclegate.git.repository import Repository
from cyclegate.locks import Busy, locked
from cyclegate.trust.changes import Oid


def pack_if_due(repo: Repository) -> None:
    """Pack the loose objects if there are many. A failure leaves them for the next time."""
    objects = repo.common / "objects"
    with suppress(Busy, GitFailed, OSError):
        # Counting the objects takes a listing for each folder. While there are few objects, most
        # have a folder to themselves, so one listing usually settles it.
        if len(os.listdir(objects)) < limits.LOOSE_OBJECTS / 2:
            return
        loose = list(itertools.islice(_loose_objects(objects), limits.OBJECTS_PER_PACK))
        if len(loose) < limits.LOOSE_OBJECTS:
            return
        with locked(repo.locks / "packing.lock", wait=0):
            # Naming them also packs those that no ref reaches, such as the trees of controls.
            names = "".join(f"{oid}\n" for oid in loose).encode()
            repo.git.run("pack-objects", "--quiet", str(objects / "pack/pack"), stdin=names)
            repo.git.run("prune-packed", "--quiet")
            if len(list(objects.glob("pack/*.pack"))) > limits.PACKS and _may_merge_packs(repo):
                repo.git.run("repack", "-d", "-n", "-q", "--geometric=2", "--no-write-bitmap-index")


def _loose_objects(objects: Path) -> Iterator[Oid]:
    for folder in objects.glob("[0-9a-f][0-9a-f]"):
        names = (folder.name + name for name in os.listdir(folder))
        yield from (name for name in names if re.fullmatch("[0-9a-f]{40,64}", name))


def _may_merge_packs(repo: Repository) -> bool:
    """Return False if objects are kept elsewhere, where older gits get ``--geometric`` wrong."""
    return not (repo.is_partial or (repo.common / "objects/info/alternates").exists())
