"""The demo: creates a small repository, and runs a few cycles in it with the real driver."""

import shlex
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec
from msgspec import Struct

from cyclegate.backlog import registration, reports
from cyclegate.backlog.reading.items import Report
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.files import write_atomically
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review.revising import revise
from cyclegate.sandbox.environment import interpreter, own_command
from cyclegate.sandbox.runner import why_none_works
from cyclegate.schedule import loop
from cyclegate.trust.reasons import Code

# These override the user's git settings, which could stop the demo or the approval of its draft.
_SETTINGS = {
    "user.name": "Demo owner",
    "user.email": "owner@example.com",
    "commit.gpgsign": "false",
    "core.autocrlf": "false",
    "core.excludesFile": "/dev/null",
    "core.attributesFile": "/dev/null",
}


class Scene(Struct, frozen=True, forbid_unknown_fields=True):
    """One cycle of the demo, and how it is expected to end."""

    id: str
    story: str
    refusal: Code | None = None
    """None for a cycle that should reach its draft."""
    path: str = ""
    """What the refusal should name."""
    note: str = ""
    """The note with which the owner revises the draft."""


class Script(Struct, frozen=True):
    """The content of demo.toml."""

    opening: str
    scenes: tuple[Scene, ...]
    committed: dict[str, str]
    uncommitted: dict[str, str]


class Demo:
    def __init__(self, folder: Path | None) -> None:
        text = files(__package__).joinpath("demo.toml").read_text("utf-8")
        self.script = msgspec.toml.decode(text, type=Script)
        self.root = _empty_folder(folder)
        git = Git(self.root)
        git.run("init", "--quiet", "--template=", "--initial-branch=main")
        for key, value in _SETTINGS.items():
            git.run("config", key, value)
        self.missing_sandbox = why_none_works(Repository.find(self.root).state / "sandbox")
        """Why the demo's own scripts run unconfined, if they do."""
        self._write(self.script.committed)
        git.run("add", "--all")
        git.run("commit", "--quiet", "--message", "Open the shop")
        self._write(self.script.uncommitted)
        self._project = Project.find(self.root)

    def _write(self, contents: dict[str, str]) -> None:
        # This interpreter is the only Python that is certain to exist, and to work in the sandbox.
        python = msgspec.json.encode(interpreter()).decode()
        workspace = '\n[workspace]\nsandbox = "none"\n' if self.missing_sandbox else ""
        for path, text in contents.items():
            filled = Template(text).substitute(python=python, workspace=workspace)
            write_atomically(self.root / path, filled.encode())

    def play(self) -> Iterator[tuple[Scene, Status]]:
        """Run each scene. Raises if a cycle ends unexpectedly, or if the branch has moved."""
        project, tip = self._project, self._project.tip("main")
        for scene in self.script.scenes:
            if (report := self.root / f"reports/{scene.id}.md").exists():
                reports.add(project, [Report(scene.id, report.read_text("utf-8"))])
            else:
                file = self.root / f"cycles/{scene.id}.toml"
                registration.register(project, registration.from_file(file))
            status = self._run(scene)
            if scene.note:
                revise(project, scene.id, note=scene.note)
                status = self._run(scene)
            yield scene, status
        if project.tip("main") != tip:
            raise Refused(f"The demo went wrong: main moved without approval in {self.root}.")

    def _run(self, scene: Scene) -> Status:
        [driven] = loop.run(self._project, [scene.id])
        if driven.fault:
            raise driven.fault
        self._require_expected_outcome(scene, driven.status)
        return driven.status

    def _require_expected_outcome(self, scene: Scene, status: Status) -> None:
        reason = status.reason
        outcome = status.state, reason and reason.code
        expected = State.FAILED if scene.refusal else State.DRAFTED, scene.refusal
        if outcome == expected and (not (reason and scene.path) or scene.path in reason.paths):
            return
        error = SetupError if reason and reason.code is Code.SETUP_ERROR else Refused
        cause = f" {reason.message}" if reason else ""
        raise error(
            f"The demo went wrong: {scene.id} should be {scene.refusal or 'drafted'}, "
            f"but is {status.state}.{cause} See `{self.command('logs', scene.id)}`."
        )

    def command(self, *words: str) -> str:
        return shlex.join([*own_command(), "-C", str(self.root), *words])


def _empty_folder(folder: Path | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="cyclegate-demo-")).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        problem = "it isn't empty" if any(folder.iterdir()) else None
    except OSError as error:
        problem = "it isn't a folder" if folder.exists() else error.strerror
    if problem:
        raise BadInput(f"Can't create the demo in {folder}: {problem}. Name a new folder.")
    return folder.resolve()
