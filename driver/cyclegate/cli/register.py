from pathlib import Path
from typing import Annotated, Any

import typer

from cyclegate.backlog import proposals, registration
from cyclegate.backlog.proposals import commands_of
from cyclegate.backlog.registration import cautions, uncommitted_files
from cyclegate.cli.arguments import Branch, show_status
from cyclegate.cli.output import Json, tell
from cyclegate.config.commands import written
from cyclegate.config.patterns import clean_pattern, composed, matches_any
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from cyclegate.lifecycle.status import Status
from cyclegate.text import listed, one_line


def _key(metavar: str, meaning: str) -> Any:
    panel = "A cycle in one line"
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel=panel, show_default=False)


def command(
    name: Annotated[
        str,
        typer.Argument(
            metavar="FILE|ID",
            help="A cycle file, a proposal's id, or a new id with the flags below.",
            show_default=False,
        ),
    ],
    title: Annotated[str | None, _key("TEXT", "The commit's subject.")] = None,
    goal: Annotated[str | None, _key("TEXT", "The commit's body, and an agent's task.")] = None,
    allow: Annotated[list[str] | None, _key("PATTERN", "What the work may touch.")] = None,
    accept: Annotated[str | None, _key("COMMAND", "The criterion.")] = None,
    freeze: Annotated[list[str] | None, _key("PATH", "A file of the criterion.")] = None,
    before: Annotated[str | None, _key("fail|pass", "The criterion before the work.")] = None,
    build: Annotated[str | None, _key("COMMAND", "What does the work.")] = None,
    agent: Annotated[str | None, _key("NAME", "Or: the policy's agent that does it.")] = None,
    after: Annotated[list[str] | None, _key("ID", "A cycle that must land first.")] = None,
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Validate a cycle, and freeze it with its criterion's files."""
    project = Project.find()
    if any((title, goal, allow, accept, freeze, before, build, agent, after)):
        if name.endswith(".toml"):
            raise BadInput(f"{name} is a file, and the flags describe a cycle too. Give one.")
        if not (title and allow and accept):
            given = {"--title": title, "--allow": allow, "--accept": accept}
            missing = [flag for flag, value in given.items() if not value]
            raise BadInput(f"A cycle in one line also needs {listed(missing)}.", code="usage")
        freeze = freeze or _criterion_files(project, accept, allow)
        tables: dict[str, registration.Keys] = {
            "": {"title": title, "goal": goal, "allow": allow, "after": after},
            "acceptance": {"run": accept, "files": freeze, "before": before},
            "build": {"run": build, "agent": agent},
        }
        status = registration.register(project, registration.from_keys(name, tables), branch)
    elif _is_id(project, name):
        status = _accept(project, name, branch)
    else:
        status = registration.register(project, registration.from_file(Path(name)), branch)
    show_frozen(project, status, as_json)


def show_frozen(project: Project, status: Status, as_json: bool) -> None:
    if frozen := [file.path for file in status.registration.files]:
        tell(f"Frozen: {listed(frozen)}.")
    for warning in cautions(project, status):
        tell(warning)
    show_status(status, as_json)


def _is_id(project: Project, name: str) -> bool:
    """The log comes before the checkout, where a proposer could put a file of the same name."""
    looks_like_a_file = name.endswith(".toml") or "/" in name or Path(name).is_file()
    return composed(name) in project.log.read().open or not looks_like_a_file


def _accept(project: Project, name: str, branch: str | None) -> Status:
    proposal = project.log.ledger[name]
    if branch not in (None, proposal.branch):
        raise BadInput(f"--branch: {name} was proposed for {proposal.branch}. Leave the flag out.")
    status = proposals.accept(project, name)
    cycle = cycle_of(status)
    for key, run in commands_of(cycle).items():
        tell(f"It will run {key}: {one_line(written(run))}")
    return status


def _criterion_files(project: Project, accept: str, allow: list[str]) -> list[str]:
    """An uncommitted file that the criterion names, and the work can't supply, must be its test."""
    try:
        patterns = [clean_pattern(pattern) for pattern in allow]
    except ValueError as error:
        raise BadInput(f"--allow: {error}.") from None
    named = uncommitted_files(project, accept)
    return [path for path in named if not matches_any(patterns, path)]
