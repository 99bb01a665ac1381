"""Writing a bundle's manifest, and checking the bundle against it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from cyclegate.checks.claims import bundle
from cyclegate.checks.claims.bundle import MANIFEST, File, Manifest
from cyclegate.checks.claims.result import Unreadable
from cyclegate.core import limits
from cyclegate.core.errors import BadInput
from cyclegate.core.formats import FORMAT
from cyclegate.core.layout import LAYOUTS
from cyclegate.core.text import well_formed
from cyclegate.core.verdicts import Finding
from cyclegate.effects.evidence import contents
from cyclegate.effects.files import read_text, write_whole

USUAL_FOLDERS = [Path(layout.root, "artifacts") for layout in LAYOUTS]


class Written(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    manifest: str
    files: list[File]
    gaps: list[str]
    costs: dict[str, float]
    changes: list[Finding]
    """How the folder differed from the manifest that this one replaces."""


def write_bundle(folder: Path | None, gaps: Sequence[str], costs: Mapping[str, float]) -> Written:
    """Gaps and costs are added to those on record, so that bundling again never drops one."""
    path = _folder(folder) / MANIFEST
    old = _manifest(path) if path.exists() else Manifest(FORMAT, [])
    now = contents(path.parent, but=MANIFEST)
    if not now:
        raise BadInput(f"Nothing to bundle: {path.parent} has no files. Put the evidence there.")
    files = [_file(name, now[name]) for name in sorted(now)]
    all_gaps = list(dict.fromkeys([*old.gaps, *map(well_formed, gaps)]))
    new = Manifest(FORMAT, files, all_gaps, {**old.costs, **costs})
    write_whole(path, msgspec.json.format(msgspec.json.encode(new), indent=2) + b"\n")
    changes = bundle.judge(old, now).findings if old.files else []
    name = well_formed(str(path))
    return Written(manifest=name, files=files, gaps=new.gaps, costs=new.costs, changes=changes)


def check_bundle(folder: Path | None) -> bundle.Verified:
    path = _folder(folder) / MANIFEST
    if not path.exists():
        raise BadInput(f"There is no {path}. Write it with `cyclegate bundle {path.parent}`.")
    return bundle.judge(_manifest(path), contents(path.parent, but=MANIFEST))


def _folder(given: Path | None) -> Path:
    folder = given or next(filter(Path.is_dir, USUAL_FOLDERS), USUAL_FOLDERS[-1])
    if folder.name == MANIFEST and not folder.is_dir():
        folder = folder.parent
    if not folder.is_dir():
        raise BadInput(f"{folder} isn't a folder. Name the folder that holds the evidence.")
    return folder


def _manifest(path: Path) -> Manifest:
    return bundle.read_manifest(read_text(path, limits.TABLE_BYTES), str(path))


def _file(name: str, digest: str | Unreadable | None) -> File:
    if digest is None:
        raise BadInput(f"Not bundled: {name} isn't a plain file. Put a copy in its place.")
    if isinstance(digest, Unreadable):
        raise BadInput(f"Not bundled: {name} can't be read: {digest.cause}")
    return File(name, digest)
