"""What a build gets from earlier work: ``$CYCLEGATE_FEEDBACK``, and in a revision, its files."""

from cyclegate.config import limits
from cyclegate.config.expectations import Mutants
from cyclegate.engine import findings, sealing
from cyclegate.engine.context import CycleContext
from cyclegate.git import diffs
from cyclegate.lifecycle import events as ev
from cyclegate.text import counted, one_line, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Reason

_BEFORE_ANY_CHECK = (Code.OUT_OF_BOUNDS, Code.NO_CHANGE, Code.CONFLICT)
"""The refusals whose messages can't quote a command that could read the sealed files."""


def starting_tree(context: CycleContext) -> Oid:
    """Return the tree that a build starts from: the base, or in a revision, the draft's work.

    If that work conflicts with the base, the build starts from the base and is shown the diff.
    """
    revision = None if context.status.is_reproducing else context.status.revision
    if revision is None:
        return context.start
    tree, conflicts = context.merge(revision.work)
    return context.start if conflicts else tree


def feedback(context: CycleContext) -> str:
    """Describe the last attempt and why it was refused. Empty for a first attempt."""
    status, parts = context.status, [_earlier_rounds(context)]
    is_sealed = bool(context.cycle.acceptance.sealed)
    if refusal := status.refusal and _redacted(context, status.refusal):
        what = "round was dropped" if status.round > 1 else "attempt was refused"
        parts.append(f"The last {what} ({refusal.code}). {refusal.message}")
        if refusal.paths:
            parts.append("\n".join(["Paths:", *refusal.paths]))
        if not is_sealed and (output := context.factory().outputs.blamed().strip()):
            parts.append(f"The end of the failing output:\n{output}")
    if not is_sealed:
        parts.append(bullets("Findings that the owner ruled real:", *_real_findings(context)))
    if status.note:
        parts.append(f"The owner's note:\n{status.note}")
    first, work = starting_tree(context), status.work
    revised = status.revision.work if status.revision and first != context.start else None
    if revised:
        heading = "You are revising a draft. Go on from its change, which is already in the files"
        parts.append(_diff_section(context, heading, revised))
    if work and work != revised:
        which = "was cut short, and has" if status.was_cut_short else "has"
        last = ev.Work(first, work.tree) if revised and work.start == context.start else work
        parts.append(_diff_section(context, f"The last change, which {which} been undone", last))
    return paragraphs(*parts)


def _redacted(context: CycleContext, reason: Reason) -> Reason:
    """Return as much of a reason as the builder may read."""
    if not context.cycle.acceptance.sealed or reason.code in _BEFORE_ANY_CHECK:
        return reason
    return Reason(reason.code, "The details are withheld, because the cycle has sealed files.")


def _earlier_rounds(context: CycleContext) -> str:
    """List what the latest rounds tried, and how they scored."""
    finished = context.status.rounds.finished if context.status.round else ()
    lines = []
    for each in finished[-limits.FEEDBACK_ROUNDS :]:
        outcome = f"dropped ({each.reason.code})" if each.reason else "kept"
        gain = f", gain {each.gain.amount(each.gain.effect)}" if each.gain else ""
        line = f"Round {each.number}: {outcome}{gain}. {each.summary or ''}".strip()
        lines.append(line[: limits.FEEDBACK_ROUND_LENGTH])
    return bullets("The latest rounds. Each was judged against the last one that was kept:", *lines)


def _diff_section(context: CycleContext, heading: str, work: ev.Work) -> str:
    diff, is_cut = work_diff(context, limits.FEEDBACK_DIFF_BYTES, work)
    return diff and f"{heading}:\n{diff}" + "\n[cut]" * is_cut


def work_diff(context: CycleContext, size: int, work: ev.Work | None = None) -> tuple[str, bool]:
    """Return up to ``size`` bytes of the work's diff, and whether it was cut there."""
    work = work or context.work
    old, new = (sealing.visible(context, tree) for tree in (work.start, work.tree))
    with diffs.patch(context.git, old, new) as patch:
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


def _real_findings(context: CycleContext) -> list[str]:
    latest = {each.key: each for each in context.status.rulings}
    real = {key: each.reason for key, each in latest.items() if each.ruling == "real"}
    blobs = context.status.findings if real else ()
    found = {each.key: each for each in findings.load(context.git, blobs)}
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
