"""Registers or replaces a cycle: validates it, and freezes it with its criterion's files."""

import stat
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs

from cyclegate.agents import sessions
from cyclegate.config import limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import clean_id
from cyclegate.config.parsing import parse, text_of
from cyclegate.config.patterns import matches
from cyclegate.config.policy import Policy
from cyclegate.controls import of_cycle
from cyclegate.engine import provenance, writer
from cyclegate.engine.building import forbidden_program
from cyclegate.engine.project import Project, Rules, parse_cycle
from cyclegate.engine.terms import off_limits
from cyclegate.errors import BadInput, SetupError
from cyclegate.files import read_bytes
from cyclegate.git import checkout, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.text import as_toml, listed, well_formed
from cyclegate.trust.changes import FILE, PROGRAM, Entry, Oid

Keys = Mapping[str, str | Sequence[str] | None]
Batch = Mapping[str, Sequence[str]]
"""The cycles that are being registered together, each with the ids that it waits for."""


class Source(NamedTuple):
    """The content of a cycle file, and the name to use for it in messages."""

    id: str
    name: str
    data: bytes


class Prepared(NamedTuple):
    """A cycle that has been validated and frozen, but not logged yet."""

    id: str
    cycle: Cycle
    registration: ev.Registration
    tip: Oid
    rules: Rules


def from_file(path: Path) -> Source:
    return Source(clean_id(path.stem), str(path), read_bytes(path, limits.CONFIG_BYTES))


def from_text(cycle_id: str, text: str) -> Source:
    return Source(clean_id(cycle_id), f"{cycle_id}.toml", well_formed(text).encode())


def from_keys(cycle_id: str, tables: Mapping[str, Keys]) -> Source:
    """Build a cycle file from command-line flags. The table ``""`` holds the top-level keys."""
    parts = []
    for table, keys in tables.items():
        lines = [f"{key} = {as_toml(value)}" for key, value in keys.items() if value]
        parts += ["\n".join([f"[{table}]" if table else "format = 1", *lines])] if lines else []
    return Source(clean_id(cycle_id), "the flags", "\n\n".join(parts).encode() + b"\n")


def register(
    project: Project, source: Source, branch: str | None = None, *, no_test: bool = False
) -> Status:
    """Validate, freeze and log a new cycle."""
    return register_all(project, [source], branch, no_test=no_test)[0]


def register_all(
    project: Project,
    sources: Sequence[Source],
    branch: str | None,
    *,
    replace: bool = False,
    no_test: bool = False,
) -> list[Status]:
    """Register cycles, or ``replace`` those with their ids. If one is invalid, none is logged."""
    after: dict[str, Sequence[str]] = {}
    branches = {}
    for source in sources:
        if source.id in after:
            raise BadInput(f"Nothing was registered: two files have the id {source.id}.")
        if replace:
            branches[source.id] = _require_unfinished(project, source.id).branch
        else:
            require_new(project, source.id)
        cycle = parse_cycle(text_of(source.data, source.name), source.name)
        after[source.id] = _waits_for(cycle)
    ready = [prepare(project, each, branch or branches.get(each.id), after) for each in sources]
    require_sound_stacks(project, ready)
    for each in ready:
        check_declared_ceiling(project, each.cycle, each.rules.policy)
    kind, actor = ev.Replace if replace else ev.Register, person(project.repo)
    events = {}
    for each in ready:
        registration = structs.replace(each.registration, no_test=no_test)
        events[each.id] = kind(registration=registration, actor=actor)
    writer.take_over(project)
    if replace:
        return [redefine(project, name, event) for name, event in events.items()]
    return [open_cycle(project, name, event) for name, event in events.items()]


def redefine(
    project: Project, cycle_id: str, event: ev.Event, seen: Status | None = None
) -> Status:
    """Log the owner's definition of an existing cycle. This clone then trusts it."""
    status = project.log.append(cycle_id, event, seen=seen)[cycle_id]
    provenance.adopt(project, cycle_id)
    return status


def _require_unfinished(project: Project, cycle_id: str) -> Status:
    status = project.log.read()[cycle_id]
    if status.state in FINISHED:
        raise WrongState(
            f"{status.id} is {status.standing}, so it can't be replaced. Use a new id."
        )
    return status


def open_cycle(project: Project, cycle_id: str, event: ev.Event) -> Status:
    """Log a cycle's first event, under a lock so that two processes can't take the same id.

    The state table can't prevent that, because it lets ``register`` follow ``propose``.
    """
    with project.driving(cycle_id, wait=limits.LOCK_WAIT_SECONDS):
        require_new(project, cycle_id)
        return project.log.append(cycle_id, event)[cycle_id]


def require_new(project: Project, cycle_id: str) -> None:
    if taken := project.log.read().get(cycle_id):
        advice = "Give this one a new id."
        if taken.state not in FINISHED:
            advice += " To correct the existing one, the owner runs `register --replace`."
        if taken.state is State.PROPOSED:
            advice += (
                f" To accept the existing one, the owner runs `cyclegate register {cycle_id}`."
            )
        raise WrongState(f"{cycle_id} already exists, and is {taken.standing}. {advice}")


def prepare(
    project: Project, source: Source, branch: str | None, batch: Batch | None = None
) -> Prepared:
    """Validate and freeze a cycle. This writes git objects, but no refs and no events."""
    text = text_of(source.data, source.name)
    cycle = parse(Cycle, text, source.name)
    branch, tip = target(project, branch)
    rules = project.rules(tip)
    project.clear_locks()
    criterion = cycle.acceptance
    paths = [each for path in criterion.files for each in _expand_path(project, path, source)]
    paths += [each for path in criterion.sealed for each in _expand_sealed(project, path, source)]
    validate(project, source, cycle, tip, paths, batch)
    cycle_path = rules.layout.cycle(source.id)
    was = trees.entries(project.git, tip, [cycle_path, *paths])
    frozen = checkout.file_entries(project.git, paths, was, store=True)
    blob = trees.write_blob(project.git, source.data, cycle_path)
    entry = Entry(_local_mode(project, cycle_path, was), blob)
    registration = ev.Registration(
        text=text,
        branch=branch,
        file=ev.Frozen(cycle_path, entry, was.get(cycle_path)),
        files=tuple(ev.Frozen(path, frozen[path], was.get(path)) for path in sorted(frozen)),
        title=cycle.title,
        builder=_builder_kind(cycle),
        after=cycle.after,
        on=cycle.on,
        every=cycle.every,
        reproduces=bool(cycle.acceptance.tests),
        rounds=cycle.rounds,
        patience=cycle.patience,
    )
    return Prepared(source.id, cycle, registration, tip, rules)


def _builder_kind(cycle: Cycle) -> Literal["submit", "script", "agent"]:
    if cycle.build is None:
        return "submit"
    return "script" if cycle.build.run else "agent"


def _local_mode(project: Project, path: str, was: Mapping[str, Entry]) -> str:
    """Return the mode of the owner's copy. With any other, that copy would block the landing."""
    local = checkout.file_entries(project.git, [path], was, store=False).get(path)
    return PROGRAM if local and local.mode == PROGRAM else FILE


def target(project: Project, branch: str | None) -> tuple[str, Oid]:
    """Return the target branch, which defaults to the current one, and its tip."""
    branch = branch or project.repo.current_branch()
    if branch is None:
        raise BadInput("HEAD is detached, so there is no target branch. Name one with --branch.")
    is_name = project.git.attempt("check-ref-format", f"refs/heads/{branch}").status == 0
    if not (is_name and well_formed(branch) == branch and (tip := project.target(branch))):
        raise BadInput(f"The branch {branch} has no commit. Commit to it, or name another.")
    return branch, tip


def _expand_path(project: Project, path: str, source: Source) -> list[str]:
    """Expand a path to its files: the file itself, or those in a folder that git doesn't ignore."""
    root = project.repo.root
    spellings = (path, unicodedata.normalize("NFD", path))
    path = next((each for each in spellings if checkout.kind(root, each)), path)
    found = [path]
    if checkout.kind(root, path) == stat.S_IFDIR:
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", path)
        found = project.git.fields(*listing)
    found = [each for each in found if checkout.kind(root, each) in (stat.S_IFREG, stat.S_IFLNK)]
    place = f"{source.name}: acceptance.files"
    if not found:
        raise BadInput(
            f"{place}: the checkout has no file at {path}. "
            "Write it first, or list it under `written` if the work is to supply it."
        )
    return _require_freezable(root, found, place)


def _expand_sealed(project: Project, pattern: str, source: Source) -> list[str]:
    """Return the files that match a pattern, without those that git ignores."""
    root, place = project.repo.root, f"{source.name}: acceptance.sealed"

    def matching(*options: str) -> list[str]:
        names = project.git.fields("ls-files", "-z", "--cached", "--others", *options)
        return [each for each in names if matches(pattern, each) and checkout.kind(root, each)]

    found = matching("--exclude-standard")
    if not found and (ignored := matching()):
        raise BadInput(
            f"{place}: git ignores {listed(ignored)}, and a sealed file lands with the work. "
            "If it may be published, run `git add -f` on it."
        )
    if not found:
        raise BadInput(f"{place}: the checkout has no file at {pattern}. Write it first.")
    for each in found:
        if checkout.kind(root, each) != stat.S_IFREG:
            raise BadInput(f"{place}: {each} is a link or a repository. Seal only plain files.")
    return _require_freezable(root, found, place)


def _require_freezable(root: Path, found: list[str], place: str) -> list[str]:
    for each in found:
        if well_formed(each) != each:
            raise BadInput(f"{place}: the name {well_formed(each)} isn't UTF-8. Rename the file.")
        if checkout.on_disk(root, each).lstat().st_size > limits.FILE_BYTES:
            raise BadInput(f"{place}: {each} is over {limits.FILE_BYTES:,} bytes. Leave it out.")
    return found


def validate(
    project: Project,
    source: Source,
    cycle: Cycle,
    tip: Oid,
    frozen: Sequence[str],
    batch: Batch | None = None,
) -> None:
    """Raise BadInput now for anything that the policy would refuse after a build."""
    if problem := next(_problems(project, source.id, cycle, tip, frozen, batch or {}), None):
        raise BadInput(f"{source.name}: {problem}")


def _problems(
    project: Project, cycle_id: str, cycle: Cycle, tip: Oid, frozen: Sequence[str], batch: Batch
) -> Iterator[str]:
    rules = project.rules(tip)
    protected = off_limits(project, rules, tip, set(frozen), cycle)
    if problem := forbidden_program(cycle, rules.policy):
        yield problem
    yield from sessions.problems(cycle, rules.policy)
    yield from of_cycle.problems(cycle, rules.policy)
    declared = [("acceptance.written", path) for path in cycle.acceptance.written]
    declared += [(f"records[{n}].path", record.path) for n, record in enumerate(cycle.records)]
    for key, path in declared:
        if why := protected.why(path):
            yield f"{key}: {path} can't be changed by a cycle ({why}). Name another file."
    for name in _waits_for(cycle):
        key = "on" if name == cycle.on else "after"
        if _waits_on(project, name, cycle_id, batch):
            yield f"{key}: {name} waits for this cycle, so neither could start. Remove it."
        if (other := project.log.ledger.get(name)) and other.registration.every and "@" not in name:
            yield f"{key}: {name} recurs, so it never lands. Remove it."
        on_disk = (project.repo.root / rules.layout.cycle(name)).exists()
        if not on_disk and other is None and name not in batch:
            yield f"{key}: no cycle has the id {name!r}. Register it first, or fix the name."


def check_declared_ceiling(project: Project, cycle: Cycle, policy: Policy) -> None:
    """Raise BadInput if the policy declares the wrong autonomy ceiling.

    This runs the policy's sandbox, which can be any program, so never call it for a proposal.
    """
    if cycle.build and cycle.build.agent and policy.autonomy.ceiling is not None:
        with suppress(SetupError):  # `cautions` reports it.
            if problem := sessions.forecast(project, policy, cycle.build.agent, cycle).misdeclared:
                raise BadInput(problem)


def _waits_for(cycle: Cycle | ev.Registration) -> Sequence[str]:
    return (*cycle.after, cycle.on) if cycle.on else cycle.after


def require_sound_stacks(project: Project, ready: Sequence[Prepared]) -> None:
    """Raise BadInput if these cycles would be in a stack that can't work, on it or under it."""
    known = {each.id: each.registration for each in project.log.ledger.unfinished()}
    new = {each.id: each.registration for each in ready}
    known |= new
    for name, upper in known.items():
        lower = known.get(upper.on or "")
        if lower is None or not (name in new or upper.on in new):
            continue
        if lower.branch != upper.branch:
            raise BadInput(
                f"Nothing was registered: {name} is for {upper.branch}, but is on {upper.on}, "
                f"which is for {lower.branch}. Give both the same --branch."
            )
        if parse_cycle(lower.text, lower.file.path).acceptance.sealed:
            raise BadInput(
                f"Nothing was registered: {name} is on {upper.on}, whose draft has sealed files "
                "that its builder could read. Use `after` in place of `on`."
            )


def _waits_on(project: Project, name: str, cycle_id: str, batch: Batch) -> bool:
    """Whether the cycle ``name`` waits for ``cycle_id``, directly or through others."""
    reached, frontier = set(), {name}
    while frontier:
        reached |= frontier
        logged = filter(None, map(project.log.ledger.get, frontier))
        after = {status.id: _waits_for(status.registration) for status in logged} | dict(batch)
        frontier = {each for waiter in frontier for each in after.get(waiter, ())} - reached
    return cycle_id in reached
