"""Presents a cycle's status, as JSON and as a message, for the CLI and MCP."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from cyclegate.config.formats import FORMAT
from cyclegate.engine.observer import situation_of
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.situation import Situation
from cyclegate.lifecycle.spending import Run, Total, total
from cyclegate.lifecycle.status import Status
from cyclegate.text import well_formed

PAUSED = "The loop is paused. Run `cyclegate resume`."


def document(status: Status) -> dict[str, Any]:
    """Return the status as the JSON object that ``--json`` prints."""
    draft, work = status.draft, status.latest.work if status.latest else None
    return {
        "format": FORMAT,
        "id": status.id,
        "title": status.registration.title,
        "branch": status.branch,
        "state": status.state,
        "attempts": status.attempts.used,
        "candidates": status.attempts.total,
        "on": status.registration.on,
        "plan": status.registration.plan and status.registration.plan.name,
        "waiting_for": status.waiting_for,
        "sandbox": status.candidates.sandbox,
        "reason": status.reason,
        "objections": status.definition.objections,
        "every": status.registration.every,
        "no_test": status.registration.no_test,
        "spending": total(status.spending),
        "notes": work.notes if work else (),
        "agent": work.statement if work else None,
        "landed": status.landing.commit and {"commit": status.landing.commit},
        "pull_request": status.landing.pull
        and {
            "state": status.landing.pull.state,
            "number": status.landing.pull.number,
            "url": status.landing.pull.url,
            "checks": status.landing.pull.checks,
            "conflicts": status.landing.pull.conflicts,
        },
        "draft": draft
        and {
            "commit": draft.commit,
            "tree": draft.tree,
            "base": draft.base,
            "digest": draft.digest,
        },
    }


def fault_document(error: CyclegateError) -> dict[str, str]:
    return {"code": error.code, "message": well_formed(error.message)}


def combined_cost(runs: Iterable[Run]) -> Total:
    """Add up the agent runs of several cycles."""
    # Without its allowance a run counts as ended, so it isn't paired with another cycle's entry.
    return total(replace(run.cost, allowance=None) for run in runs)


def situation_document(situation: Situation) -> dict[str, Any]:
    """Return the fields that say in JSON what a person is told about a cycle."""
    return {
        "summary": situation.text,
        "warning": situation.warning or None,
        "next": situation.command,
    }


def describe(project: Project, status: Status) -> str:
    """Return a cycle's situation, the build's notes and the next command, as one message."""
    situation = situation_of(project, status)
    lines = [situation.text, situation.warning]
    if status.latest and not status.landing.commit:
        lines += [note for note in status.latest.work.notes if note not in situation.text]
    spent = total(status.spending)
    if spent.known_usd or spent.tokens:  # An agent that is a script usually reports neither.
        lines.append(f"Spent: {spent}.")
    if situation.command:
        lines.append(f"Next: {situation.command}")
    return "\n".join(filter(None, lines))
