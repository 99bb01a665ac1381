"""An agent as a gate. It can only add findings, and those are the owner's to rule on.

A model finds something else each time that it is asked, so each diff is put to it once. The keys
of its findings are logged with the run's cost, and stand for as long as the diff is the same.

A reviewer's answer: free text that ends in ``{"findings": [...]}``.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from cyclegate.agents import prompts, sessions
from cyclegate.config import limits
from cyclegate.config.policy import Gate
from cyclegate.engine import feedback
from cyclegate.engine.context import CycleContext, Reviewed
from cyclegate.errors import SetupError
from cyclegate.git import diffs
from cyclegate.lifecycle.spending import Review, Stopped
from cyclegate.text import well_formed
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import Ruling, keyed
from cyclegate.trust.verdicts import Finding, Result, Verdict
from cyclegate.workspace.workspace import task

_OPENING = re.compile(r'\{\s*"')
_ANSWER = re.compile(r'\{\s*"(findings|verdict)"')


def findings_in(answer: str) -> list[Finding] | None:
    """None if there is no answer to read.

    An object further up may be the real answer, or a quotation from the work. So its findings
    count, and its lack of them doesn't.
    """
    if len(answer) > limits.MB:
        return None
    *earlier, last = _objects(answer.rstrip().removesuffix("```").rstrip()) or [{}]
    if not {"findings", "verdict"} & last.keys() or not isinstance(last.get("findings", []), list):
        return None
    lists = (each.get("findings") for each in (*earlier, last))
    given = last.get("findings") or [f for each in lists if isinstance(each, list) for f in each]
    if len(given) > limits.FINDINGS or (
        not given and last.get("verdict") not in (None, Verdict.PASS)
    ):
        return None
    return [_finding(each) for each in given]


def _objects(text: str) -> list[dict[str, Any]]:
    """The outermost objects in a text, if it ends in one and no answer in it broke off."""
    decoder, done = json.JSONDecoder(strict=False), 0
    found = []
    for opening in _OPENING.finditer(text):
        if opening.start() >= done:
            try:
                document, done = decoder.raw_decode(text, opening.start())
                found.append(document)
            except RecursionError:
                return []
            except ValueError:
                if _ANSWER.match(text, opening.start()):
                    return []
    return found if done == len(text) else []


def _finding(given: object) -> Finding:
    fields = given if isinstance(given, dict) else {"text": given}

    def text(name: str) -> str:
        value = fields.get(name)
        return well_formed(value) if isinstance(value, str) else ""

    said = text("text") or json.dumps(given)
    return Finding(text=said, item=text("item"), sentence=text("sentence"))


require_ready = sessions.require_ready


def review(context: CycleContext, gate: Gate, rulings: Mapping[str, Ruling]) -> Reviewed:
    subject = _subject(context, gate)
    for spend in reversed(context.status.spending):
        keys = spend.review.keys if spend.review and spend.review.subject == subject else None
        # Findings that were never put to the owner went with a killed driver: ask again.
        if keys is not None and _is_decided(keys, rulings):
            return Reviewed(_result(gate, spend.seconds or 0), keys)
    diff, is_cut = feedback.work_diff(context, limits.REVIEWER_DIFF_BYTES)
    if not is_cut:
        return _ask(context, gate, subject, diff)
    unread = (
        f"No agent has read this change: its diff is over {limits.REVIEWER_DIFF_BYTES:,} bytes."
    )
    findings = _keyed([Finding(text=unread)], gate, subject)
    return Reviewed(_result(gate, 0), [finding.key for finding in findings], findings)


def _is_decided(keys: Sequence[str], rulings: Mapping[str, Ruling]) -> bool:
    ruled = [rulings[key].ruling for key in keys if key in rulings]
    return "real" in ruled or len(ruled) == len(keys)


def _subject(context: CycleContext, gate: Gate) -> str:
    assert gate.agent
    agent, work = context.policy.agents[gate.agent], context.work
    asked = (context.id, gate.name, gate.prompt, agent.preset, agent.run, agent.model, agent.args)
    change = diffs.fingerprint(context.git, work.start, work.tree, context=3)
    return hashlib.sha256(msgspec.json.encode((asked, change))).hexdigest()


def _ask(context: CycleContext, gate: Gate, subject: str, diff: str) -> Reviewed:
    assert gate.agent
    question = prompts.review_task(context, gate, diff).encode()
    order = replace(task(gate.name, (), gate), stdin=question, read_only=True)
    sessions.require_room(context, gate.agent, order)
    # A workspace of its own, so that no check sees what it does where writes can't be denied.
    with context.factory().open(context.work.tree, "review") as workspace:
        sessions.require_ready(context, workspace, gate.agent)
        with sessions.session(context, workspace, gate.agent, order) as run:
            said, ran = run.account, run.ran
            found = findings_in(run.masked(said.answer))
            if found is None and said.obstacle and not (said.guessed or ran.outcome.timed_out):
                run.stopped = Stopped.MIDWAY if said.worked else Stopped.AT_ONCE
                raise run.delay(context.id)
            is_whole = not ran.outcome.timed_out and not ran.outcome.stdout_cut
            if found is None or not is_whole or (ran.failed and not found):
                run.review = Review(subject, None)
                raise _unanswered(context, gate, run)
            findings = _keyed(found, gate, subject)
            keys = tuple(finding.key for finding in findings)
            run.review = Review(subject, keys)
    result = replace(_result(gate, ran.outcome.seconds), notes=tuple(run.notes))
    return Reviewed(result, keys, findings)


def _unanswered(context: CycleContext, gate: Gate, run: sessions.Session) -> Exception:
    """That isn't the work's fault, but to ask without end would cost without end."""
    times = 1 + sum(spend.review == run.review for spend in context.status.spending)
    message = f"The gate {gate.name} gave no answer that can be read ({run.ran.ending})"
    advice = " ".join([*run.notes, f"See `cyclegate logs {context.id}`."])
    if times % limits.UNREADABLE_REVIEWS:
        return SetupError(f"{message}. {advice}")
    context.factory().outputs.blame(None)
    code = Code.TIMEOUT if run.ran.outcome.timed_out else Code.GATE_FAILED
    return Refusal(code, f"{message}, {times} times. {advice}", final=True)


def _keyed(findings: Sequence[Finding], gate: Gate, subject: str) -> list[Finding]:
    return keyed([replace(finding, source=subject) for finding in findings], gate.name, subject)


def _result(gate: Gate, seconds: float) -> Result:
    cause = f"the agent {gate.agent} found nothing"
    return Result(
        name=gate.name, verdict=Verdict.PASS, exit=0, seconds=round(seconds, 3), cause=cause
    )
