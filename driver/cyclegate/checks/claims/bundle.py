"""A bundle is a folder of evidence with a manifest. Is it still what the manifest says?"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cyclegate.checks.claims.result import Checked, Unreadable, result
from cyclegate.core.errors import BadInput
from cyclegate.core.formats import Versioned, require_known
from cyclegate.core.verdicts import Finding

MANIFEST = "bundle.json"
RULE = "bundle/1"

Contents = Mapping[str, str | Unreadable | None]
"""The digest at each path of a folder. None is something other than a file, such as a link."""


class File(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    format: Annotated[int, Meta(ge=1)]
    files: list[File]
    gaps: list[str] = []
    costs: dict[str, float] = {}


class Verified(Checked, frozen=True, kw_only=True):
    gaps: list[str]
    costs: dict[str, float]


def read_manifest(text: str, name: str) -> Manifest:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        require_known(msgspec.json.decode(text, type=Versioned).format, name)
    try:
        manifest = msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise BadInput(f"{name} isn't a bundle's manifest: {error}. Mend it, or move it.") from None
    if len({file.path for file in manifest.files}) < len(manifest.files):
        raise BadInput(f"{name} is refused: it lists a path twice. Drop one.")
    return manifest


def judge(manifest: Manifest, contents: Contents) -> Verified:
    findings = list(_differences({file.path: file.sha256 for file in manifest.files}, contents))
    if not manifest.files and not findings:
        text = "The manifest lists no file. Add some, and run `cyclegate bundle`."
        findings.append(Finding(text=text, basis="nothing-checked", rule=RULE))
    judged = result(findings, files=len(manifest.files))
    return Verified(**msgspec.structs.asdict(judged), gaps=manifest.gaps, costs=manifest.costs)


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
