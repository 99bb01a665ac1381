"""What a proposed cycle asks for beyond the policy's ``[proposals]``. Each objection is a sentence.

The tables of a cycle are walked and not listed, so that a new place for a command is no way in.
"""

from collections.abc import Iterator, Sequence
from typing import get_type_hints

from cyclegate.core import commands
from cyclegate.core.bounds import OffLimits, violations
from cyclegate.core.changes import Change
from cyclegate.core.durations import spoken
from cyclegate.core.patterns import composed, covered
from cyclegate.core.recurrence import period_of
from cyclegate.core.schema.cycle import Build, Cycle
from cyclegate.core.schema.fields import Command, Runs, Table
from cyclegate.core.schema.policy import Policy
from cyclegate.core.text import listed, one_line


def objections(
    cycle: Cycle, frozen: Sequence[str], policy: Policy, barred: OffLimits
) -> Iterator[str]:
    yield from _commands(cycle, policy)
    yield from _paths(cycle, frozen, policy, barred)
    yield from _reach(cycle)
    yield from _time(cycle, policy)
    if cycle.build and cycle.build.agent and cycle.build.agent not in policy.proposals.agents:
        yield f"build.agent: {one_line(cycle.build.agent)} isn't pre-approved."
    if cycle.every:
        yield f"every: it would recur every {period_of(cycle.every)}."
    if drops := cycle.acceptance.drops:
        yield f"acceptance.drops: it would let tests vanish: {listed(drops)}."


def commands_of(cycle: Cycle) -> dict[str, commands.Command]:
    """Every command in the cycle's file, by its key."""
    return {
        f"{key}{name}": command
        for key, table in _tables(cycle)
        for name, kind in get_type_hints(type(table), include_extras=True).items()
        if kind in (Command, Command | None) and (command := getattr(table, name))
    }


def _tables(table: Table, key: str = "") -> Iterator[tuple[str, Table]]:
    yield key, table
    for name, value in table:
        if isinstance(value, Table):
            yield from _tables(value, f"{key}{name}.")
        for number, item in enumerate(value if isinstance(value, tuple) else ()):
            if isinstance(item, Table):
                yield from _tables(item, f"{key}{name}[{number}].")


def _commands(cycle: Cycle, policy: Policy) -> Iterator[str]:
    for key, command in commands_of(cycle).items():
        shown = one_line(commands.written(command))
        if key != "acceptance.run":
            yield f"{key}: it would run a command of its own: `{shown}`."
        elif not any(_starts_with(command, start) for start in policy.proposals.acceptance):
            yield f"{key}: `{shown}` isn't a plain call of a pre-approved command."


def _starts_with(command: commands.Command, start: commands.Command) -> bool:
    call, words = commands.plain_call(command), commands.plain_call(start)
    return bool(call and words and call[: len(words)] == words)


def _paths(cycle: Cycle, frozen: Sequence[str], policy: Policy, barred: OffLimits) -> Iterator[str]:
    wide = policy.proposals.allow
    written = {
        "allow": cycle.allow,
        "acceptance.written": cycle.acceptance.written,
        "records": [record.path for record in cycle.records],
    }
    read = {
        "acceptance.files": [composed(path) for path in frozen],
        "records.upsert": [each.upsert for each in cycle.records if isinstance(each.upsert, str)],
        "mutants.file": [cycle.mutants.file] if cycle.mutants else [],
    }
    for key, patterns in (written | read).items():
        if outside := [pattern for pattern in patterns if not covered(pattern, wide)]:
            yield f"{key}: {listed(outside)} isn't pre-approved."
    # A file such as .gitignore needs its exact path, which a proposal can't grant itself.
    for key, patterns in written.items():
        exact = [each for each in patterns if "*" not in each and covered(each, wide)]
        changes = [Change(path, None, None) for path in exact if not barred.why(path)]
        if special := [each.path for each in violations(changes, wide, barred, {})]:
            yield f"{key}: {listed(special)} changes what git sees."


def _reach(cycle: Cycle) -> Iterator[str]:
    for key, table in _tables(cycle):
        for name in ("network", "pass_env"):
            if wanted := getattr(table, name, ()):
                yield f"{key}{name}: it asks for {listed(wanted)}."


def _time(cycle: Cycle, policy: Policy) -> Iterator[str]:
    """As long as the default, or as the owner lets a gate or a whole cycle take."""
    check = max(Runs().timeout, *(gate.timeout for gate in policy.gates))
    build = max(Build.model_fields["timeout"].default, policy.limits.time_per_cycle or 0)
    for key, table in _tables(cycle):
        most = build if isinstance(table, Build) else check
        if (timeout := getattr(table, "timeout", None) or 0) > most:
            yield f"{key}timeout: {spoken(timeout)} is more than {spoken(most)}."
