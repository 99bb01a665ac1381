"""Runs an agent as a gate. It can only add findings, which the owner then rules on.

A model finds something different each time it is asked, so each diff is reviewed only once. The
keys of the findings are logged with the run's cost, and are reused while the diff stays the same.

The agent's answer is free text that ends in ``{"findings": [...]}``.
"""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from cyclegate.agents import budget, instructions, prompts, sessions
from cyclegate.agents.answers import parse_findings
from cyclegate.agents.running import AgentRun, paid_run
from cyclegate.config import limits
from cyclegate.config.policy import Gate
from cyclegate.engine import feedback, sealing
from cyclegate.engine.context import CycleContext, Reviewed
from cyclegate.errors import SetupError
from cyclegate.lifecycle.spending import Review
from cyclegate.text import well_formed
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import Ruling, keyed
from cyclegate.trust.verdicts import Finding, Result, Verdict
from cyclegate.workspace.workspace import task

require_ready = sessions.require_ready  # Part of the engine's ``Reviewer`` protocol.


def review(context: CycleContext, gate: Gate, rulings: Mapping[str, Ruling]) -> Reviewed:
    """Review the work, reusing an earlier review of the same diff where possible."""
    subject = _review_digest(context, gate)
    for spend in reversed(context.status.spending):
        if spend.review is None or spend.review.subject != subject:
            continue
        keys = spend.review.keys
        # Findings with no ruling were lost when a driver was killed, so ask the agent again.
        if keys is not None and _is_decided(keys, rulings):
            return Reviewed(_passing_result(gate, spend.seconds or 0), keys)
    diff, is_cut = feedback.work_diff(context.terms, context.work, limits.REVIEWER_DIFF_BYTES)
    if not is_cut:
        return _ask(context, gate, subject, diff)
    unread = (
        f"No agent has read this change: its diff is over {limits.REVIEWER_DIFF_BYTES:,} bytes."
    )
    findings = _with_keys([Finding(text=unread)], gate, subject)
    return Reviewed(_passing_result(gate, 0), [finding.key for finding in findings], findings)


def _is_decided(keys: Sequence[str], rulings: Mapping[str, Ruling]) -> bool:
    ruled = [rulings[key].ruling for key in keys if key in rulings]
    return "real" in ruled or len(ruled) == len(keys)


def _review_digest(context: CycleContext, gate: Gate) -> str:
    """Return a digest of the question and the diff, which identifies a review."""
    assert gate.agent
    agent = context.terms.policy.agents[gate.agent]
    asked = (context.id, gate.name, gate.prompt, agent.preset, agent.run, agent.model, agent.args)
    change = context.content().fingerprint()
    return hashlib.sha256(msgspec.json.encode((asked, change))).hexdigest()


def _ask(context: CycleContext, gate: Gate, subject: str, diff: str) -> Reviewed:
    assert gate.agent
    terms = context.terms
    tree, restored = instructions.restore(terms.git, terms.base, context.work.tree)
    question = (_note_on(restored) + prompts.review_prompt(terms, gate, diff)).encode()
    request = replace(task(gate.name, (), gate), stdin=question, read_only=True)
    payer = budget.Payer.cycle(context)
    budget.require_room(payer, gate.agent, request)
    # The sandbox may be unable to block writes, so use a workspace that no check will see.
    factory = context.base(context.work).factory
    with sealing.open(terms, factory, tree, "review") as workspace:
        if factory.settings.preparations:  # They may have run the work's code.
            workspace.working_copy.remove_untracked(instructions.is_instruction)
        sessions.require_ready(terms.policy, workspace, gate.agent)
        with paid_run(payer, workspace, gate.agent, request) as run:
            report, ran = run.report, run.ran
            found = parse_findings(run.mask(report.answer))
            was_stopped = report.obstacle and not report.is_guess and not ran.outcome.timed_out
            if found is None and was_stopped:
                run.mark_stopped()
                raise run.delay(context.id)
            is_complete = not ran.outcome.timed_out and not ran.outcome.stdout_cut
            if found is None or not is_complete or (ran.failed and not found):
                run.review = Review(subject, None)
                raise _unreadable_answer_error(context, gate, run)
            findings = _with_keys(found, gate, subject)
            keys = tuple(finding.key for finding in findings)
            run.review = Review(subject, keys)
    result = replace(_passing_result(gate, ran.outcome.seconds), notes=tuple(run.notes))
    return Reviewed(result, keys, findings)


def _note_on(restored: Sequence[str]) -> str:
    heading = "These files instruct agents, so your checkout has them as before the change:"
    return well_formed(f"{feedback.bullets(heading, *restored)}\n\n") if restored else ""


def _unreadable_answer_error(context: CycleContext, gate: Gate, run: AgentRun) -> Exception:
    """Return the error for an unreadable answer.

    It isn't the work's fault, so the cycle waits. But each retry costs money, so after several
    the cycle fails.
    """
    times = 1 + sum(spend.review == run.review for spend in context.status.spending)
    message = f"The gate {gate.name} gave no readable answer ({run.ran.ending})"
    advice = " ".join([*run.notes, f"See `cyclegate logs {context.id}`."])
    if times % limits.UNREADABLE_REVIEWS:
        return SetupError(f"{message}. {advice}")
    code = Code.TIMEOUT if run.ran.outcome.timed_out else Code.GATE_FAILED
    return Refusal(code, f"{message}, {times} times. {advice}", final=True)


def _with_keys(findings: Sequence[Finding], gate: Gate, subject: str) -> list[Finding]:
    return keyed([replace(finding, source=subject) for finding in findings], gate.name, subject)


def _passing_result(gate: Gate, seconds: float) -> Result:
    cause = f"the agent {gate.agent} found nothing"
    return Result(
        name=gate.name, verdict=Verdict.PASS, exit=0, seconds=round(seconds, 3), cause=cause
    )
