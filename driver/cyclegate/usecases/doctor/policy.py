"""What can be told of the policy without running any of its commands."""

import os
from collections.abc import Iterator

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput, Refused
from cyclegate.core.text import counted
from cyclegate.effects.files import read_bytes
from cyclegate.effects.git import checkout, trees
from cyclegate.usecases.agents.sessions import forecast
from cyclegate.usecases.doctor.diagnosis import Diagnosis, ok, problem, warning
from cyclegate.usecases.project import Project, parse_policy


def committed(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    layout, policy = project.rules(tip)
    path = layout.policy
    yield ok("policy", f"{path} is committed and valid, with {counted(len(policy.gates), 'gate')}.")
    entries = trees.entries(project.git, tip, [path])
    local = checkout.file_entries(project.git, [path], entries, store=False)
    if not local or local[path].oid == entries[path].oid:
        return
    message = f"Your {path} differs from the committed one, which is what counts. Commit it."
    try:
        parse_policy(read_bytes(project.repo.root / path, limits.CONFIG_BYTES), path)
    except BadInput as error:
        message += f" But first: {error.message}"
    yield warning("policy", message)


def shares(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    settings = project.rules(tip).policy.workspace
    tracked = trees.entries(project.git, tip, settings.share)
    for path in settings.share:
        if path in tracked:
            message = (
                f"{path} is tracked, so the gates would see your copy in place of the work's. "
                "Take it out of `share`."
            )
            yield problem("share", Refused(message))
        elif checkout.on_disk(project.repo.root, path).exists():
            yield ok("share", f"{path} is lent from your checkout.")
        elif settings.setup:
            message = f"Your checkout lacks {path}, so each workspace may pay for the set-up."
            yield warning("share", f"{message} Install it there once.")
        else:
            yield warning(
                "share", f"Your checkout lacks {path}. Make it, or take it out of `share`."
            )
    for path in settings.read:
        if not (project.repo.root / os.path.expanduser(path)).exists():
            yield warning("share", f"{path} doesn't exist. Mend it, or take it out of `read`.")


def ceilings(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    policy = project.rules(tip).policy
    reviewers = {gate.agent for gate in policy.gates} - set(policy.proposals.agents)
    for name in policy.agents:
        ceiling = forecast(project, policy, name)
        standings = ", ".join(f"{each.name} {each.standing}" for each in ceiling.conditions)
        message = f"{ceiling.sentence} ({standings}.)"
        if ceiling.misdeclared or not (ceiling.permits or name in reviewers):
            yield problem("ceiling", Refused(message))
        else:
            yield (warning if ceiling.is_exceeded else ok)("ceiling", message)
