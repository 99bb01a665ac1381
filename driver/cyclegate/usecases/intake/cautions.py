"""What is legal in a new cycle, and probably not meant."""

import os
from collections.abc import Iterator

from cyclegate.core import commands
from cyclegate.core.errors import SetupError
from cyclegate.core.patterns import matches_any, within
from cyclegate.core.schema.cycle import Cycle
from cyclegate.core.status import Status
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout
from cyclegate.usecases.agents import sessions
from cyclegate.usecases.project import Project, cycle_of


def cautions(project: Project, status: Status) -> list[str]:
    cycle = cycle_of(status)
    return [*_unseen(project, status, cycle), *_ceiling(project, status, cycle)]


def uncommitted_files(project: Project, command: commands.Command) -> list[str]:
    """The files that a command names, and that differ from HEAD in the checkout."""
    words = (word.partition("::")[0] for call in commands.calls(command) for word in call)
    named = {os.path.normpath(word) for word in words if word}
    named = {path for path in named if os.path.isfile(checkout.on_disk(project.repo.root, path))}
    return sorted(named.intersection(checkout.differences(project.git))) if named else []


def _unseen(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    supplied = [*(file.path for file in status.registration.files), *cycle.acceptance.written]
    unseen = [
        path
        for path in uncommitted_files(project, cycle.acceptance.run)
        if not any(within(path, each) for each in supplied) and not matches_any(cycle.allow, path)
    ]
    if unseen:
        yield (
            f"The criterion won't see your copy of {listed(unseen)}: it is neither committed nor "
            "in acceptance.files. Commit it before the run."
        )


def _ceiling(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    # A forecast tries the sandbox, and a waiting proposal's branch may name any program as one.
    if status.objections or not (cycle.build and cycle.build.agent):
        return
    policy = project.rules(project.tip(status.branch)).policy
    try:
        ceiling = sessions.forecast(project, policy, cycle.build.agent, cycle)
    except SetupError as error:
        yield error.message
    else:
        if ceiling.is_exceeded or not ceiling.permits:
            yield ceiling.sentence
