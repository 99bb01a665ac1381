"""The package's entry point: opens workspaces as the policy says, and runs commands in them.

A ``WorkspaceFactory`` opens a ``Workspace`` for a tree. That runs a ``Task`` in the sandbox, and
returns a ``Ran``.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from cyclegate.config import commands, limits, policy
from cyclegate.config.commands import Command
from cyclegate.config.durations import spoken
from cyclegate.config.fields import Runs
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.progress import Progress
from cyclegate.sandbox.environment import WITHHELD, is_secret, search_path
from cyclegate.sandbox.job import Job, Outcome, Service, View
from cyclegate.sandbox.level import Sandbox, fail_to_start
from cyclegate.sandbox.process import ServiceFailed
from cyclegate.sandbox.runner import choose
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import REPORT
from cyclegate.trust.reproductions import Selection
from cyclegate.trust.rulings import BENIGN, Ruling
from cyclegate.workspace import changed_paths, credentials, shares
from cyclegate.workspace.environments import Environments
from cyclegate.workspace.gitdirs import History, tags
from cyclegate.workspace.outputs import Outputs, read_reports, scratch_folder, watch_report
from cyclegate.workspace.pool import Kind, open_workspace
from cyclegate.workspace.working_copy import WorkingCopy

_SERVICES_TRIAL = "on the base"


class Task(Struct, frozen=True, kw_only=True):
    """One command, with the settings that the policy or the cycle gives it."""

    name: str
    command: Command
    timeout: float
    network: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    inputs: Mapping[str, bytes] = {}
    """Files to give the command. Each key is the variable that gets a file's path."""
    folders: Mapping[str, str] = {}
    """Folders to give it a read-only copy of. Each key is the variable that gets a copy's path."""
    stdin: bytes | None = None
    keep_stdout: bool = False
    keep_earlier_reports: bool = False
    max_output: int | None = None
    read_only: bool = False
    head: policy.Head | None = None
    """For a check, overrides the policy's ``workspace.head``."""
    is_preparation: bool = False
    """Whether it prepares the workspace. It then runs without services, which may depend on it."""
    gets_changed_paths: bool = True
    """Whether it is given ``$CYCLEGATE_CHANGED``. A preparation never is."""
    selection: Selection | None = None
    """For a report's criterion, the tests that decide its verdict."""
    lists_tests: bool = False
    """Whether its output is read for a list of tests, if it writes no report."""

    def with_rulings(self, rulings: Mapping[str, Ruling]) -> "Task":
        """Pass the command the findings that were ruled benign.

        Otherwise a script that stops at its first finding would never run its later checks.
        """
        keys = [key for key, each in rulings.items() if each.ruling == "benign"]
        return replace(self, inputs={BENIGN: "\n".join(keys).encode()}) if keys else self


def task(name: str, command: Command, runs: Runs) -> Task:
    """Make a task with the timeout, hosts and variables of a table in the policy or the cycle."""
    return Task(
        name=name,
        command=command,
        timeout=runs.timeout,
        network=runs.network,
        pass_env=runs.pass_env,
        head=runs.head if isinstance(runs, policy.Gate) else None,
        is_preparation=isinstance(runs, policy.Preparation),
        lists_tests=runs.junit if isinstance(runs, policy.Gate) else name == commands.CRITERION,
    )


class Ran(Struct, frozen=True):
    """A finished task, with its outcome and output."""

    task: Task
    outcome: Outcome
    output: Path
    stdout: bytes = b""
    reports: tuple[bytes, ...] = ()
    """The file that it left at ``$CYCLEGATE_REPORT``, or the XML files in a folder there."""
    earlier_reports: tuple[bytes, ...] = ()
    """The JSON that this file held while the command ran, if the task asked for it."""
    withheld: tuple[str, ...] = ()
    """The variables that it asked for and didn't get, because they hold a forge's token."""
    is_compile_failure: bool = False
    """Whether this is a failed ``compile``, given as the result of a check that couldn't run."""

    @property
    def report(self) -> bytes:
        return b"".join(self.reports)

    @property
    def failed(self) -> bool:
        return bool(self.outcome.exit) or self.outcome.timed_out

    @property
    def ending(self) -> str:
        """How it ended, as a phrase for a message."""
        if self.outcome.timed_out:
            return f"timed out after {spoken(self.task.timeout)}"
        if self.outcome.excess:
            return f"killed because {self.outcome.excess}"
        return f"exit {self.outcome.exit}"

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.is_compile_failure:
            notes.append("The policy's compile failed, so this didn't run.")
        if hosts := self.outcome.refused_hosts:
            notes.append(f"The sandbox refused connections to {listed(hosts)}.")
        notes += self.outcome.network_notes
        if self.withheld and self.failed:
            notes.append(f"It got no {listed(self.withheld)}: see workspace.allow_tokens.")
        if cut := self.outcome.cut_bytes:
            notes.append(f"{cut:,} bytes were cut from the middle of the output.")
        return tuple(notes)


class PreparationFailed(SetupError):
    """The policy's ``setup``, ``cache`` or ``compile`` failed in a workspace of ``tree``."""

    def __init__(self, ran: Ran, cause: str, tree: Oid, cycle_id: str) -> None:
        sentences = [f"The policy's {ran.task.name} failed ({cause}).", *ran.notes]
        super().__init__(f"{' '.join(sentences)} See `cyclegate logs {cycle_id}`.")
        self.ran, self.cause, self.tree = ran, cause, tree


class WorkspaceFactory(Struct, frozen=True, dict=True):
    """Opens the workspaces of one attempt at a cycle."""

    repo: Repository
    settings: policy.WorkspaceSettings
    cycle_id: str
    base: Oid
    attempt: int
    progress: Progress = field(default_factory=Progress)
    output_name: str | None = None
    """Names the folder of outputs, in place of the cycle's id."""
    branch: str | None = None
    """The branch that the base is on, if it isn't the one that is checked out."""
    changed: frozenset[str] = frozenset()
    """The paths that the work changes. Runs on the base get them too, to select the same tests."""
    candidates: int = 0
    """How many pieces of work the cycle has ever tried, which `check gain` must allow for."""
    round: int = 0
    is_isolated: bool = False
    """Whether the base was made for this attempt alone, and so has no history and no tags."""
    is_on_draft: bool = False
    """Whether the base has work that isn't on the branch. It matters only to ``cache``."""

    @cached_property
    def history(self) -> History:
        """The base, under the branch's names, and the tags in its history."""
        branch = self.branch or self.repo.current_branch()
        names = [f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"] if branch else []
        tagged = {} if self.is_isolated else tags(self.repo.git, self.base)
        return History(self.base, dict.fromkeys(names, self.base) | tagged, self.is_isolated)

    @cached_property
    def base_tree(self) -> Oid:
        return trees.tree_of(self.repo.git, self.base)

    @property
    def sandbox(self) -> Sandbox:
        return choose(self.settings.sandbox, self.repo.state / "sandbox")

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.repo, self.output_name or self.cycle_id)

    @contextmanager
    def open(self, tree: Oid, phase: str) -> Iterator["Workspace"]:
        """A clean checkout of a tree, after the policy's ``setup``, ``cache`` and ``compile``."""
        with ExitStack() as stack:
            environments = self._environments(phase, stack)
            provided = environments.provisions(tree)
            kind: Kind = "overlaid" if self.sandbox.overlays else "reused"
            copy = stack.enter_context(
                open_workspace(self.repo, tree, self.history, provided, kind=kind)
            )
            if (setup := self.settings.setup) and not setup.inputs:
                environments.prepare(copy, tree, "setup", setup)
            yield self._compile(Workspace(self, copy, tree, phase))

    def rerun_setup(self, tree: Oid) -> None:
        """Run ``setup`` for a tree, even if its outputs are stored. Raises if it fails."""
        with ExitStack() as stack:
            self._environments("again", stack).rerun_setup(tree)

    def _environments(self, phase: str, stack: ExitStack) -> Environments:
        def prepare(copy: WorkingCopy, tree: Oid, name: str, table: policy.Preparation) -> None:
            workspace = Workspace(self, copy, tree, phase)
            _require_prepared(workspace, workspace.run(task(name, table.run, table)))

        secrets, passed = self.secrets(), self._passed_to_preparations
        plain = {name: value for name, value in passed.items() if value not in secrets}
        return Environments(
            self.repo,
            self.settings,
            self.sandbox,
            self.history,
            plain,
            prepare,
            stack,
            self.is_on_draft,
        )

    def _compile(self, workspace: "Workspace") -> "Workspace":
        """Run ``compile``. A failure is blamed on the tree only if the base compiles."""
        if not (table := self.settings.compile):
            return workspace
        ran = workspace.run(task("compile", table.run, table))
        if workspace.tree == self.base_tree:
            _require_prepared(workspace, ran)
        elif ran.failed:
            with self.open(self.base_tree, "base"):  # This raises if the base fails too.
                failure = replace(ran, reports=(), is_compile_failure=True)
            return Workspace(self, workspace.working_copy, workspace.tree, workspace.phase, failure)
        return workspace

    def missing_share_advice(self, text: str) -> str:
        """Suggest sharing an ignored path, if the text mentions one."""
        return shares.sharing_hint(self.repo, self.settings, text)

    def passed(self, names: Sequence[str]) -> dict[str, str]:
        """The driver's values of these variables, and of those that every command is given."""
        wanted = [name for name in (*self.settings.pass_env, *names) if name in os.environ]
        withheld = (*WITHHELD, *self.withheld_tokens(names))
        return {name: os.environ[name] for name in wanted if name not in withheld}

    def withheld_tokens(self, names: Sequence[str]) -> tuple[str, ...]:
        """The variables that ``passed`` leaves out because they hold a forge's token."""
        wanted = [name for name in (*self.settings.pass_env, *names) if name in os.environ]
        return tuple(credentials.withheld_variables(self.settings, wanted))

    @property
    def _passed_to_preparations(self) -> dict[str, str]:
        return self.passed([name for each in self.settings.preparations for name in each.pass_env])

    def secrets(self, names: Sequence[str] = ()) -> tuple[str, ...]:
        """The secrets among these variables, and those that every workspace is given."""
        passed = self.passed(names) | self._passed_to_preparations
        return tuple(
            value
            for name, value in passed.items()
            if is_secret(name, value, is_path=value.startswith("/") and os.path.exists(value))
        )


class Workspace(Struct, frozen=True):
    """One workspace, ready for commands."""

    factory: WorkspaceFactory
    working_copy: WorkingCopy
    tree: Oid
    """What was checked out."""
    phase: str
    failed_compile: Ran | None = None

    def check(self, task: Task) -> Ran:
        """Run a criterion or a gate, with the view of git that the policy gives it."""
        if self.failed_compile:
            return self.failed_compile
        settings = self.factory.settings
        # A setup may have changed this .git, for example by adding a tag, and that must be kept.
        reset = not shares.installs_in_place(settings)
        self.working_copy.set_git_view(task.head or settings.head, reset=reset)
        return self.run(task)

    def require_program(self, task: Task) -> None:
        """Raise ``SetupError`` if the sandbox wouldn't find the task's program."""
        program = commands.program(task.command)
        view, env = self.working_copy.view, self._env(task)
        if program and not self.factory.sandbox.finds(program, view, env, self._readable_paths):
            if os.path.isabs(program) and os.path.isfile(program) and os.access(program, os.X_OK):
                raise SetupError(
                    f"The sandbox can't see {program}, and {task.name} can't run without it. "
                    "Add it, or its folder, to `read` under [workspace] in the policy."
                )
            hint = (
                self.factory.missing_share_advice(program)
                or " Install it, or put its folder on PATH."
            )
            raise SetupError(f"{program} is missing, and {task.name} can't run without it.{hint}")

    def run(self, task: Task, *, home: Path | None = None, secrets: Sequence[str] = ()) -> Ran:
        """Run a task in the sandbox. ``secrets`` are extra values to mask in its output."""
        factory = self.factory
        build = f"round {factory.round}" if factory.round else f"attempt {factory.attempt}"
        label = f"{build}, " if factory.attempt else ""
        label += f"{self.phase}, {task.name}"
        output = factory.outputs.new(label)
        factory.progress.running(factory.cycle_id, label, output)
        masked = (*secrets, *factory.secrets(task.pass_env))
        with scratch_folder(factory.repo) as scratch:
            exchange = scratch / "exchange"
            exchange.mkdir()
            for name, data in task.inputs.items():
                (exchange / name).write_bytes(data)
            if task.stdin is not None:
                (scratch / "stdin").write_bytes(task.stdin)
            files = {name: str(exchange / name) for name in (*task.inputs, REPORT)}
            copies = [shutil.copytree(path, scratch / name) for name, path in task.folders.items()]
            files |= {copy.name: str(copy) for copy in copies}
            if not task.is_preparation:  # Its outputs may be reused for other changes.
                files[changed_paths.BASE] = factory.base
                if task.gets_changed_paths:
                    changed_paths.write(exchange / changed_paths.CHANGED, self._changed_paths())
                    files[changed_paths.CHANGED] = str(exchange / changed_paths.CHANGED)
            job = Job(
                argv=commands.argv(task.command),
                view=self._view,
                timeout=task.timeout,
                output=output,
                exchange=exchange,
                env=self._env(task) | files,
                secrets=masked,
                stdin=None if task.stdin is None else scratch / "stdin",
                stdout=scratch / "stdout" if task.keep_stdout else None,
                max_output=task.max_output,
                output_head=limits.REPORT_BYTES if task.lists_tests else limits.OUTPUT_HEAD_BYTES,
                network=task.network,
                read=(*self._readable_paths, *copies),
                home=home,
                read_only=task.read_only,
                services=tuple(map(_as_service, self._services(task))),
                max_memory=factory.settings.max_memory,
                max_processes=factory.settings.max_processes,
            )
            earlier: list[bytes] = []
            with ExitStack() as stack:
                if task.keep_earlier_reports:
                    earlier = stack.enter_context(watch_report(exchange / REPORT, masked))
                outcome = self._run_job(task, job)
            stdout = job.stdout.read_bytes() if job.stdout else b""
            reports = read_reports(exchange / REPORT, masked)
            withheld = factory.withheld_tokens(task.pass_env)
            ran = Ran(task, outcome, output, stdout, reports, tuple(earlier), withheld)
            if ran.failed and shutil.disk_usage(scratch).free < limits.LOW_DISK_BYTES:
                raise SetupError(
                    f"The disk of {factory.repo.state} is full. Free some space there."
                )
            return ran

    def _changed_paths(self) -> set[str]:
        """The work's paths, and any others that differ from the base here, as a control's do."""
        factory = self.factory
        changes = trees.changes(factory.repo.git, factory.base_tree, self.working_copy.work)
        return changed_paths.of(changes, factory.cycle_id) | factory.changed

    def _services(self, task: Task) -> Sequence[policy.Service]:
        return () if task.is_preparation or task.read_only else self.factory.settings.services

    def _run_job(self, task: Task, job: Job) -> Outcome:
        """Run a task's job, and decide who is at fault if a service doesn't start.

        A service may run the project's own code, so the work can break it. The work is blamed only
        if the service fails with it, starts without it, and then fails with it again.
        """
        factory = self.factory
        try:
            return factory.sandbox.run(job)
        except ServiceFailed:
            if self.phase == _SERVICES_TRIAL:
                raise
        with factory.open(factory.base_tree, _SERVICES_TRIAL) as workspace:
            workspace.run(replace(task, name="services", command=":"))
        try:
            return factory.sandbox.run(job)
        except ServiceFailed as error:
            return fail_to_start(job, f"{error.message} It starts without the work.")

    def _env(self, task: Task) -> dict[str, str]:
        factory = self.factory
        own = {
            "CYCLEGATE_CYCLE": factory.cycle_id,
            "CYCLEGATE_ATTEMPT": str(factory.attempt),
            "CYCLEGATE_CANDIDATES": str(factory.candidates),
        }
        if factory.round:
            own["CYCLEGATE_ROUND"] = str(factory.round)
        given = dict(factory.settings.env)
        for service in self._services(task):
            given |= service.env
        env = {**given, **task.env, **factory.passed(task.pass_env), **own}
        if path := given.get("PATH"):
            # `$PATH` is the driver's, and a relative folder still counts after a `cd`.
            driver_path = ":".join(search_path({}))
            root = factory.repo.root
            folders = (driver_path if x == "$PATH" else str(root / x) for x in path.split(":"))
            env["PATH"] = ":".join(folders)
        return env

    @property
    def _view(self) -> View:
        view, logins = self.working_copy.view, credentials.withheld_files(self.factory.settings)
        return replace(view, hidden=(*view.hidden, *filter(os.path.exists, logins)))

    @property
    def _readable_paths(self) -> tuple[Path, ...]:
        root, settings = self.factory.repo.root, self.factory.settings
        paths = [os.path.normpath(root / os.path.expanduser(path)) for path in settings.read]
        return tuple(map(Path, credentials.permitted_paths(settings, paths)))


def _as_service(table: policy.Service) -> Service:
    run, ready = commands.argv(table.run), commands.argv(table.ready or ())
    return Service(table.name, run, ready, table.timeout)


def _require_prepared(workspace: Workspace, ran: Ran) -> None:
    changed = [] if ran.failed else workspace.working_copy.modified()
    if ran.failed or changed:
        cause = ran.ending if ran.failed else f"it changed the tracked {listed(changed)}"
        raise PreparationFailed(ran, cause, workspace.tree, workspace.factory.cycle_id)
