"""Keeps passing runs from one tick to the next, to save runs of the owner's test suite.

Each entry is a file in the state folder, which no sandbox can reach. Its name is a digest of
everything that its content depends on, so it is never updated, and deleting it only costs a run.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from cyclegate import __version__
from cyclegate.config import commands, limits
from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.context import CycleContext
from cyclegate.engine.protection import follow
from cyclegate.git import trees
from cyclegate.sandbox.environment import scrubbed, search_path
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import REPORT, Report
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace import changed_paths, shares


class _Pass(StateFile, frozen=True):
    result: Result | None = None
    report: Report | None = None


def recall_pass(context: CycleContext, check: Check, tree: Oid) -> Checked | None:
    """Return a gate's earlier pass on a tree without the work, if one was kept.

    The machine may have changed since, so a failure is never blamed on the work on this evidence.
    """
    if check.task.name == CRITERION:
        return None
    found = read_state(_path_of_run(context, check, tree), _Pass)
    return Checked(found.result, Path(os.devnull), found.report) if found.result else None


def remember_run(context: CycleContext, check: Check, tree: Oid, checked: Checked) -> None:
    """Keep a gate's run if it is a complete pass that holds for any change. Else drop it."""
    if check.task.name == CRITERION:
        return
    path = _path_of_run(context, check, tree)
    # If a gate might have written a report, it is also worth knowing that it wrote none.
    is_silent = not (check.junit or checked.report) and mentions(context, check, REPORT)
    is_complete = is_silent or not checked.incomplete
    is_pass = checked.result.verdict is Verdict.PASS and not checked.result.known_failures
    if is_pass and is_complete and not _depends_on_the_change(context, check, tree, checked):
        store(path, _Pass(checked.result, checked.report))
    else:
        with suppress(OSError):
            path.unlink()


def _depends_on_the_change(
    context: CycleContext, check: Check, tree: Oid, checked: Checked
) -> bool:
    if checked.read_changes or mentions(context, check, changed_paths.BASE):
        return True
    if checked.read_changes is None:  # The disk keeps no access times, so look for the name.
        search = ("grep", "--quiet", "--fixed-strings", changed_paths.CHANGED, tree, "--")
        return context.git.attempt(*search).status != 1
    return False


def mentions(context: CycleContext, check: Check, variable: str) -> bool:
    """Whether a check's command, its scripts or the policy's variables name this variable."""
    command = check.task.command
    texts = [commands.written(command), *context.policy.workspace.env.values()]
    paths = follow(context.git, context.start, context.policy, command).scripts
    scripts = (trees.read(context.git, context.start, path) for path in paths)
    return any(variable in text for text in texts) or any(
        script and variable.encode() in script for script in scripts
    )


def _path_of_run(context: CycleContext, check: Check, tree: Oid) -> Path:
    """Name a run by its tree, its command, its environment and its set-up."""
    factory, task = context.factory(), check.task
    settings = factory.settings
    names = [*task.pass_env, *(name for each in settings.preparations for name in each.pass_env)]
    variables = scrubbed(factory.passed(names), home="", tmp="", own="")
    search = os.pathsep.join(search_path({}))
    programs = (shutil.which(words[0], path=search) for words in commands.calls(task.command))
    outside = [*settings.share, *settings.read, *(p for p in programs if p and os.path.isabs(p))]
    return path_of(
        context,
        trees.tree_of(context.git, tree),
        task,
        settings,
        sorted(variables.items()),
        [shares.changed_at(factory.repo.root / os.path.expanduser(path)) for path in outside],
        factory.sandbox.level,
        check.parallel and context.policy.workers,
    )


def path_of(context: CycleContext, *facts: object) -> Path:
    """Return the path of the entry that depends on exactly these facts."""
    key = hashlib.sha256(ascii((__version__, facts)).encode()).hexdigest()
    return context.project.repo.state / "runs" / key


def store(path: Path, entry: StateFile) -> None:
    """Write an entry if the disk allows, and delete the oldest ones beyond the limits."""
    with suppress(OSError):
        write_state(path, entry)
        files = {file: file.stat() for file in path.parent.iterdir()}
        total = 0
        for number, file in enumerate(sorted(files, key=lambda each: -files[each].st_mtime)):
            total += files[file].st_size
            if number >= limits.RUNS_KEPT or total > limits.RUNS_KEPT_BYTES:
                file.unlink()
