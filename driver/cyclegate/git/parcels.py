"""Parcels: commits that carry objects and a signed text to another clone.

A forge may refuse a ref that isn't a commit, so a parcel has trees and blobs in its tree, and
commits as its parents.
"""

from collections.abc import Iterable

from cyclegate.git import catalog, history, trees
from cyclegate.git.command import Git, nul_terminated
from cyclegate.trust.changes import FILE, FOLDER, Oid
from cyclegate.trust.requests import Signed

_MODES = {"tree": FOLDER, "blob": FILE}


def write(git: Git, objects: Iterable[Oid], signed: Signed | None) -> Oid:
    """Write a parcel, leaving out any of the objects that this repository doesn't have."""
    kinds = {each.oid: each.kind for each in catalog.describe(git, sorted(objects)) if each.oid}
    entries = [f"{_MODES[k]} {k} {oid}\t{oid}" for oid, k in kinds.items() if k in _MODES]
    tree = git.line("mktree", "-z", stdin=nul_terminated(entries))
    parents = [oid for oid, kind in kinds.items() if kind == "commit"]
    return trees.commit(git, tree, parents, f"{signed.text}\n{signed.signature}" if signed else "")


def read(git: Git, commit: Oid) -> Signed:
    """Return a parcel's text and signature, unverified. Either may be empty."""
    [found] = history.commits(git, "-1", commit)
    text, _, signature = found.message.partition("\n")
    return Signed(text, signature)


def under(git: Git, prefix: str) -> dict[str, Oid]:
    """Return the parcels whose refs start with a prefix, keyed by the rest of the name."""
    listing = git.line("for-each-ref", "--format=%(objecttype) %(objectname) %(refname)", prefix)
    rows = (line.split(" ", 2) for line in listing.split("\n") if line.startswith("commit "))
    return {ref.removeprefix(prefix): oid for _, oid, ref in rows}
