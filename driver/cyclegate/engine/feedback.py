"""What a build gets from earlier work: ``$CYCLEGATE_FEEDBACK``, and in a revision, its files."""

from collections.abc import Iterator

from cyclegate.config import limits
from cyclegate.config.expectations import Mutants
from cyclegate.engine import findings, owners_edits, sealing
from cyclegate.engine.terms import Terms
from cyclegate.git import diffs, history
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.decision import Decision
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted, one_line, well_formed
from cyclegate.trust.reasons import Code, Reason

_BEFORE_ANY_CHECK = (Code.OUT_OF_BOUNDS, Code.NO_CHANGE, Code.CONFLICT)
"""The refusals whose messages can't quote a command that could read the sealed files."""


def feedback(terms: Terms, status: Status) -> str:
    """Describe the last attempt and why it was refused. Empty for a first attempt."""
    parts = [_earlier_rounds(status), *_last_refusal(terms, status)]
    if not terms.cycle.acceptance.sealed:
        real = _real_findings(terms.git, status.decision)
        parts.append(bullets("Findings that the owner ruled real:", *real))
    return paragraphs(*parts, *answers(status.decision), *_earlier_work(terms, status))


def answers(decision: Decision) -> Iterator[str]:
    """Yield what the owner has said: the reply to each question, and any other note."""
    for each in decision.answers:
        yield f"An earlier run stopped. {each.question}\nThe owner's answer:\n{each.reply}"
    note = decision.note or ""
    for each in decision.answers:
        note = f"\n{note}\n".replace(f"\n{each.reply}\n", "\n").strip()
    if note:
        yield f"The owner's note:\n{note}"


def _last_refusal(terms: Terms, status: Status) -> Iterator[str]:
    """Yield as much of the last refusal as the builder may read."""
    if (refusal := status.refusal) is None:
        return
    is_sealed = bool(terms.cycle.acceptance.sealed)
    if is_sealed and refusal.code not in _BEFORE_ANY_CHECK:
        withheld = "The details are withheld, because the cycle has sealed files."
        refusal = Reason(refusal.code, withheld)
    what = "round was dropped" if status.round > 1 else "attempt was refused"
    if status.definition.is_reproducing and status.attempts.rewrites and not status.attempts.used:
        what = "test was discarded, and you are to write it afresh"
    yield f"The last {what} ({refusal.code}). {refusal.message}"
    if refusal.paths:
        yield "\n".join(["Paths:", *refusal.paths])
    if not is_sealed and (output := terms.project.read_output(status.failing_output).strip()):
        yield f"The end of the failing output:\n{output}"


def _earlier_rounds(status: Status) -> str:
    """List what the latest rounds tried, and how they scored."""
    finished = status.rounds.finished if status.round else ()
    lines = []
    for each in finished[-limits.FEEDBACK_ROUNDS :]:
        outcome = f"dropped ({each.reason.code})" if each.reason else "kept"
        gain = f", gain {each.gain.amount(each.gain.effect)}" if each.gain else ""
        line = f"Round {each.number}: {outcome}{gain}. {each.summary or ''}".strip()
        lines.append(line[: limits.FEEDBACK_ROUND_LENGTH])
    return bullets("The latest rounds. Each was judged against the last one that was kept:", *lines)


def _earlier_work(terms: Terms, status: Status) -> Iterator[str]:
    """Yield the diffs of the draft that is being revised, and of the last attempt."""
    decision, revised = status.decision, None
    first = owners_edits.revised_tree(terms, decision)
    if decision.edits and not status.definition.is_reproducing:
        for edit in decision.edits:
            yield _diff_section(terms, "The owner made this edit. Keep its lines as they are", edit)
    if decision.revision and first:
        revised = decision.revision.work
        heading = "You are revising a draft. Go on from its change, which is already in the files"
        yield _diff_section(terms, heading, revised)
    if status.latest is None or status.latest.work == revised:
        return
    last = status.latest.work
    if not history.has_all(terms.git, [last.start, last.tree]):
        return  # Refused work stays in the clone that made it.
    if first and last.start == terms.start:
        last = ev.Work(first, last.tree)
    which = "was cut short, and has" if status.latest.was_cut_short else "has"
    yield _diff_section(terms, f"The last change, which {which} been undone", last)


def _diff_section(terms: Terms, heading: str, work: ev.Work) -> str:
    diff, is_cut = work_diff(terms, work, limits.FEEDBACK_DIFF_BYTES)
    if not diff:
        return ""
    return f"{heading}:\n{diff}\n[cut]" if is_cut else f"{heading}:\n{diff}"


def work_diff(terms: Terms, work: ev.Work, size: int) -> tuple[str, bool]:
    """Return up to ``size`` bytes of the work's diff, and whether it was cut there."""
    old, new = sealing.visible(terms, work.start), sealing.visible(terms, work.tree)
    with diffs.patch(terms.git, old, new) as patch:
        data = patch.read(size + 1)
    text = data[:size].decode(errors="replace").replace("\0", "\ufffd")
    return text.rstrip("\n"), len(data) > size


def mutant_instructions(wanted: Mutants) -> str:
    """Tell a builder how to write the mutants that its cycle asks for."""
    return (
        f"Add at least {counted(wanted.least, 'mutant')} to {wanted.file}. Each is a different "
        f"edit, within {', '.join(wanted.allow)}, that removes one behaviour, so that the "
        f"{wanted.check or 'criterion'} check fails. None may edit that check's own files.\n\n"
        '[[mutants]]\nname = "what it removes"\npath = "the/file"\n'
        'find = "text that the file has exactly once"\nreplace = "what takes its place"\n'
    )


def _real_findings(git: Git, decision: Decision) -> list[str]:
    latest = {each.key: each for each in decision.rulings}
    real = {key: each.reason for key, each in latest.items() if each.ruling == "real"}
    blobs = decision.findings if real else ()
    found = {each.key: each for each in findings.load(git, blobs)}
    return [
        ": ".join(filter(None, [found[key].item, found[key].text])) + f" ({reason})"
        for key, reason in real.items()
        if key in found
    ]


def paragraphs(*parts: str) -> str:
    return well_formed("".join(f"{part}\n\n" for part in parts if part).removesuffix("\n"))


def bullets(heading: str, *items: str) -> str:
    shown = items[: limits.REASON_PATHS]
    more = [f"and {len(items) - len(shown)} more"] * (len(items) > len(shown))
    return "\n- ".join([heading, *map(one_line, shown), *more]) if items else ""
