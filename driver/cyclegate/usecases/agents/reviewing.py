"""An agent as a gate. It can only add findings, and those are the owner's to rule on.

A model finds something else each time that it is asked, so each diff is put to it once. The keys
of its findings are logged with the run's cost, and stand for as long as the diff is the same.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cyclegate.core import limits
from cyclegate.core.answers import findings_in
from cyclegate.core.errors import SetupError
from cyclegate.core.reasons import Code, Refusal
from cyclegate.core.rulings import Ruling, keyed
from cyclegate.core.schema.policy import Gate
from cyclegate.core.spending import Review, Stopped
from cyclegate.core.verdicts import Finding, Result, Verdict
from cyclegate.effects.git import diffs
from cyclegate.usecases.agents import sessions
from cyclegate.usecases.driving import feedback
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.running.tasks import task


class Reviewed(NamedTuple):
    result: Result
    """As it stands if the owner finds nothing real."""
    keys: Sequence[str]
    findings: Sequence[Finding] = ()
    """Left out where the owner has read them already."""


def review(course: Course, gate: Gate, rulings: Mapping[str, Ruling]) -> Reviewed:
    subject = _subject(course, gate)
    for spend in reversed(course.status.spending):
        keys = spend.review.keys if spend.review and spend.review.subject == subject else None
        # Findings that were never put to the owner went with a killed driver: ask again.
        if keys is not None and _is_decided(keys, rulings):
            return Reviewed(_result(gate, spend.seconds or 0), keys)
    diff, is_cut = feedback.work_diff(course, limits.REVIEWER_DIFF_BYTES)
    if not is_cut:
        return _ask(course, gate, subject, diff)
    unread = (
        f"No agent has read this change: its diff is over {limits.REVIEWER_DIFF_BYTES:,} bytes."
    )
    findings = _keyed([Finding(text=unread)], gate, subject)
    return Reviewed(_result(gate, 0), [finding.key for finding in findings], findings)


def _is_decided(keys: Sequence[str], rulings: Mapping[str, Ruling]) -> bool:
    ruled = [rulings[key].ruling for key in keys if key in rulings]
    return "real" in ruled or len(ruled) == len(keys)


def _subject(course: Course, gate: Gate) -> str:
    assert gate.agent
    agent, work = course.policy.agents[gate.agent], course.work
    asked = (course.id, gate.name, gate.prompt, agent.preset, agent.run, agent.model, agent.args)
    change = diffs.fingerprint(course.git, work.start, work.tree, context=3)
    return hashlib.sha256(msgspec.json.encode((asked, change))).hexdigest()


def _ask(course: Course, gate: Gate, subject: str, diff: str) -> Reviewed:
    assert gate.agent
    question = feedback.review_task(course, gate, diff).encode()
    order = replace(task(gate.name, (), gate), stdin=question, read_only=True)
    sessions.require_room(course, gate.agent, order)
    # A workspace of its own, so that no check sees what it does where writes can't be denied.
    with course.workshop().open(course.work.tree, "review") as bench:
        sessions.require_ready(course, bench, gate.agent)
        with sessions.session(course, bench, gate.agent, order) as run:
            said, ran = run.account, run.ran
            found = findings_in(run.masked(said.answer))
            if found is None and said.obstacle and not (said.guessed or ran.outcome.timed_out):
                run.stopped = Stopped.MIDWAY if said.worked else Stopped.AT_ONCE
                raise run.delay(course.id)
            is_whole = not ran.outcome.timed_out and not ran.outcome.stdout_cut
            if found is None or not is_whole or (ran.failed and not found):
                run.review = Review(subject, None)
                raise _unanswered(course, gate, run)
            findings = _keyed(found, gate, subject)
            keys = tuple(finding.key for finding in findings)
            run.review = Review(subject, keys)
    result = replace(_result(gate, ran.outcome.seconds), notes=tuple(run.notes))
    return Reviewed(result, keys, findings)


def _unanswered(course: Course, gate: Gate, run: sessions.Session) -> Exception:
    """That isn't the work's fault, but to ask without end would cost without end."""
    times = 1 + sum(spend.review == run.review for spend in course.status.spending)
    message = f"The gate {gate.name} gave no answer that can be read ({run.ran.ending})"
    advice = " ".join([*run.notes, f"See `cyclegate logs {course.id}`."])
    if times % limits.UNREADABLE_REVIEWS:
        return SetupError(f"{message}. {advice}")
    course.workshop().outputs.blame(None)
    code = Code.TIMEOUT if run.ran.outcome.timed_out else Code.GATE_FAILED
    return Refusal(code, f"{message}, {times} times. {advice}", final=True)


def _keyed(findings: Sequence[Finding], gate: Gate, subject: str) -> list[Finding]:
    return keyed([replace(finding, source=subject) for finding in findings], gate.name, subject)


def _result(gate: Gate, seconds: float) -> Result:
    cause = f"the agent {gate.agent} found nothing"
    return Result(
        name=gate.name, verdict=Verdict.PASS, exit=0, seconds=round(seconds, 3), cause=cause
    )
