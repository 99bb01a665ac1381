"""``cyclegate add``: turns bug reports into cycles.

Anybody can write a report, so it only ever becomes a cycle's title and goal. The paths, the command
and the agent all come from the policy's ``[backlog]``.
"""

import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.backlog import registration
from cyclegate.backlog.reading.items import Report as Report
from cyclegate.backlog.titles import find_title
from cyclegate.config import limits
from cyclegate.config.commands import Command
from cyclegate.config.layout import clean_id
from cyclegate.config.patterns import composed
from cyclegate.config.policy import Policy
from cyclegate.engine import attachments
from cyclegate.engine.project import Project, cycle_of, parse_cycle
from cyclegate.errors import BadInput
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import escape_controls, unix_lines, well_formed
from cyclegate.trust.defusing import defused

_TITLE_LENGTH = 72
_NAME_LENGTH = 48


class Added(NamedTuple):
    status: Status
    is_new: bool
    """False if the same report already had this cycle."""


def add(
    project: Project,
    reports: Sequence[Report],
    branch: str | None = None,
    *,
    no_test: bool = False,
    is_deliberate: bool = False,
) -> list[Added]:
    """Register a cycle for each report that doesn't have one on this branch yet.

    A report whose cycle was withdrawn stays away, so that a folder can be added from cron. It comes
    back if it is asked for by itself (``is_deliberate``), or on other terms than before.
    """
    branch, _ = registration.target(project, branch)
    policy = policy_with_backlog(project, branch)
    if len(reports) > limits.BACKLOG_ITEMS:
        raise BadInput(
            f"Nothing was added, because there are over {limits.BACKLOG_ITEMS:,} open items. "
            "Add fewer at a time."
        )
    attachments.remove_finished(project)
    for report in reports:
        if len(report.text) > limits.BUG_REPORT_BYTES:
            limit = f"{limits.BUG_REPORT_BYTES:,} bytes"
            raise BadInput(f"The report {id_from(report.name)} is over {limit}. Shorten it.")
    known = {}
    for status in project.log.read().everything():
        if status.registration.reproduces and status.branch == branch:
            known[_normalise(cycle_of(status.definition).goal)] = status
    added = []
    for report in reports:
        text = unix_lines(well_formed(report.text)).replace("\0", "").strip()
        key = _normalise(text)
        is_new = key not in known
        if not is_new and known[key].state is State.WITHDRAWN:
            old = known[key].registration
            has_new_terms = (no_test and not old.no_test) or _updated(known[key], policy)
            is_new = is_deliberate or bool(has_new_terms)
        if is_new:
            source = cycle_file(project, report._replace(text=text), policy)
            # These come first, so that no run can start the cycle without them.
            attachments.store(project, source.id, report.attachments)
            known[key] = registration.register(project, source, branch, no_test=no_test)
        added.append(Added(known[key], is_new))
    return added


def policy_with_backlog(project: Project, branch: str) -> Policy:
    """Return a branch's policy. Raises BadInput if it has no ``[backlog]``."""
    layout, policy = project.rules(project.tip(branch))
    if policy.backlog is None:
        raise BadInput(
            f"Nothing was added, because {layout.policy} has no [backlog] on {branch}. "
            "Run `cyclegate init --agent NAME`, and commit what it writes."
        )
    return policy


def with_current_backlog(project: Project, status: Status) -> ev.Registration:
    """Return a cycle's registration, brought up to date with ``[backlog]`` if `add` made it."""
    source = _updated(status, project.rules(project.tip(status.branch)).policy)
    if source is None:
        return status.registration
    prepared = registration.prepare(project, source, status.branch).registration
    return replace(status.registration, text=prepared.text, file=prepared.file)


def _updated(status: Status, policy: Policy) -> registration.Source | None:
    """Return the file that `add` would write now, if it made the cycle and would write another."""
    text = status.registration.text
    cycle = parse_cycle(text, status.registration.file.path)
    agent = cycle.build and cycle.build.agent
    if status.registration.plan or not (
        policy.backlog and status.registration.reproduces and agent
    ):
        return None
    own = _Settings(agent, cycle.allow, cycle.acceptance.tests, cycle.acceptance.run)
    is_from_add = _source(status.id, cycle.title, cycle.goal, own).data == text.encode()
    if not is_from_add or own == _settings_of(policy):
        return None
    return _source(status.id, cycle.title, cycle.goal, _settings_of(policy))


class _Settings(NamedTuple):
    """What a cycle takes from the policy's ``[backlog]``."""

    agent: str
    allow: tuple[str, ...]
    tests: tuple[str, ...]
    run: Command


def _settings_of(policy: Policy) -> _Settings:
    backlog = policy.backlog
    assert backlog
    return _Settings(backlog.agent, backlog.allow, backlog.tests or policy.tests, backlog.run)


def _normalise(text: str) -> str:
    """Reduce a report to what stays the same when another editor saves it."""
    if text.startswith(("---", "+++")):  # An earlier release kept front matter in the goal.
        from cyclegate.backlog.reading.notes import without_front_matter

        text = without_front_matter(text)
    return " ".join(composed(text).split())


def cycle_file(project: Project, report: Report, policy: Policy) -> registration.Source:
    """Return the cycle for a report, under an id that is still free."""
    name = id_from(report.name)
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    cycle_id = next(x for x in itertools.chain([name], numbered) if not project.log.ledger.get(x))
    heading = report.title or find_title(report.text) or ""
    title = defused(" ".join(heading.split())).removesuffix(".") or name
    if len(title) > _TITLE_LENGTH:
        title = f"{textwrap.wrap(title, _TITLE_LENGTH - 3)[0]}..."
    return _source(cycle_id, escape_controls(title), report.text, _settings_of(policy))


def _source(cycle_id: str, title: str, goal: str, settings: _Settings) -> registration.Source:
    tables: dict[str, registration.Keys] = {
        "": {"title": title, "goal": goal, "allow": settings.allow},
        "acceptance": {"run": settings.run, "tests": settings.tests},
        "build": {"agent": settings.agent},
    }
    return registration.from_keys(cycle_id, tables)._replace(name=f"The report {cycle_id}")


def id_from(name: str, length: int = _NAME_LENGTH) -> str:
    """Use a name as it is if it is a valid id, and otherwise join its first words."""
    try:
        name = clean_id(name)
    except BadInput:
        words = " ".join(re.findall(r"[^\W_]+", composed(name).lower())) or "report"
        name = textwrap.wrap(words, length)[0].replace(" ", "-")
    return name.encode()[: limits.ID_LENGTH - 10].decode(errors="ignore")  # Room for a number.
