"""Whether the sandbox would find each program that the policy and the open cycles name."""

import os
import posixpath
from collections.abc import Iterator

from cyclegate.core import commands
from cyclegate.core.changes import Oid
from cyclegate.core.errors import CyclegateError, SetupError
from cyclegate.core.patterns import matches_any
from cyclegate.core.schema.cycle import Acceptance, Build, Record
from cyclegate.core.schema.policy import Policy
from cyclegate.core.status import Status
from cyclegate.core.text import listed
from cyclegate.usecases.agents.sessions import require_present
from cyclegate.usecases.doctor.diagnosis import Diagnosis, ok, problem, warning
from cyclegate.usecases.project import Project, cycle_of
from cyclegate.usecases.running.tasks import task
from cyclegate.usecases.running.workshop import Bench


def examine(project: Project, tip: Oid, bench: Bench) -> Iterator[Diagnosis]:
    """Those of agents and cycles. The set-up and the gates are really run."""
    policy = project.rules(tip).policy
    for name in policy.agents:
        yield _agent(policy, name, bench)
    try:
        statuses = project.log.ledger.unfinished()
    except CyclegateError:  # The log has had its own diagnosis.
        return
    for status in statuses:
        if status.branch == project.repo.current_branch():
            yield _cycle(status, bench)


def _agent(policy: Policy, name: str, bench: Bench) -> Diagnosis:
    agent = policy.agents[name]
    try:
        require_present(bench, name, agent)
    except SetupError as error:
        return problem("agent", error)
    if unset := [variable for variable in agent.pass_env if variable not in os.environ]:
        message = f"{name} is to be passed {listed(unset)}, which isn't set here."
        return warning("agent", f"{message} Set it wherever `cyclegate run` is started.")
    return ok("agent", f"The sandbox finds the program of {name}. It wasn't run.")


def _cycle(status: Status, bench: Bench) -> Diagnosis:
    cycle, frozen = cycle_of(status), (each.path for each in status.registration.files)
    supplied = (*cycle.allow, *cycle.acceptance.written, *frozen)
    parts: list[tuple[str, Acceptance | Build | Record | None]] = [
        ("the criterion", cycle.acceptance),
        ("the build", cycle.build),
    ]
    for part, runs in (*parts, *(("a record", record) for record in cycle.records)):
        if runs is None or runs.run is None:
            continue
        program = commands.program(runs.run) or ""
        if "/" in program and matches_any(supplied, posixpath.normpath(program)):
            continue  # It may come with the cycle.
        try:
            bench.require_program(task(f"{part} of {status.id}", runs.run, runs))
        except SetupError as error:
            return problem("cycle", error)
    return ok("cycle", f"{status.id} lacks no program.")
