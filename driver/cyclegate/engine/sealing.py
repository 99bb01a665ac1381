"""Keeps a cycle's sealed files from its builder, its fixers and its reviewers.

They get a workspace of the tree without those files. Its git has one commit, which also lacks them,
and no link to the owner's objects. What they change there is then applied to the whole tree, which
only the checks see. ``feedback`` withholds what the checks say.
"""

import os
from contextlib import AbstractContextManager

from cyclegate.config.patterns import matches_any, within
from cyclegate.engine.terms import Terms
from cyclegate.errors import SetupError
from cyclegate.git import trees, worktrees
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory


def open(
    terms: Terms, factory: WorkspaceFactory, tree: Oid, phase: str
) -> AbstractContextManager[Workspace]:
    """Open a workspace in which no sealed file can be read. Raises SetupError if it can't."""
    sealed = terms.cycle.acceptance.sealed
    if not sealed:
        return factory.open(tree, phase)
    require_sealable(terms)
    factory = replace(
        factory,
        base=trees.commit(terms.git, visible(terms, factory.base), [], "The base\n"),
        is_isolated=True,
        changed=frozenset(path for path in factory.changed if not matches_any(sealed, path)),
        # A build cache is made from the whole base, so it may have the files in compiled form.
        settings=factory.settings.model_copy(update={"cache": None}),
    )
    return factory.open(visible(terms, tree), phase)


def visible(terms: Terms, tree: Oid) -> Oid:
    """Return a tree without the sealed files."""
    if not (sealed := terms.cycle.acceptance.sealed):
        return tree
    hidden = (path for path in trees.all_paths(terms.git, tree) if matches_any(sealed, path))
    return trees.edit(terms.git, tree, dict.fromkeys(hidden))


def work_in(workspace: Workspace, tree: Oid) -> Oid:
    """Return the whole tree that a workspace was opened for, with the work that was done there."""
    work = workspace.working_copy.work
    if workspace.tree == tree:
        return work
    git = workspace.factory.repo.git
    edits = {change.path: change.new for change in trees.changes(git, workspace.tree, work)}
    return trees.edit(git, tree, edits)


def require_sealable(terms: Terms) -> None:
    """Raise SetupError if a builder could read the sealed files from outside its workspace."""
    if not (sealed := terms.cycle.acceptance.sealed):
        return
    sandbox, root = terms.workspaces().sandbox, terms.project.repo.root
    if not sandbox.isolates:
        raise SetupError(
            f"Nothing is built, because the sandbox `{sandbox.level}` can't keep the sealed files "
            "from the builder. Use bubblewrap; `cyclegate doctor` says what it needs."
        )
    paths = [path for path in terms.definition.frozen_paths if matches_any(sealed, path)]
    checkouts = {root, *worktrees.folders(terms.project.repo)}
    settings = terms.policy.workspace
    # The workspace covers the owner's own checkout, except where that is shared.
    exposed = {"share": (settings.share, checkouts), "read": (settings.read, checkouts - {root})}
    for key, (names, folders) in exposed.items():
        copies = [os.path.realpath(folder / path) for folder in folders for path in paths]
        for name in names:
            place = os.path.realpath(root / os.path.expanduser(name))
            if matches_any(sealed, name) or any(within(copy, place) for copy in copies):
                raise SetupError(
                    f"Nothing is built, because the builder could read sealed files in {name}. "
                    f"Move them, or take it out of `{key}` in the policy."
                )
