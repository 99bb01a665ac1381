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
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed
from cyclegate.trust.changes import Edits, Oid
from cyclegate.trust.reasons import loggable
from cyclegate.trust.verdicts import Verdict, verdict_of_exit
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.workspace import Task, WorkspaceFactory, task


class _Unusable(Exception):
    """The fixers' changes can't be trusted: for example, one was killed while it was writing."""


def tasks(policy: Policy) -> list[Task]:
    return [
        task(f"fixer {each.name or commands.written(each.run)}", each.run, each)
        for each in policy.fixers
    ]


def are_due(terms: Terms, work: ev.Work) -> bool:
    """Whether the fixers have yet to run on this work.

    They run once on each piece of work, so a replay leaves approved work alone. They never run on
    work that is out of bounds, which may have rewritten their scripts.
    """
    if not terms.policy.fixers or work.fixed is not None:
        return False
    return bool(terms.changes(work)) and not terms.violations(work)


def apply(terms: Terms, factory: WorkspaceFactory, work: ev.Work) -> ev.Work:
    """Return the work with the fixers' changes, or as it is if they don't run."""
    if not are_due(terms, work):
        return work
    notes: list[str] = []
    try:
        made = _run(terms, factory, work.tree, "fixing", notes)
        edits = _edits_to_keep(terms, factory, work, made)
    except _Unusable as error:
        edits, notes = {}, [f"The fixers' changes were dropped: {error}."]
    if edits:
        notes.insert(0, f"The policy's fixers changed {listed(sorted(edits))}.")
    return replace(
        work,
        tree=trees.edit(terms.git, work.tree, edits),
        fixed=loggable(sorted(edits)),
        notes=loggable([*work.notes, *notes]),
    )


def _edits_to_keep(terms: Terms, factory: WorkspaceFactory, work: ev.Work, made: Edits) -> Edits:
    with_all = ev.Work(work.start, trees.edit(terms.git, work.tree, made))
    barred = [violation.path for violation in terms.violations(with_all)]
    edits = {}
    for path, entry in made.items():
        if not any(within(path, each) for each in barred):
            edits[path] = entry
    own = trees.changed_paths(terms.git, work.start, work.tree)
    if edits.keys() <= own:
        return edits
    anyway = _run(terms, factory, work.start, "fixing without the work", []).items()
    return {p: new for p, new in edits.items() if p in own or (p, new) not in anyway}


def _run(terms: Terms, factory: WorkspaceFactory, tree: Oid, phase: str, notes: list[str]) -> Edits:
    """Run every fixer on a checkout of the tree, and return what they changed."""
    fixers = tasks(terms.policy)
    secrets = factory.secrets([name for fixer in fixers for name in fixer.pass_env])
    try:
        with sealing.open(terms, factory, tree, phase) as workspace:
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
    return {change.path: change.new for change in trees.changes(terms.git, before, after)}
