"""Runs the policy's fixers, such as formatters and generators, and adds their changes to the work.

A fixer usually acts on the whole repository, and only part of what it does belongs to this cycle:
its changes to the files that the work changed, and the allowed files that it generates from them.
To tell the second kind from changes that they would make anyway, they also run without the work.
"""

from msgspec.structs import replace

from cyclegate.config import commands
from cyclegate.config.patterns import within
from cyclegate.config.policy import Policy
from cyclegate.engine import sealing
from cyclegate.engine.context import CycleContext
from cyclegate.git import trees
from cyclegate.text import listed
from cyclegate.trust.changes import Edits, Oid
from cyclegate.trust.reasons import loggable
from cyclegate.trust.verdicts import Verdict, verdict_of_exit
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.workspace import Task, task


class _Unusable(Exception):
    """The fixers' changes can't be trusted: for example, one was killed while it was writing."""


def tasks(policy: Policy) -> list[Task]:
    return [
        task(f"fixer {each.name or commands.written(each.run)}", each.run, each)
        for each in policy.fixers
    ]


def apply(context: CycleContext) -> CycleContext:
    """Return the context with the fixers' changes in its work, or as it is if they don't run.

    They run once on each piece of work, so a replay leaves approved work alone. They never run on
    work that is out of bounds, which may have rewritten their scripts.
    """
    work = context.work
    is_due = context.policy.fixers and work.fixed is None and context.work_changes
    if not is_due or context.work_violations():
        return context
    notes: list[str] = []
    try:
        edits = _edits_to_keep(context, _run(context, work.tree, "fixing", notes))
    except _Unusable as error:
        edits, notes = {}, [f"The fixers' changes were dropped: {error}."]
    if edits:
        notes.insert(0, f"The policy's fixers changed {listed(sorted(edits))}.")
    return _edited(context, edits, notes)


def _edited(context: CycleContext, edits: Edits, notes: list[str]) -> CycleContext:
    work = replace(
        context.work,
        tree=trees.edit(context.git, context.work.tree, edits),
        fixed=loggable(sorted(edits)),
        notes=loggable([*context.work.notes, *notes]),
    )
    return context.at(replace(context.status, work=work))


def _edits_to_keep(context: CycleContext, edits: Edits) -> Edits:
    barred = [each.path for each in _edited(context, edits, []).work_violations()]
    edits = {p: new for p, new in edits.items() if not any(within(p, each) for each in barred)}
    own = {change.path for change in context.work_changes}
    if edits.keys() <= own:
        return edits
    anyway = _run(context, context.work.start, "fixing without the work", []).items()
    return {p: new for p, new in edits.items() if p in own or (p, new) not in anyway}


def _run(context: CycleContext, tree: Oid, phase: str, notes: list[str]) -> Edits:
    """Run every fixer on a checkout of the tree, and return what they changed."""
    factory, fixers = context.factory(), tasks(context.policy)
    secrets = factory.secrets([name for fixer in fixers for name in fixer.pass_env])
    try:
        with sealing.open(context, factory, tree, phase) as workspace:
            before = workspace.working_copy.snapshot().tree  # The setup may have added files.
            for fixer in fixers:
                ran = workspace.run(fixer)
                if verdict_of_exit(ran.outcome.exit) is Verdict.ERROR:
                    workspace.require_program(fixer)
                    raise _Unusable(f"the {fixer.name} didn't finish ({ran.ending})")
                # Many fixers exit 1 when they change something, or leave something for a person.
                if ran.failed:
                    notes += [f"The {fixer.name} ended with {ran.ending}.", *ran.notes]
            after = workspace.working_copy.snapshot(secrets).tree
    except InvalidSnapshot as error:
        raise _Unusable(error.message.rstrip(".")) from None
    return {change.path: change.new for change in context.changes(before, after)}
