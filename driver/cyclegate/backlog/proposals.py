"""Proposals: cycles that an agent suggests, and the objections that make them wait for the owner.

A proposal that stays within the policy's ``[proposals]`` is registered at once. Any other waits,
with one sentence of objection for each thing that it asks for beyond that. Both are frozen
immediately, so the owner later accepts exactly the bytes that the review showed.
"""

from collections.abc import Iterator, Sequence
from typing import get_type_hints

from cyclegate.backlog import registration
from cyclegate.backlog.registration import Prepared, Source
from cyclegate.config import commands, limits
from cyclegate.config.cycle import Build, Cycle
from cyclegate.config.durations import spoken
from cyclegate.config.fields import Command, Runs, Table
from cyclegate.config.patterns import composed, covered
from cyclegate.config.policy import Policy
from cyclegate.engine import bounding, writer
from cyclegate.engine.project import Project, is_owners_branch, parse_cycle
from cyclegate.engine.terms import off_limits
from cyclegate.errors import Refused
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.recurrence import period_of
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.text import listed, one_line
from cyclegate.trust.bounds import OffLimits, Violation, grants, out_of_bounds, violations
from cyclegate.trust.changes import SYMLINK, Change
from cyclegate.trust.reasons import loggable


def propose(project: Project, source: Source, branch: str | None = None) -> Status:
    """Freeze a cycle, and register it if there is no objection. Repeating this changes nothing."""
    prepared = registration.prepare(project, source, branch)
    registration.require_sound_stacks(project, [prepared])
    undecided = {each.id: each for each in project.log.read().unfinished() if _is_undecided(each)}
    if (same := undecided.get(prepared.id)) and same.registration == prepared.registration:
        return same
    registration.require_new(project, prepared.id)
    if len(undecided) >= limits.OPEN_PROPOSALS:
        raise Refused(
            f"{prepared.id} wasn't proposed: {len(undecided)} proposals are still undecided. "
            "Wait for the owner to run `cyclegate review`."
        )
    found = loggable(map(_shorten, _all_objections(project, prepared)))
    frozen, actor = prepared.registration, person(project.repo)
    event = (
        ev.Propose(registration=frozen, objections=found, actor=actor)
        if found
        else ev.Register(registration=frozen, preapproved=True, actor=actor)
    )
    return registration.open_cycle(project, prepared.id, event)


def accept(project: Project, cycle_id: str) -> Status:
    """Register a proposal as it was frozen, if the branch's current policy still allows it."""
    status = project.log.read()[cycle_id]
    if status.state is not State.PROPOSED:
        raise WrongState(
            f"{status.id} isn't a proposal that can be accepted: it is {status.standing}. "
            f"See `cyclegate status {status.id}`."
        )
    frozen = status.registration
    source = Source(status.id, f"The proposal {status.id}", frozen.text.encode())
    cycle = parse_cycle(frozen.text, source.name)
    tip = project.tip(status.branch)
    registration.validate(project, source, cycle, tip, [file.path for file in frozen.files])
    registration.check_declared_ceiling(project, cycle, project.rules(tip).policy)
    project.clear_locks()
    event = ev.Register(registration=frozen, actor=person(project.repo))
    writer.take_over(project)
    return registration.redefine(project, status.id, event, seen=status)


def _is_undecided(status: Status) -> bool:
    if status.registration.plan:  # The owner asked for it, and a plan has its own limit.
        return False
    has_ended = status.state in (State.FAILED, State.REJECTED)
    return bool(status.definition.objections or status.definition.preapproved) and not has_ended


def _shorten(objection: str) -> str:
    limit = limits.NOTE_LENGTH
    return objection if len(objection) <= limit else f"{objection[:limit]} [see the cycle file]"


def _all_objections(project: Project, prepared: Prepared) -> Iterator[str]:
    """Yield every objection to a proposal, including those that depend on the repository."""
    frozen, policy = prepared.registration, prepared.rules.policy
    if not is_owners_branch(project, frozen.branch):
        yield (
            f"It targets {frozen.branch}, where the owner has registered nothing yet, "
            "and would run under that branch's policy."
        )
    protected = off_limits(project, prepared.rules, prepared.tip, set())
    yield from objections(prepared.cycle, [file.path for file in frozen.files], policy, protected)
    if frozen.file.was and frozen.file.was.oid != frozen.file.entry.oid:
        yield f"It would replace the committed {frozen.file.path}."
    if found := _frozen_violations(project, prepared, protected):
        yield out_of_bounds("acceptance.files: they are", found).reason.message
    if ignored := _ignored(project, [file.path for file in frozen.files if not file.was]):
        yield f"acceptance.files: git ignores {listed(ignored)}, which may be private."


def _frozen_violations(
    project: Project, prepared: Prepared, protected: OffLimits
) -> list[Violation]:
    """Check the frozen files against the bounds now, because no later step does."""
    git, tip = project.git, prepared.tip
    start = trees.edit(git, tip, {file.path: file.entry for file in prepared.registration.files})
    changes = trees.changes(git, tip, start)
    links = [path for path, _, new in changes if new and new.mode == SYMLINK]
    return [
        *bounding.bounds_violations(
            git, [each for each in changes if each.path not in links], ["**"], protected
        ),
        *(Violation(path, "a symlink") for path in links),
        *bounding.fixed_folder_violations(git, prepared.rules.policy.fixed, tip, start),
    ]


def _ignored(project: Project, paths: list[str]) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
    return project.git.fields(*listing, *paths) if paths else []


def objections(
    cycle: Cycle, frozen: Sequence[str], policy: Policy, protected: OffLimits
) -> Iterator[str]:
    """Yield a sentence for each thing in a cycle's file that the policy doesn't pre-approve."""
    yield from _command_objections(cycle, policy)
    yield from path_objections(cycle, frozen, policy.proposals.allow, policy, protected)
    for key, wanted in lists_named(cycle, "network", "pass_env").items():
        yield f"{key}: it asks for {listed(wanted)}."
    yield from _timeout_objections(cycle, policy)
    if cycle.build and cycle.build.agent and cycle.build.agent not in policy.proposals.agents:
        yield f"build.agent: {one_line(cycle.build.agent)} isn't pre-approved."
    if cycle.on:
        yield f"on: it would be built on the draft of {one_line(cycle.on)}, and could read that."
    if cycle.every:
        yield f"every: it would recur every {period_of(cycle.every)}."
    if cycle.rounds:
        yield f"rounds: it would build up to {cycle.rounds} times, whatever limits.attempts says."
    if drops := cycle.acceptance.drops:
        yield f"acceptance.drops: it would allow these tests to be removed: {listed(drops)}."


def commands_of(cycle: Cycle) -> dict[str, commands.Command]:
    """Return every command in a cycle's file, by its key."""
    return {
        f"{key}{name}": command
        for key, table in _tables(cycle)
        for name, kind in get_type_hints(type(table), include_extras=True).items()
        if kind in (Command, Command | None) and (command := getattr(table, name))
    }


def lists_named(table: Table, *names: str) -> dict[str, Sequence[str]]:
    """Find the non-empty lists with these names anywhere in a cycle or a policy, by full key."""
    return {
        f"{key}{name}": items
        for key, each in _tables(table)
        for name in names
        if (items := getattr(each, name, ()))
    }


def _tables(value: object, key: str = "") -> Iterator[tuple[str, Table]]:
    """Yield every table in a value, each with the prefix of its keys, such as ``records[0].``.

    Walking the tables, instead of listing them, means that a newly added key can't escape review.
    """
    if isinstance(value, Table):
        yield key, value
        value = vars(value)
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _tables(item, f"{key}{name}.")
    elif isinstance(value, tuple):
        for number, item in enumerate(value):
            yield from _tables(item, f"{key.removesuffix('.')}[{number}].")


def _command_objections(cycle: Cycle, policy: Policy) -> Iterator[str]:
    for key, command in commands_of(cycle).items():
        shown = one_line(commands.written(command))
        if key != "acceptance.run":
            yield f"{key}: it would run a command of its own: `{shown}`."
        elif not any(_starts_with(command, start) for start in policy.proposals.acceptance):
            yield f"{key}: `{shown}` isn't a plain call of a pre-approved command."


def _starts_with(command: commands.Command, start: commands.Command) -> bool:
    call, words = commands.plain_call(command), commands.plain_call(start)
    return bool(call and words and call[: len(words)] == words)


def path_objections(
    cycle: Cycle,
    frozen: Sequence[str],
    approved: Sequence[str],
    policy: Policy,
    protected: OffLimits,
) -> Iterator[str]:
    """Yield a sentence for each way in which a cycle's paths go beyond the ``approved`` ones."""
    written = {
        "allow": cycle.allow,
        "acceptance.written": cycle.acceptance.written,
        "acceptance.tests": cycle.acceptance.tests,
        "records": [record.path for record in cycle.records],
    }
    read = {
        "acceptance.files": [composed(path) for path in frozen],
        "records.upsert": [each.upsert for each in cycle.records if isinstance(each.upsert, str)],
        "mutants.file": [cycle.mutants.file] if cycle.mutants else [],
    }
    for key, patterns in (written | read).items():
        if outside := [pattern for pattern in patterns if not covered(pattern, approved)]:
            yield f"{key}: {listed(outside)} isn't pre-approved."
    if granted := grants(cycle.allow, policy.protect, policy.grantable):
        yield f"allow: it asks to be granted the protected {listed(granted)}."
    # A file such as .gitignore needs its exact path, which a proposal can't grant itself.
    for key, patterns in written.items():
        exact = [each for each in patterns if "*" not in each and covered(each, approved)]
        changes = [Change(path, None, None) for path in exact if not protected.why(path)]
        if special := [each.path for each in violations(changes, approved, protected, {})]:
            yield f"{key}: {listed(special)} would change how git treats other files."


def _timeout_objections(cycle: Cycle, policy: Policy) -> Iterator[str]:
    """Object to timeouts above both the default and what the policy gives a gate or a cycle."""
    check = max(Runs().timeout, *(gate.timeout for gate in policy.gates))
    build = max(Build.model_fields["timeout"].default, policy.limits.time_per_cycle or 0)
    for key, table in _tables(cycle):
        limit = build if isinstance(table, Build) else check
        if (timeout := getattr(table, "timeout", None) or 0) > limit:
            yield f"{key}timeout: {spoken(timeout)} is more than {spoken(limit)}."
