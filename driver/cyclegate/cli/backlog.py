"""Commands that bring in cycles and their work: add, register, propose, submit and mcp."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from cyclegate.backlog import failing as failing_tests
from cyclegate.backlog import proposals, registration, reports
from cyclegate.backlog.cautions import cautions
from cyclegate.backlog.reading.items import LeftOut, Report, left_out_lines
from cyclegate.backlog.submission import submit, submitted_paths
from cyclegate.cli.arguments import (
    Branch,
    CycleId,
    Json,
    importing_extra,
    parsing,
    require_at_most_one,
)
from cyclegate.cli.output import aligned, show, tell
from cyclegate.cli.reporting import show_status
from cyclegate.config import commands
from cyclegate.config.formats import FORMAT
from cyclegate.config.patterns import allows, clean_pattern, composed, matches_any
from cyclegate.engine import attachments
from cyclegate.engine.building import uncommitted_files
from cyclegate.engine.observer import Observer
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from cyclegate.lifecycle.status import Status
from cyclegate.review.documents import describe, document
from cyclegate.text import counted, listed, one_line

_PATHS_NAMED = 20


def add_command(
    given: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH|SENTENCE",
            help="Reports, checklists, exports or emails, folders of them, or a quoted sentence.",
        ),
    ] = None,
    issue: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, help="Add this issue from the forge.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add the open issues with this label.")
    ] = None,
    failing: Annotated[
        bool, typer.Option("--failing", help="Add each test that fails on the branch.")
    ] = False,
    no_test: Annotated[
        bool, typer.Option("--no-test", help="For a chore: draft it without a test of its own.")
    ] = False,
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Turn bug reports into cycles. An agent writes a failing test for each, and then a fix."""
    if not (given or issue or label or failing):
        message = "Give a report: a file, a sentence, --issue, --label or --failing."
        raise BadInput(message, code="usage")
    if failing and no_test:
        raise BadInput("--failing has its tests, so it can't go with --no-test.", code="usage")
    from cyclegate.backlog.reading import paths  # Its parsers would slow down every `register`.

    project, items = Project.find(), paths.read(given or ())
    found = [item for item in items if isinstance(item, Report)]
    left_out = [item for item in items if isinstance(item, LeftOut)]
    added = []
    if issue or label:
        from cyclegate.forge import adding  # It would slow down every `register`.

        added += adding.add(project, branch, issue or (), label or (), no_test=no_test)
    is_from_a_list = any(map(os.path.isdir, given or ()))
    is_one_report = len(found) == 1 and not is_from_a_list and not found[0].is_listed
    added += reports.add(project, found, branch, no_test=no_test, is_deliberate=is_one_report)
    if failing:
        from_tests = failing_tests.add(project, branch)
        if not from_tests:
            tell("No test fails on the branch.")
        added += from_tests
    new = [each.status for each in added if each.is_new]
    for warning in cautions(project, new[0]) if new else ():
        tell(warning)
    attached = {status.id: attachments.names(project, status.id) for status, _ in added}
    cycles = [
        document(status) | {"added": is_new, "attachments": attached[status.id]}
        for status, is_new in added
    ]
    rows = [(status.id, one_line(status.registration.title)) for status in new]
    lines = [*(aligned(rows) if rows else []), f"Added {counted(len(new), 'report')}."]
    for status in new:
        if names := attached[status.id]:
            lines.append(f"The agent of {status.id} also gets {listed(names, len(names))}.")
    lines += left_out_lines(left_out)
    if known := [each.status.id for each in added if not each.is_new]:
        lines.append(f"Already added: {listed(known)}.")
    lines += ["Next: cyclegate run"] if new else []
    omissions = [each._asdict() for each in left_out]
    show(as_json, {"format": FORMAT, "cycles": cycles, "left_out": omissions}, "\n".join(lines))


def _cycle_option(metavar: str, meaning: str) -> Any:
    panel = "Defining a cycle without a file"
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel=panel)


def register_command(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE|ID",
            help="Cycle files, a proposal's id, or a new id with the flags below.",
        ),
    ],
    title: Annotated[str | None, _cycle_option("TEXT", "The commit's subject.")] = None,
    goal: Annotated[
        str | None, _cycle_option("TEXT", "The commit's body, and an agent's task.")
    ] = None,
    allow: Annotated[
        list[str] | None, _cycle_option("PATTERN", "Paths that the work may change. Repeatable.")
    ] = None,
    accept: Annotated[
        str | None, _cycle_option("COMMAND", "The criterion: it must pass for the work to count.")
    ] = None,
    freeze: Annotated[
        list[str] | None,
        _cycle_option("PATH", "A file of the criterion to freeze now. Repeatable."),
    ] = None,
    written: Annotated[
        list[str] | None,
        _cycle_option("PATH", "A file of the criterion that the work writes. Repeatable."),
    ] = None,
    before: Annotated[
        str | None,
        _cycle_option("fail|pass", "The criterion's result without the work. Default: fail."),
    ] = None,
    build: Annotated[
        str | None, _cycle_option("COMMAND", "The command that does the work.")
    ] = None,
    agent: Annotated[
        str | None, _cycle_option("NAME", "The policy's agent that does the work.")
    ] = None,
    after: Annotated[
        list[str] | None, _cycle_option("ID", "A cycle that must land first. Repeatable.")
    ] = None,
    on: Annotated[
        str | None, _cycle_option("ID", "Build it on that cycle's draft, as the next step.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace the definition of a cycle that hasn't landed."),
    ] = False,
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Register a change before its work exists, or accept a proposal."""
    project, (name, *more) = Project.find(), names
    if any((title, goal, allow, accept, freeze, written, before, build, agent, after, on)):
        if more:
            raise BadInput("The flags describe one cycle, so give one id.", code="usage")
        if name.endswith(".toml"):
            raise BadInput(f"Give either the cycle file {name} or flags that define a cycle.")
        if not (title and allow and accept):
            given = {"--title": title, "--allow": allow, "--accept": accept}
            missing = [flag for flag, value in given.items() if not value]
            raise BadInput(
                f"A cycle that is defined by flags also needs {listed(missing)}.", code="usage"
            )
        freeze = freeze or _criterion_files(project, accept, [*allow, *(written or ())])
        tables: dict[str, registration.Keys] = {
            "": {"title": title, "goal": goal, "allow": allow, "after": after, "on": on},
            "acceptance": {"run": accept, "files": freeze, "written": written, "before": before},
            "build": {"run": build, "agent": agent},
        }
        sources = [registration.from_keys(name, tables)]
    elif not more and _is_id(project, name):
        if replace:
            message = f"Give the new version of {name}: its cycle file, or the flags for one."
            raise BadInput(message, code="usage")
        return _show_registered(project, [_accept(project, name, branch)], as_json)
    else:
        sources = [registration.from_file(Path(each)) for each in names]
    statuses = registration.register_all(project, sources, branch, replace=replace)
    return _show_registered(project, statuses, as_json)


def _show_registered(project: Project, statuses: list[Status], as_json: bool) -> None:
    for status in statuses:
        prefix = f"{status.id}: " if len(statuses) > 1 else ""
        if frozen := [file.path for file in status.registration.files]:
            tell(f"{prefix}Frozen: {listed(frozen)}.")
        for warning in cautions(project, status):
            tell(prefix + warning)
    if len(statuses) == 1:
        show_status(project, statuses[0], as_json)
    else:
        situations = map(Observer(project).situation, statuses)
        text = "\n".join([*(each.text for each in situations), "Next: cyclegate run"])
        show(as_json, {"format": FORMAT, "cycles": list(map(document, statuses))}, text)


def _is_id(project: Project, name: str) -> bool:
    """An open cycle's id wins over a file of that name, which a proposer could have created."""
    looks_like_a_file = name.endswith(".toml") or "/" in name or Path(name).is_file()
    return composed(name) in project.log.read().open or not looks_like_a_file


def _accept(project: Project, name: str, branch: str | None) -> Status:
    proposal = project.log.ledger[name]
    if branch not in (None, proposal.branch):
        raise BadInput(f"--branch: {name} was proposed for {proposal.branch}. Leave the flag out.")
    status = proposals.accept(project, name)
    for key, run in proposals.commands_of(cycle_of(status.definition)).items():
        tell(f"It will run {key}: {one_line(commands.written(run))}")
    return status


def _criterion_files(project: Project, accept: str, allow: list[str]) -> list[str]:
    """Find the criterion's tests: uncommitted files that it names and the work may not touch."""
    with parsing("--allow"):
        patterns = [clean_pattern(pattern) for pattern in allow]
    named = uncommitted_files(project, accept)
    return [path for path in named if not matches_any(patterns, path)]


def propose_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A cycle file.")],
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Propose a cycle. It waits for the owner, unless the policy pre-approves it."""
    project = Project.find()
    status = proposals.propose(project, registration.from_file(file), branch)
    _show_registered(project, [status], as_json)


def submit_command(
    cycle_id: CycleId,
    only_allowed: Annotated[
        bool, typer.Option("--only-allowed", help="Leave out changes outside the allowed paths.")
    ] = False,
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="Submit what REV adds to the target branch.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Submit a patch; - is standard input.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Submit your uncommitted changes as a cycle's work. The checkout isn't changed."""
    require_at_most_one(commit=commit, patch=patch)
    project = Project.find()
    status = submit(project, cycle_id, only_allowed=only_allowed, commit=commit, patch=patch)
    paths = submitted_paths(project, status)
    # What the cycle doesn't allow comes first, because it was probably taken by mistake.
    allow = cycle_of(status.definition).allow
    named = sorted(paths, key=lambda path: allows(allow, path))
    taken = f"Submitted {counted(len(paths), 'file')}: {listed(named, _PATHS_NAMED)}."
    show(as_json, document(status) | {"submitted": paths}, f"{taken}\n{describe(project, status)}")


def mcp_command(as_json: Json = False) -> None:
    """Run an MCP server on stdio, through which an agent proposes, tries and submits work."""
    root = Project.find().repo.root
    with importing_extra("mcp", extra="mcp"):
        from cyclegate.mcp import serve
    serve(root)
