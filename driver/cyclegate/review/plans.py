"""Describes a plan, as JSON and in words: its steps, and whether it is complete."""

from typing import Any

from cyclegate.config.formats import FORMAT
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.spending import Total, runs
from cyclegate.lifecycle.states import State
from cyclegate.review.documents import combined_cost
from cyclegate.text import counted, one_line
from cyclegate.trust.verdicts import Result, Verdict


def result_of(ledger: Ledger, name: str) -> Result | None:
    """Return the result of the plan's test, if it ran on the steps as they are now."""
    plan, trial = ledger.plans[name].plan, ledger.plans[name].trial
    digests = tuple(step.decision.last_digest for step in ledger.drafted_steps(plan))
    return trial.result if trial and trial.digests == digests else None


def is_complete(ledger: Ledger, name: str) -> bool:
    """Whether every step has a draft or has landed, and together they pass the owner's test."""
    plan, result = ledger.plans[name].plan, result_of(ledger, name)
    if plan.accept:
        return result is not None and result.verdict is Verdict.PASS
    return bool(ledger.drafted_steps(plan))


def current(ledger: Ledger) -> list[str]:
    """Return the plans that have an open step, or whose steps have all landed and fail its test."""
    names = []
    for name, status in ledger.plans.items():
        is_open = any(step in ledger.open for step in status.plan.steps)
        has_failed = status.trial and status.trial.result.verdict is not Verdict.PASS
        if is_open or (has_failed and result_of(ledger, name)):
            names.append(name)
    return names


def cost(ledger: Ledger, name: str) -> Total:
    return combined_cost(runs(ledger.spending_of(ledger.plans[name].plan)))


def document(ledger: Ledger, name: str) -> dict[str, Any]:
    plan = ledger.plans[name].plan
    return {
        "format": FORMAT,
        "id": name,
        "branch": ledger.plans[name].branch,
        "steps": plan.steps,
        "accept": plan.accept,
        "result": result_of(ledger, name),
        "complete": is_complete(ledger, name),
        "spending": cost(ledger, name),
    }


def summary(ledger: Ledger, name: str) -> str:
    plan, result = ledger.plans[name].plan, result_of(ledger, name)
    steps = [step for step in map(ledger.get, plan.steps) if step and step.has_standing_draft]
    finished = sum(step.state is State.LANDED for step in steps)
    unmerged = sum(step.awaits_merge for step in steps)
    landed = finished - unmerged
    progress = f"of {counted(len(plan.steps), 'step')}, {len(steps) - finished} drafted"
    if unmerged:
        progress += f", {unmerged} waiting for a merge"
    progress += f" and {landed} landed"
    standing = "is complete" if is_complete(ledger, name) else "is incomplete"
    sentence = f"The plan {name} {standing}: {progress}."
    if not plan.accept:
        return sentence
    command = f"`{one_line(plan.accept)}`"
    if result is None:
        return f"{sentence} {command} has yet to run on all of them."
    if result.verdict is Verdict.PASS:
        return f"{sentence} With all of them, {command} passes."
    return (
        f"{sentence} With all of them, {command} {result.ending}. "
        f"See `cyclegate logs {plan.steps[-1]}`. To try again, run `cyclegate run {name}`."
    )
