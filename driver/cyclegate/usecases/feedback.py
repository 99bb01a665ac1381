"""What an attempt is told of the one before it."""

from cyclegate.core import limits
from cyclegate.effects.git import diffs
from cyclegate.usecases.course import Course


def feedback(course: Course) -> str:
    """Empty for a first attempt."""
    status, parts = course.status, []
    if refusal := status.refusal:
        parts.append(f"The last attempt was refused ({refusal.code}). {refusal.message}")
        if refusal.paths:
            parts.append("\n".join(["Paths:", *refusal.paths]))
        if output := course.workshop().outputs.blamed().strip():
            parts.append(f"The end of the failing output:\n{output}")
    if status.note:
        parts.append(f"The owner's note:\n{status.note}")
    if status.work and (diff := _diff(course)):
        parts.append(f"The last change, which has been undone:\n{diff}")
    return "".join(f"{part}\n\n" for part in parts).removesuffix("\n")


def _diff(course: Course) -> str:
    with diffs.patch(course.git, course.work.start, course.work.tree) as patch:
        data = patch.read(limits.FEEDBACK_DIFF_BYTES + 1)
    text = data[: limits.FEEDBACK_DIFF_BYTES].decode(errors="replace").replace("\0", "\ufffd")
    return text.rstrip("\n") + ("\n[cut]" if len(data) > limits.FEEDBACK_DIFF_BYTES else "")
