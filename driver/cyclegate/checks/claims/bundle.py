"""`cyclegate bundle` and `check bundle`: write a manifest for a folder of evidence, and verify it.

The manifest records each file's digest, so that a missing, changed or extra file is detected.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cyclegate.checks.claims.lookup import (
    ClaimsResult,
    Found,
    Unreadable,
    build_result,
    file_digest,
)
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT, Versioned, require_known
from cyclegate.config.layout import LAYOUTS
from cyclegate.errors import BadInput
from cyclegate.files import read_text, write_atomically
from cyclegate.text import well_formed
from cyclegate.trust.verdicts import Finding

MANIFEST = "bundle.json"
RULE = "bundle/1"

_DEFAULT_FOLDERS = [Path(layout.root, "artifacts") for layout in LAYOUTS]

Contents = Mapping[str, Found]
"""The digest of each path in a folder, or None if it isn't a regular file, such as a link."""


class File(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    format: Annotated[int, Meta(ge=1)]
    files: list[File]
    gaps: list[str] = []
    costs: dict[str, float] = {}


class BundleResult(ClaimsResult, frozen=True, kw_only=True):
    """The result of `check bundle`."""

    gaps: list[str]
    costs: dict[str, float]


class WrittenBundle(Struct, frozen=True, kw_only=True):
    """The result of `cyclegate bundle`."""

    format: int = FORMAT
    manifest: str
    files: list[File]
    gaps: list[str]
    costs: dict[str, float]
    changes: list[Finding]
    """How the folder differed from the manifest that this one replaces."""


def write_bundle(
    folder: Path | None, gaps: Sequence[str], costs: Mapping[str, float]
) -> WrittenBundle:
    """Write the manifest, keeping the gaps and costs of the one that it replaces."""
    path = _bundle_folder(folder) / MANIFEST
    old = _load_manifest(path) if path.exists() else Manifest(FORMAT, [])
    now = dict(_digests(path.parent))
    if not now:
        raise BadInput(f"Nothing to bundle: {path.parent} has no files. Put the evidence there.")
    files = [_manifest_entry(name, now[name]) for name in sorted(now)]
    all_gaps = list(dict.fromkeys([*old.gaps, *map(well_formed, gaps)]))
    new = Manifest(FORMAT, files, all_gaps, {**old.costs, **costs})
    write_atomically(path, msgspec.json.format(msgspec.json.encode(new), indent=2) + b"\n")
    changes = judge(old, now).findings if old.files else []
    name = well_formed(str(path))
    return WrittenBundle(
        manifest=name, files=files, gaps=new.gaps, costs=new.costs, changes=changes
    )


def check_bundle(folder: Path | None) -> BundleResult:
    """Check a folder against its manifest."""
    path = _bundle_folder(folder) / MANIFEST
    if not path.exists():
        raise BadInput(f"There is no {path}. Write it with `cyclegate bundle {path.parent}`.")
    return judge(_load_manifest(path), dict(_digests(path.parent)))


def _load_manifest(path: Path) -> Manifest:
    text, name = read_text(path, limits.TABLE_BYTES), str(path)
    with suppress(msgspec.DecodeError, RecursionError):
        require_known(msgspec.json.decode(text, type=Versioned).format, name)
    try:
        manifest = msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise BadInput(f"{name} isn't a bundle's manifest: {error}. Fix it, or move it.") from None
    if len({file.path for file in manifest.files}) < len(manifest.files):
        raise BadInput(f"{name} is refused: it lists a path twice. Drop one.")
    return manifest


def judge(manifest: Manifest, contents: Contents) -> BundleResult:
    """Compare a folder's contents with its manifest."""
    findings = list(_differences({file.path: file.sha256 for file in manifest.files}, contents))
    if not manifest.files and not findings:
        text = "The manifest lists no file. Add some, and run `cyclegate bundle`."
        findings.append(Finding(text=text, basis="nothing-checked", rule=RULE))
    checked = build_result(findings, files=len(manifest.files))
    return BundleResult(**msgspec.structs.asdict(checked), gaps=manifest.gaps, costs=manifest.costs)


def _differences(recorded: Mapping[str, str], contents: Contents) -> Iterator[Finding]:
    for path in sorted(recorded.keys() | contents.keys()):
        now = contents.get(path)
        if isinstance(now, Unreadable):
            basis, text = "unreadable", f"can't be read: {now.cause}"
        elif path not in contents:
            basis, text = "missing", "is missing."
        elif path not in recorded:
            basis, text = "extra", "is extra: the manifest doesn't list it."
        elif now != recorded[path]:
            basis, text = "changed", f"has changed: it is now {now or 'not a plain file'}."
        else:
            continue
        yield Finding(text=f"{path} {text}", basis=basis, item=path, rule=RULE)


def _bundle_folder(given: Path | None) -> Path:
    folder = given or next(filter(Path.is_dir, _DEFAULT_FOLDERS), _DEFAULT_FOLDERS[-1])
    if folder.name == MANIFEST and not folder.is_dir():
        folder = folder.parent
    if not folder.is_dir():
        raise BadInput(f"{folder} isn't a folder. Name the folder that holds the evidence.")
    return folder


def _digests(top: Path) -> Iterator[tuple[str, Found]]:
    """Yield each file below a folder with its digest. Links and pipes get None, and aren't read."""
    folders = [(top, "")]
    for folder, prefix in folders:
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            yield prefix or ".", Unreadable(f"{error.strerror}.")
            continue
        for entry in entries:
            # Double real backslashes, to tell them from the escape of a byte that isn't UTF-8.
            name = prefix + well_formed(entry.name.replace("\\", "\\\\"))
            if name in (MANIFEST, ".git"):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry), f"{name}/"))
            else:
                is_regular = entry.is_file(follow_symlinks=False)
                yield name, file_digest(Path(entry)) if is_regular else None


def _manifest_entry(name: str, digest: Found) -> File:
    if digest is None:
        raise BadInput(f"Not bundled: {name} isn't a plain file. Put a copy in its place.")
    if isinstance(digest, Unreadable):
        raise BadInput(f"Not bundled: {name} can't be read: {digest.cause}")
    return File(name, digest)
