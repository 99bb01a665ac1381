"""All that the owner needs to decide on a cycle, as one value for the terminal, JSON and the web.

It is built from one status, whose trees never change. So a review and its digest belong together,
whatever the driver does meanwhile.

Reading the difference between two trees for a person, so that no part of it can hide another.

What has happened to one cycle, and what its commands are printing.
"""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.backlog.proposals import commands_of
from cyclegate.config import commands, limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.fields import Runs
from cyclegate.config.layout import LAYOUTS
from cyclegate.engine.project import Project, cycle_of
from cyclegate.git import diffs, history, trees
from cyclegate.git.command import Git
from cyclegate.git.patches import FileDiff, Hunk, Role, fair_share, in_reading_order, parse_hunks
from cyclegate.lifecycle.events import Event
from cyclegate.lifecycle.log import events
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import concerns
from cyclegate.review.concerns import Concern, concern
from cyclegate.review.decisions import Occurrence, occurrences
from cyclegate.text import well_formed
from cyclegate.trust.changes import FILE, PROGRAM, Change, Oid
from cyclegate.trust.verdicts import Result
from cyclegate.workspace.outputs import Outputs, label_of, tail
from cyclegate.workspace.shares import is_manifest, same_packages

# Content can't make a file binary, or one NUL in a comment would hide a program. Its name must too.
_OPAQUE = frozenset(
    """png jpg jpeg gif webp avif ico bmp tif tiff psd pdf woff woff2 ttf otf eot mp3 mp4 mov ogg
    wav webm flac zip gz tgz bz2 xz zst 7z tar jar whl docx xlsx pptx odt ods sqlite db parquet npy
    npz pkl onnx bin dat wasm so dylib dll exe o a class pyc mo lockb""".split()  # noqa: SIM905
)


@dataclass
class _Tally:
    size: int = 0
    added: int = 0
    removed: int = 0
    binary: bool = False


def compare(git: Git, old: Oid, new: Oid, context: int = 3) -> list[FileDiff]:
    """Every changed file is listed and counted, however much of its text has to be left out."""
    changes = trees.changes(git, old, new)
    tallies = [_Tally() for _ in changes]
    for index, sign, piece in _pieces(git, old, new, context):
        tally = tallies[index]
        tally.size += len(piece)
        tally.added += sign == b"+"
        tally.removed += sign == b"-"
        tally.binary |= b"\0" in piece
    sizes = [
        0 if tally.binary and _is_opaque(change) else tally.size
        for change, tally in zip(changes, tallies, strict=True)
    ]
    share = fair_share(sizes, limits.REVIEW_DIFF_BYTES)
    texts = [bytearray() for _ in changes]
    for index, _, piece in _pieces(git, old, new, context):
        texts[index] += piece[: min(sizes[index], share) - len(texts[index])]
    return [
        FileDiff(
            path=well_formed(change.path),
            old_mode=change.old.mode if change.old else None,
            new_mode=change.new.mode if change.new else None,
            added=tally.added,
            removed=tally.removed,
            binary=tally.binary,
            cut=size > share,
            hunks=parse_hunks(text.decode(errors="backslashreplace")),
        )
        for change, tally, size, text in zip(changes, tallies, sizes, texts, strict=True)
    ]


def _is_opaque(change: Change) -> bool:
    is_program = change.new is not None and change.new.mode == PROGRAM
    return not is_program and posixpath.splitext(change.path)[1][1:].lower() in _OPAQUE


def _pieces(git: Git, old: Oid, new: Oid, context: int) -> Iterator[tuple[int, bytes, bytes]]:
    """The hunks' bytes: each piece with its file's place, and its sign if it starts a line."""
    index, header, in_hunks, at_start = -1, b"", False, True
    with diffs.patch(git, old, new, context) as patch:
        while piece := patch.readline(limits.MB):
            sign = piece[:1] if at_start else b""
            if sign == b"d" and piece.startswith(b"diff --git "):
                # A file that becomes a symlink is printed twice, under the same header.
                index, header, in_hunks = index + (piece != header), piece, False
            in_hunks |= sign == b"@"
            if in_hunks:
                yield index, sign, piece
            at_start = piece.endswith(b"\n")


class Output(NamedTuple):
    label: str
    text: str


def timeline(project: Project, status: Status) -> list[Event]:
    """The log is read only from the cycle's first event on."""
    ledger = project.log.ledger
    assert ledger.tip
    before = project.repo.resolve(f"{ledger.tip}~{ledger.seq - status.opened + 1}")
    since = (each.event for each in events(project.git, ledger.tip, before, status.opened - 1))
    return [event for event in since if event.cycle == status.id and event.seq <= status.seq]


def latest_output(project: Project, status: Status) -> Output | None:
    """The end of what the command that runs now, or ran last, has printed."""
    files = Outputs(project.repo, status.id).files()
    return Output(label_of(files[-1]), tail(files[-1])) if files else None


_WHOLE_FILE = 2**28
"""Lines of context."""


class Criterion(Struct, frozen=True):
    run: str
    before: Result | None
    before_matches: str | None
    after: Result | None
    frozen: tuple[str, ...]
    written: tuple[str, ...]
    """The criterion's files that the work itself supplies."""


class Call(Struct, frozen=True):
    """A command of the cycle's own, and what it is let out to."""

    key: str
    run: str
    network: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()


class Review(Struct, frozen=True, kw_only=True):
    status: Status
    goal: str
    allow: tuple[str, ...]
    commands: tuple[Call, ...]
    criterion: Criterion
    gates: tuple[Result, ...]
    """On the staged tree once it is verified, and before that in the workspace."""
    behind: bool
    """Whether the branch has moved on since the draft, so that landing means a replay."""
    failing_output: str
    findings: tuple[Occurrence, ...]
    second_look: tuple[Concern, ...]
    diff: tuple[FileDiff, ...] | None
    """None if this repository lacks the change, as a clone does until it has landed."""

    @property
    def cut(self) -> list[str]:
        return [file.path for file in self.diff or () if file.cut]

    @property
    def unruled(self) -> list[Occurrence]:
        return [each for each in self.findings if each.ruling is None]


def review(project: Project, cycle_id: str) -> Review:
    status = project.log.read()[cycle_id]
    cycle = cycle_of(status)
    tip = project.repo.tip(status.branch)
    results = status.verified or status.gated
    sides = _sides(project, status)
    diff = _diff(project, status, *sides) if sides else None
    is_refused = status.refusal and status.state in (State.BASELINED, State.FAILED)
    return Review(
        status=status,
        goal=cycle.goal.strip(),
        allow=cycle.allow,
        commands=tuple(_calls(project, cycle, tip)),
        criterion=Criterion(
            run=commands.written(cycle.acceptance.run),
            before=status.baseline,
            before_matches=cycle.acceptance.before_matches,
            after=results[0] if results else None,
            frozen=tuple(file.path for file in status.registration.files),
            written=cycle.acceptance.written,
        ),
        gates=results[1:],
        behind=status.state is State.DRAFTED and tip != status.base,
        failing_output=Outputs(project.repo, status.id).blamed().rstrip() if is_refused else "",
        findings=tuple(occurrences(project, status)),
        second_look=tuple(_second_look(project, cycle, diff, sides, tip)) if diff and sides else (),
        diff=diff,
    )


def _calls(project: Project, cycle: Cycle, tip: Oid | None) -> Iterator[Call]:
    tables: dict[str, Runs | None] = {"acceptance.run": cycle.acceptance, "build.run": cycle.build}
    tables |= {f"records[{n}].run": record for n, record in enumerate(cycle.records)}
    for key, command in commands_of(cycle).items():
        reach = (table.network, table.pass_env) if (table := tables.get(key)) else ()
        yield Call(key, commands.written(command), *reach)
    if cycle.build and cycle.build.agent:
        agent = project.rules(tip).policy.agents.get(cycle.build.agent) if tip else None
        reach = (agent.network, agent.pass_env) if agent else ()
        yield Call("build.agent", cycle.build.agent, *reach)


def _sides(project: Project, status: Status) -> tuple[Oid, Oid] | None:
    """The two trees to compare: what would land, else the latest work, else what was frozen."""
    if status.draft:
        sides = status.draft.base, status.draft.tree
    elif status.work:
        sides = status.work.start, status.staged or status.work.tree
    else:
        return _frozen_sides(project, status)
    return sides if _has(project, *sides) else None


def _frozen_sides(project: Project, status: Status) -> tuple[Oid, Oid] | None:
    files = (*status.registration.files, status.registration.file)
    if not _has(project, *(entry.oid for f in files for entry in (f.entry, f.was) if entry)):
        return None
    git, nothing = project.git, trees.empty_tree(project.git)
    # A file that is frozen as the branch has it is left out of the old side, to be read in full.
    was = {f.path: f.was for f in files if f.was and f.was != f.entry}
    return trees.edit(git, nothing, was), trees.edit(git, nothing, {f.path: f.entry for f in files})


def _has(project: Project, *oids: Oid) -> bool:
    return None not in history.look_up(project.git, oids)


def _diff(project: Project, status: Status, old: Oid, new: Oid) -> tuple[FileDiff, ...]:
    roles = _roles(project, status)
    registered = (*status.registration.files, status.registration.file)
    untouched = {file.path for file in registered if file.was == file.entry and not status.work}
    search = status.controls.search if status.controls else None
    unwitnessed = search.unwitnessed if search else ()

    def placed(file: FileDiff) -> FileDiff:
        parts = tuple(part for part in unwitnessed if part.path == file.path)
        file = replace(file, role=roles.get(file.path, Role.WORK), unwitnessed=parts)
        return _as_unchanged(file) if file.path in untouched else file

    files = compare(project.git, old, new, 3 if status.work else _WHOLE_FILE)
    return in_reading_order(map(placed, files))


def _as_unchanged(file: FileDiff) -> FileDiff:
    hunks = (
        Hunk("@@ -1 +1 @@", tuple(f" {line[1:]}" for line in hunk.lines if line[0] == "+"))
        for hunk in file.hunks
    )
    return replace(file, old_mode=file.new_mode, added=0, hunks=tuple(hunks))


def _roles(project: Project, status: Status) -> dict[str, Role]:
    """Whatever the work touched counts as work, even where a record adds to it."""
    own, work = status.registration.file.path, status.work
    records = [each.record(status.id) for each in LAYOUTS if each.cycle(status.id) == own]
    roles = dict.fromkeys([own, *records], Role.DRIVER)
    roles |= {addition.path: Role.RECORD for addition in status.additions}
    roles |= {file.path: Role.FROZEN for file in status.registration.files}
    if work and _has(project, work.start, work.tree):
        changes = trees.changes(project.git, work.start, work.tree)
        roles |= {well_formed(change.path): Role.WORK for change in changes}
    return roles


def _second_look(
    project: Project,
    cycle: Cycle,
    diff: Sequence[FileDiff],
    sides: tuple[Oid, Oid],
    tip: Oid | None,
) -> Iterator[Concern]:
    files = [file for file in diff if file.role is not Role.DRIVER and file.changes]
    work = {file.path for file in files if file.role is Role.WORK}
    written = cycle.acceptance.written
    own = work & concerns.judged_by(cycle.acceptance.run) - set(written)
    yield from concern("written", "The work wrote its own criterion", written if work else ())
    yield from concern("criterion", "The work changed what its criterion runs", sorted(own))
    frozen = [file.path for file in files if file.role is Role.FROZEN]
    barred = _off_limits(project, frozen, tip) if frozen and tip else ()
    yield from concern("off-limits", "Frozen files change protected paths", barred)
    manifests = [file for file in files if is_manifest(file.path)]
    same = [file.path for file in manifests if _keeps_packages(project, file, sides)]
    changed = (file.path for file in manifests if file.path not in same)
    yield from concern("dependencies", "Dependencies change", changed)
    yield from concern("settings", "Project settings change", same)
    yield from concerns.in_files(files)


def _off_limits(project: Project, paths: Sequence[str], tip: Oid) -> list[str]:
    from cyclegate.engine.context import off_limits  # It brings the sandbox with it.

    return list(filter(off_limits(project, project.rules(tip), tip, set()).why, paths))


def _keeps_packages(project: Project, file: FileDiff, sides: tuple[Oid, Oid]) -> bool:
    if not {file.old_mode, file.new_mode} <= {FILE, PROGRAM}:
        return False
    old, new = (trees.read(project.git, side, file.path) or b"" for side in sides)
    return same_packages(file.path, old, new)
