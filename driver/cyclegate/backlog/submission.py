"""Accepts the work for a cycle that has no ``[build]``. The checkout is read, never changed."""

import codecs
from collections.abc import Callable
from pathlib import Path

from cyclegate.config import limits
from cyclegate.config.patterns import allows, within
from cyclegate.engine import stacks
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput, Refused
from cyclegate.files import read_bytes
from cyclegate.git import checkout, trees
from cyclegate.git.diffs import EditError, patched
from cyclegate.git.submitted import skipped_line
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import SUBMODULE, Edits, Oid, decode_path
from cyclegate.trust.reasons import Code


def submit(
    project: Project,
    cycle_id: str,
    *,
    only_allowed: bool = False,
    commit: str | None = None,
    patch: Path | None = None,
) -> Status:
    """Snapshot the work and log it, for the next run to check."""
    status = project.log.read()[cycle_id]
    if status.registration.builder != "submit":
        raise WrongState(
            f"{status.id} doesn't take submitted work, because it has a [build]. "
            f"Run `cyclegate run {status.id}`."
        )
    apply(status, ev.Submit(work=ev.Work("", ""), cycle=status.id))  # Raises in the wrong state.
    work = snapshot_work(project, status, only_allowed=only_allowed, commit=commit, patch=patch)
    if work.tree == work.start:
        raise Refused(
            f"There is nothing to submit for {status.id}: no file has changed"
            f"{' in its allowed paths' if only_allowed else ''}, "
            "apart from cycle files and their frozen files.",
            code=Code.NO_CHANGE,
        )
    project.clear_locks()
    event = ev.Submit(work=work, actor=person(project.repo))
    return project.log.append(status.id, event)[status.id]


def submitted_paths(project: Project, status: Status) -> list[str]:
    """Return the paths that `submit` has just taken."""
    work = status.candidates.submitted
    assert work
    return [well_formed(each.path) for each in trees.changes(project.git, work.start, work.tree)]


def snapshot_work(
    project: Project,
    status: Status,
    *,
    only_allowed: bool = False,
    commit: str | None = None,
    patch: Path | None = None,
) -> ev.Work:
    """Snapshot the work from the checkout, a commit or a patch, without logging anything."""
    tip = stacks.footing_of(project, status).commit or project.tip(status.branch)
    is_work = _path_filter(project, status, tip, only_allowed)
    if commit is not None:
        old, edits = _from_commit(project, tip, commit)
    elif patch is not None:
        old, edits = tip, _from_patch(project, tip, patch)
    else:
        old = project.repo.head() or tip
        edits = _from_checkout(project, old, is_work)
    own = {file.path: file.entry for file in status.registration.files}
    frozen = {
        file.path for each in project.log.ledger.unfinished() for file in each.registration.files
    }
    # Frozen files aren't work. But keep an edit to this cycle's own, so that the refusal names it.
    if not only_allowed:
        frozen -= own.keys()
    edits = {path: entry for path, entry in edits.items() if is_work(path) and path not in frozen}
    start = trees.edit(project.git, old, own)
    return ev.Work(start, trees.edit(project.git, start, edits))


def _path_filter(
    project: Project, status: Status, tip: Oid, only_allowed: bool
) -> Callable[[str], bool]:
    """Return a function that says whether a changed path belongs to the work."""
    layout, policy = project.rules(tip)
    cycle = cycle_of(status.definition)
    allow = (*cycle.allow, *cycle.acceptance.written) if only_allowed else ("**",)
    skipped = (layout.cycles, *policy.workspace.share)
    return lambda path: allows(allow, path) and not any(within(path, folder) for folder in skipped)


def _from_checkout(project: Project, head: Oid, is_work: Callable[[str], bool]) -> Edits:
    root, git = project.repo.root, project.git
    paths = [path for path in checkout.differences(git) if is_work(path.rstrip("/"))]
    if nested := [path for path in paths if path.endswith("/")]:
        raise Refused(
            f"{listed(nested)} is a nested git repository, so it can't be submitted. "
            "Remove its .git, or skip it with --only-allowed.",
            code=Code.OUT_OF_BOUNDS,
        )
    sizes = {p: checkout.on_disk(root, p).lstat().st_size for p in paths if checkout.kind(root, p)}
    _require_within_limits(sizes)
    like = trees.entries(git, head, paths)
    found = checkout.file_entries(git, paths, like, store=True)
    if dirty := [p for p, old in like.items() if old.mode == SUBMODULE and found.get(p) == old]:
        raise Refused(
            f"The submodule {listed(dirty)} has uncommitted changes, which can't be submitted. "
            "Commit them there, or skip them with --only-allowed.",
            code=Code.OUT_OF_BOUNDS,
        )
    return {path: found.get(path) for path in paths}


def _require_within_limits(sizes: dict[str, int]) -> None:
    largest = max(sizes, key=sizes.__getitem__, default="")
    if len(sizes) > limits.CHANGE_FILES:
        excess = f"it has more than {limits.CHANGE_FILES:,} files"
    elif sizes.get(largest, 0) > limits.FILE_BYTES:
        excess = f"{largest} is over {limits.FILE_BYTES:,} bytes"
    elif sum(sizes.values()) > limits.CHANGE_BYTES:
        excess = f"it is over {limits.CHANGE_BYTES:,} bytes"
    else:
        return
    message = f"The work is too large: {excess}. Add unrelated files to .gitignore."
    raise Refused(message, code=Code.OUT_OF_BOUNDS)


def _from_commit(project: Project, tip: Oid, revision: str) -> tuple[Oid, Edits]:
    """Return the point where a revision left the target branch, and every change since."""
    commit = project.repo.resolve(f"{revision}^{{commit}}")
    fork = commit and project.git.attempt("merge-base", tip, commit).stdout.decode().strip()
    if not commit or not fork:
        raise BadInput(f"--commit: {revision} isn't a commit related to the target branch.")
    return fork, {change.path: change.new for change in trees.changes(project.git, fork, commit)}


def _from_patch(project: Project, tip: Oid, patch: Path) -> Edits:
    tree = apply_patch(project, tip, patch, "the target branch")
    return {change.path: change.new for change in trees.changes(project.git, tip, tree)}


def apply_patch(project: Project, tree: Oid, patch: Path | bytes, target: str) -> Oid:
    """Apply all of a patch to a tree, which messages call ``target``, or raise BadInput."""
    name = patch if isinstance(patch, Path) else "The patch"
    data = read_bytes(patch, limits.FILE_BYTES) if isinstance(patch, Path) else patch
    data = data.removeprefix(codecs.BOM_UTF8)
    if line := skipped_line(decode_path(data)):
        raise BadInput(
            f"{name} can't be applied whole: git would skip line {line}, which no header or "
            "hunk accounts for. Create it again with `git diff --binary`."
        )
    try:
        return patched(project.git, tree, data)
    except EditError as error:
        raise BadInput(
            f"{name} doesn't apply to {target}: {error.detail.strip()}\n"
            "Create it again with `git diff --binary`."
        ) from None
