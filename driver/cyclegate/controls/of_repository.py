"""Implements `check controls`: runs the expectations in checks/ on copies of the checkout."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from cyclegate.config import commands, limits
from cyclegate.config.expectations import Expectation, Expectations
from cyclegate.config.formats import FORMAT
from cyclegate.config.layout import LAYOUTS
from cyclegate.config.parsing import parse, text_of
from cyclegate.config.patterns import fits
from cyclegate.config.policy import Policy, WorkspaceSettings
from cyclegate.controls.runner import Runner, check_of, prepare
from cyclegate.engine.checking import Check, gates_of
from cyclegate.engine.context import Plugins
from cyclegate.engine.evaluation import Base
from cyclegate.engine.project import parse_policy
from cyclegate.engine.runs import Runs
from cyclegate.errors import BadInput, SetupError
from cyclegate.files import read_bytes
from cyclegate.git import checkout, trees
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.progress import Progress
from cyclegate.sandbox.runner import why_none_works
from cyclegate.text import listed, well_formed
from cyclegate.trust.control_results import ControlResult, Count, count
from cyclegate.trust.rulings import parse_rulings
from cyclegate.trust.verdicts import Finding, Verdict, worst
from cyclegate.workspace.shares import is_environment
from cyclegate.workspace.workspace import WorkspaceFactory

_OUTPUTS = "_controls"
"""Used in place of a cycle's id for storing outputs. It isn't a valid id, so it can't clash."""
_NESTED_VARIABLE = "CYCLEGATE_CONTROL"
"""Set for commands that run on the copies, to stop recursion if one runs this check itself."""


class Result(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    reason: str | None = None
    counts: tuple[Count, ...] = ()
    outcomes: tuple[ControlResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    """One for each unmet expectation, with the end of its output as the sentence."""


class Declared(NamedTuple):
    file: str
    expectation: Expectation


def check_controls(names: Sequence[str], jobs: int, plugins: Plugins, progress: Progress) -> Result:
    """Run the expectations that match ``names``, or all of them if no name is given."""
    if os.environ.get(_NESTED_VARIABLE):
        return Result(verdict=Verdict.NOT_APPLICABLE, reason="within-a-control")
    with _open_repository(Path.cwd()) as repo:
        if not (declared := _select(_read_expectations(repo.root), names)):
            return Result(verdict=Verdict.UNSCORABLE, reason="no-expectations")
        policy = _read_policy(repo.root)
        checks = _resolve_checks(declared, policy)
        runner = _make_runner(repo, policy, jobs, plugins, progress)
        cases = [
            prepare(repo.git, each, check, runner.tree, patches=runner.tree)
            for (_, each), check in zip(declared, checks, strict=True)
        ]
        results = runner.run(cases)
    outcomes = [outcome for outcome, _ in results]
    findings = [
        Finding(text=f"{each.name}: {each.cause}", sentence=output, basis=each.kind, item=file)
        for (file, _), (each, output) in zip(declared, results, strict=True)
        if not each.met
    ]
    return Result(
        verdict=worst(*map(_verdict, outcomes)),
        counts=count(outcomes),
        outcomes=tuple(outcomes),
        findings=tuple(findings),
    )


def _verdict(outcome: ControlResult) -> Verdict:
    if outcome.met:
        return Verdict.PASS
    return Verdict.ERROR if outcome.verdict is Verdict.ERROR else Verdict.FAIL


@contextmanager
def _open_repository(folder: Path) -> Iterator[Repository]:
    """Open the repository around a folder. A subfolder with its own checks/ gets a new one."""
    try:
        repo = Repository.find(folder)
    except BadInput:
        repo = None
    has_own_checks = bool(_expectation_files(folder))
    if repo and (not has_own_checks or folder in [repo.root / each.root for each in LAYOUTS]):
        yield repo
    else:
        with checkout.as_repository(folder) as temporary:
            yield temporary


def _expectation_files(root: Path) -> list[Path]:
    found = (sorted((root / layout.root / "checks").glob("*.toml")) for layout in LAYOUTS)
    return [path for paths in found for path in paths if not path.name.startswith(".")]


def _read_expectations(root: Path) -> list[Declared]:
    declared = []
    for path in _expectation_files(root):
        name = well_formed(str(path.relative_to(root)))
        text = text_of(read_bytes(path, limits.CONFIG_BYTES), name)
        declared += [Declared(name, each) for each in parse(Expectations, text, name).each()]
    uses = Counter((file, each.name) for file, each in declared)
    for (file, name), times in uses.items():
        if times > 1:
            raise BadInput(f"{file}: the name {name!r} is used twice. Rename one of them.")
    return declared


def _select(declared: list[Declared], names: Sequence[str]) -> list[Declared]:
    def is_named(each: Declared, name: str) -> bool:
        return fits(name, each.expectation.name) or os.path.normpath(name) == each.file

    for name in names:
        if not any(is_named(each, name) for each in declared):
            known = listed([each.expectation.name for each in declared]) or "none"
            raise BadInput(f"No expectation is called {name!r}. Those in checks/ are: {known}.")
    if not names:
        return declared
    return [each for each in declared if any(is_named(each, name) for name in names)]


def _read_policy(root: Path) -> Policy | None:
    for layout in LAYOUTS:
        if (path := root / layout.policy).exists():
            return parse_policy(read_bytes(path, limits.CONFIG_BYTES), layout.policy)
    return None


def _resolve_checks(declared: list[Declared], policy: Policy | None) -> list[Check]:
    """Return each expectation's check. The default is the only gate that isn't this command."""
    gates = {gate.task.name: gate for gate in gates_of(policy)} if policy else {}
    others = []
    for name, gate in gates.items():
        if "check controls" not in commands.written(gate.task.command):
            others.append(name)
    default = others[0] if len(others) == 1 else None
    checks = []
    for file, each in declared:
        try:
            checks.append(check_of(each, gates, default))
        except LookupError as error:
            raise BadInput(f"{file}: {error}") from None
    return checks


def _make_runner(
    repo: Repository, policy: Policy | None, jobs: int, plugins: Plugins, progress: Progress
) -> Runner:
    settings = _workspace_settings(repo, policy)
    settings = settings.model_copy(update={"env": {**settings.env, _NESTED_VARIABLE: "1"}})
    commit = checkout.commit_checkout(repo, leave_out=settings.share)
    tree = trees.tree_of(repo.git, commit)
    rulings = {}
    for layout in LAYOUTS:
        data = trees.read(repo.git, tree, layout.adjudications)
        for ruling in parse_rulings(data, layout.adjudications):
            rulings[ruling.key] = ruling
    factory = WorkspaceFactory(repo, settings, _OUTPUTS, commit, 0, progress)
    # When running as a gate, we have neither the broker's address nor the workers' key.
    workers = policy.workers if policy and "CYCLEGATE_CYCLE" not in os.environ else None
    base = Base(factory, Runs(repo), plugins.remote_runner(workers), jobs)
    runner = Runner(base, tree, parallel=True, rulings=rulings)
    if settings.preparations:
        _try_setup(runner)
    return runner


def _try_setup(runner: Runner) -> None:
    """Run the setup once, so its error can name the output file: there is no cycle to refer to."""
    try:
        with runner.base.factory.open(runner.tree, "unchanged"):
            pass
    except SetupError as error:
        outputs = runner.base.factory.outputs.files()
        place = str(outputs[-1]) if outputs else ""
        raise SetupError(error.message.replace(f"`cyclegate logs {_OUTPUTS}`", place)) from None


def _workspace_settings(repo: Repository, policy: Policy | None) -> WorkspaceSettings:
    """Return the workspace settings. With no policy, or as a gate, share installed packages."""
    settings = policy.workspace if policy else WorkspaceSettings()
    is_gate = "CYCLEGATE_CYCLE" in os.environ
    if policy and not is_gate:
        return settings
    untracked = repo.git.fields("ls-files", "-z", "--others", "--directory")
    candidates = [path.rstrip("/") for path in (*untracked, *checkout.ignored(repo.git))]
    installed = [path for path in candidates if is_environment(repo.root / path)]
    share = tuple(dict.fromkeys([*settings.share, *installed]))
    # A gate already runs in the policy's sandbox, where a setup command would have no network.
    # If that sandbox has no mounts, its shares are symlinks whose targets a nested one would hide.
    sandbox = "auto"
    if is_gate and (not repo.root.is_mount() or why_none_works(repo.state / "sandbox")):
        sandbox = "none"
    update = {"sandbox": sandbox, "share": share, "setup": None, "cache": None}
    return settings.model_copy(update=update)
