"""Puts a review into words, which the terminal and the web page share, and into JSON.

This text can contain anything that a builder wrote, so whatever displays it must escape it.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cyclegate.config import limits
from cyclegate.config.durations import spoken
from cyclegate.git.patches import FileDiff, Role
from cyclegate.lifecycle.situation import Group
from cyclegate.lifecycle.spending import total
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review.decisions import Occurrence
from cyclegate.review.documents import document, situation_document
from cyclegate.review.other_changes import SecondOpinion
from cyclegate.review.review import Command, Review
from cyclegate.review.rounds import describe_gain, describe_rounds, round_document
from cyclegate.text import counted, listed, one_line, safe_output
from cyclegate.trust.verdicts import Finding, Result, Verdict

Tone = Literal["plain", "good", "warn", "bad", "code", "output", "quoted"]

ROLES = {
    Role.REPRODUCTION: "The test, frozen before the fix",
    Role.WORK: "The work",
    Role.FROZEN: "Frozen at registration",
    Role.RECORD: "Records",
    Role.DRIVER: "The driver's own files",
}
_FAILURE_LINES = 25


class Fact(NamedTuple):
    """One labelled line of a review."""

    label: str
    text: str
    tone: Tone = "plain"


def review_document(review: Review) -> dict[str, Any]:
    status = review.status
    return (
        document(status)
        | situation_document(review.situation)
        | {
            "summary": headline(review),
            "warnings": warnings(review),
            "goal": review.goal,
            "allow": review.allow,
            "commands": review.commands,
            "reproduction": review.reproduction,
            "criterion": review.criterion,
            "gates": review.gates,
            "rounds": [round_document(each) for each in status.rounds.finished],
            "checked_on": review.checked_on,
            "checked_with": review.checked_with,
            "stack": review.stack,
            "behind": review.behind,
            "conflicts_with": review.conflicts_with,
            "controls": status.evidence.controls,
            "override": status.attempts.override,
            "findings": review.findings,
            "failing_output": review.failing_output,
            "lapse_output": review.lapse_output,
            "second_look": review.second_look,
            "cut": review.cut,
            "message": review.message,
            "since": review.since,
            "discarded_tests": review.discarded_tests,
            "kept_fixes": review.kept_fixes,
            "second_opinion": review.second_opinion,
            "diff": review.diff,
        }
    )


def headline(review: Review) -> str:
    """Sum up the review in one sentence."""
    status, before = review.status, review.criterion.before
    if status.state is State.PROPOSED:
        return f"{status.id} is proposed. None of its commands will run until you accept it."
    if review.situation.group is not Group.READY or status.reason:
        return review.situation.text
    kept = before and before.verdict is Verdict.PASS
    criterion = "still passes" if kept else "failed without the work and passes with it"
    passed = counted(sum(gate.verdict is Verdict.PASS for gate in review.gates), "gate")
    text = f"{status.id} is ready to land on {status.branch}: its criterion {criterion}"
    if status.registration.no_test:
        text = f"{status.id} is ready to land on {status.branch}: it has no test of its own"
    if not (concerns := len(review.second_look)):
        return f"{text}, and {passed} passed on the staged tree."
    needs = f"{counted(concerns, 'thing')} {'needs' if concerns == 1 else 'need'} a second look"
    return f"{text}, {passed} passed on the staged tree, and {needs}."


def warnings(review: Review) -> list[str]:
    """Return a warning for each way in which the review shows less than the whole change."""
    found = []
    if review.cut:
        draft = review.status.draft
        found.append(
            f"THE DIFF IS CUT at {limits.REVIEW_DIFF_BYTES // limits.MB} MB: you are not seeing "
            f"all of {listed(review.cut)}."
            + (f" Read the rest with `git show --text {draft.commit}`." if draft else "")
        )
    if review.diff is None:
        found.append("THE CHANGE CAN'T BE SHOWN: this clone has its log, but not its files.")
    return found


def failing_outputs(review: Review) -> Iterator[tuple[str, str]]:
    """Yield the output of each failure that the review explains, after its heading."""
    if review.failing_output:
        yield "The end of the failing output", review.failing_output
    if review.lapse_output:
        yield "The end of the output that stopped the draft that you approved", review.lapse_output


def facts(review: Review) -> Iterator[Fact]:
    """Yield the lines shown above the diff: the results so far, or the plan if nothing has run."""
    status = review.status
    yield Fact("Title", status.registration.title)
    if expectations := status.evidence.tests.expectations:
        heading = "These old tests fail with the change, or no longer check what they did:"
        yield Fact("Expectations", f"{heading} {listed(expectations, 20)}", "warn")
    yield from _reproduction_facts(review)
    yield from _other_work_facts(review)
    if review.goal:
        is_report = status.registration.reproduces and not status.registration.plan
        yield Fact("Report" if is_report else "Goal", review.goal)
    if review.plan:
        yield Fact("Plan", review.plan)
    yield from _agent_facts(review)
    if (
        status.definition.message
        or status.registration.reproduces
        or (status.draft and status.draft.trailers)
    ):
        is_from_agent = status.registration.reproduces and not status.definition.message
        yield Fact("Message", review.message, "quoted" if is_from_agent else "plain")
    if status.base:
        yield from _gain_facts(review)
        yield from _check_facts(review)
        yield from _build_facts(status)
    else:
        yield from _plan_facts(review)
    if status.decision.note:
        yield Fact("Your note", status.decision.note)
    if review.checked_on:
        moved = " It has moved since, so the work is checked again before it lands."
        under = review.stack.under if review.stack else ()
        place = f"the draft of {under[-1]}" if under else status.branch
        source = f"The verdicts are from {place} at {review.checked_on[:12]}."
        yield Fact("Base", source + moved if review.behind else source)
    if review.checked_with and not review.behind:
        yield Fact(
            "Order",
            f"The second run was made on top of {listed(review.checked_with, 20)}. In any other "
            "order, it is made again before this lands.",
        )
    if stack := review.stack:
        steps = ", ".join([*stack.under, f"[{status.id}]", *stack.above])
        yield Fact("Stack", f"{steps}. Each step lands after the one that it is built on.")
    if others := review.conflicts_with:
        outcome = "Whichever lands second is built again."
        yield Fact("Overlap", f"It conflicts with {listed(others, 20)}. {outcome}", "warn")
    if status.draft and (files := status.draft.union):
        yield Fact("Merging", f"In {listed(files)}, your approval covers only the added lines.")
    for concern in review.second_look:
        if concern.kind != "expectations":  # Those come first.
            ending = f": {listed(concern.paths, 20)}" if concern.paths else "."
            yield Fact("Second look", concern.message + ending, "warn")
    if status.draft:
        yield Fact("Digest", status.draft.digest, "code")


def _reproduction_facts(review: Review) -> Iterator[Fact]:
    if not (test := review.reproduction):
        return
    edited = " A person has edited it since." if test.is_revised else ""
    if review.status.definition.has_failing_test:
        yield Fact("Test", f"It was already failing on {review.status.branch}.")
    else:
        yield Fact("Test", f"The agent wrote {listed(test.paths, 20)} before the fix.{edited}")
        tone: Tone = "warn" if test.failure.manner.is_doubtful else "plain"
        yield Fact("Test", f"Without the fix, it {test.failure}.", tone)
    if test.run_by_gate == "unknown":
        yield Fact("Test", "No gate lists its tests, so we can't tell whether one runs it.", "warn")
    if lines := safe_output(test.output).splitlines():
        cut = ["..."] if len(lines) > _FAILURE_LINES else []
        yield Fact("It failed", "\n".join([*cut, *lines[-_FAILURE_LINES:]]), "output")


def _other_work_facts(review: Review) -> Iterator[Fact]:
    status = review.status
    for discarded in review.discarded_tests:
        yield Fact("Rewritten", f"An earlier test was discarded. {discarded.objection}", "quoted")
    if review.kept_fixes and not status.registration.no_test:
        offer = f"To draft it without a test, run `cyclegate retry {status.id} --no-test`."
        yield Fact("Best fix", f"It is shown below. {offer}")
    if opinion := review.second_opinion:
        yield Fact("Opinion", _describe_opinion(status, opinion))


def _describe_opinion(status: Status, opinion: SecondOpinion) -> str:
    sentences = []
    if opinion.is_drafted:
        sentences.append(f"This is the fix of the second agent, {opinion.agent}.")
    elif opinion.diff:
        sentences.append(f"A second agent, {opinion.agent}, fixed the report too.")
    else:
        sentences.append(f"A second agent, {opinion.agent}, gave no fix.")
    if opinion.agreement:
        sentences.append(f"The two fixes {opinion.agreement.wording}.")
    if opinion.reason:
        sentences.append(opinion.reason.message)
    elif opinion.diff and not opinion.is_drafted and status.draft:
        sentences.append(f"To take it instead, run `cyclegate revise {status.id} --other`.")
    return " ".join(sentences)


def other_diffs(review: Review) -> Iterator[tuple[str, tuple[FileDiff, ...]]]:
    """Yield the diffs that aren't part of the change, each with its heading."""
    for number, fix in enumerate(review.kept_fixes):
        outcome = f"refused as {fix.reason.code}" if fix.reason else "not judged"
        yield f"{'Another' if number else 'The best'} fix, {outcome}", fix.diff
    for test in review.discarded_tests:
        if test.diff:
            yield (
                f"A discarded test{', which the fix fails' if test.fix_fails_it else ''}",
                test.diff,
            )
    if (opinion := review.second_opinion) and opinion.diff:
        yield f"The {'first' if opinion.is_drafted else 'second'} agent's fix", opinion.diff


def _agent_facts(review: Review) -> Iterator[Fact]:
    """Yield the agent's own words, which nothing has checked."""
    latest, test = review.status.latest, review.reproduction
    statement = latest.work.statement if latest else None
    if test and test.summary:
        yield Fact("Agent says", f'About the test: "{test.summary}"', "quoted")
    if statement and statement.summary:
        words = f'{"About the fix: " if test else ""}"{statement.summary}"'
        yield Fact("Agent says", words, "quoted")


def _plan_facts(review: Review) -> Iterator[Fact]:
    status = review.status
    yield from (Fact("Objection", objection, "warn") for objection in status.definition.objections)
    yield Fact("May change", f"{listed(review.allow, len(review.allow))}, on {status.branch}")
    for command in review.commands:
        yield Fact("Runs", f"{command.key}: {one_line(command.run)}", "code")
        yield Fact(
            "Runs", _access(command), "warn" if command.network or command.pass_env else "plain"
        )
    if written := review.criterion.written:
        yield Fact(
            "Criterion", f"The work itself will write {listed(written, len(written))}.", "warn"
        )


def _access(command: Command) -> str:
    network, variables = (
        ", ".join(names) or "none" for names in (command.network, command.pass_env)
    )
    return f"  network: {network}; pass_env: {variables}"


def _gain_facts(review: Review) -> Iterator[Fact]:
    """Yield the latest measurement of the whole work, and never the best of its rounds."""
    results = [each for each in (review.criterion.after, *review.gates) if each]
    for result in results:
        if result.gain:
            source = "" if result is review.criterion.after else f"{result.name}: "
            yield Fact("Gain", source + describe_gain(result.gain), _tone(result))
    if review.status.rounds.finished:
        yield Fact("Rounds", describe_rounds(review.status.rounds))


def _check_facts(review: Review) -> Iterator[Fact]:
    criterion, status = review.criterion, review.status
    if status.registration.no_test:
        yield Fact("Criterion", "none: the change has no test of its own", "warn")
    else:
        yield Fact("Criterion", one_line(criterion.run), "code")
    if criterion.before:
        why = f", matching {one_line(criterion.before_matches)}" if criterion.before_matches else ""
        yield Fact("Criterion", f"before: {_outcome(criterion.before)}{why}")
    if criterion.after and not status.registration.no_test:
        yield Fact("Criterion", f"after:  {_outcome(criterion.after)}", _tone(criterion.after))
    if criterion.sealed:
        yield Fact("Criterion", f"sealed from the builder: {listed(criterion.sealed, 20)}")
    if criterion.written and status.latest:
        yield Fact("Criterion", "the work wrote its own criterion", "warn")
    for gate in review.gates:
        yield Fact("Gates", f"{gate.name}: {_outcome(gate)}", _tone(gate))
    if review.gates and all(gate.tests is None for gate in review.gates):
        unnoticed = "work that ends the tests early, or switches some off, can't be noticed"
        yield Fact("Gates", f"None lists its tests, so {unnoticed}.", "warn")
    if review.gates and not status.evidence.verified:
        yield Fact("Gates", "These have run in the workspace, but not on the staged tree.", "warn")
    if controls := status.evidence.controls:
        yield from (Fact("Controls", sentence) for sentence in controls.sentences())


def _outcome(result: Result) -> str:
    plain = result.verdict is Verdict.PASS and not result.cause
    verdict = f"{result.verdict if plain else result} in {spoken(result.seconds)}"
    return " ".join([f"{verdict}.", *result.notes]) if result.notes else verdict


def _tone(result: Result) -> Tone:
    has_caveat = result.flaky or result.known_failures
    return "good" if result.verdict is Verdict.PASS and not has_caveat else "warn"


def _build_facts(status: Status) -> Iterator[Fact]:
    if status.attempts.used or not status.registration.rounds:
        yield Fact("Attempts", str(status.attempts.used))
    if status.spending:
        yield Fact("Cost", str(total(status.spending)))
    yield Fact(
        "Sandbox",
        status.candidates.sandbox or "none",
        "warn" if status.candidates.sandbox == "none" else "plain",
    )
    if status.attempts.override:
        yield Fact(
            "Autonomy", f"you overrode the agent's ceiling: {status.attempts.override}", "warn"
        )
    if status.latest:
        yield from (Fact("Notes", note, "warn") for note in status.latest.work.notes)


def remarks(file: FileDiff) -> list[str]:
    """Return notes on a file that its diff lines don't show, such as that it is binary."""
    found = [file.happening, "" if file.changes else "unchanged"]
    if file.binary:
        found.append("has NUL bytes" if file.hunks or file.cut else "binary, not shown")
    if file.unwitnessed:
        found.append("untested lines are marked ?" if file.hunks else "no test covers this change")
    return list(filter(None, found))


def about(occurrence: Occurrence) -> str:
    """Say where a finding is, and which rule reported it."""
    finding = occurrence.finding
    return ", ".join(filter(None, (listed(occurrence.items), finding.rule, finding.basis)))


def marked(finding: Finding) -> tuple[str, str, str]:
    """Split a finding's sentence into the text before it, the finding, and the text after it."""
    sentence, text, place = finding.sentence, finding.text, finding.place
    if place is None or place < 0 or not sentence.startswith(text, place):
        place = _find_nth(sentence, text, -place if place and place < 0 else 1)
    if place < 0:
        return f"{sentence} " if sentence else "", text, ""
    return sentence[:place], text, sentence[place + len(text) :]


def _find_nth(sentence: str, text: str, count: int) -> int:
    """Find the nth occurrence. Findings with no position are numbered -1, -2 and so on."""
    place = sentence.find(text)
    for _ in range(count - 1):
        place = max(place, sentence.find(text, place + 1))
    return place
