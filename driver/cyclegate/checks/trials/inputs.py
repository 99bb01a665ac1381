"""Judging a file of trials, or of scores."""

import os
from collections.abc import Sequence
from pathlib import Path

from cyclegate.checks.tables import label
from cyclegate.checks.trials import gain, scores
from cyclegate.checks.trials.rows import read_marks, read_trials
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_text


def current_attempt() -> int:
    """Zero at a cycle's baseline, and outside a cycle."""
    attempt = os.environ.get("CYCLEGATE_ATTEMPT") or "0"
    if not attempt.isdecimal() or len(attempt) > 9:
        raise BadInput(f"$CYCLEGATE_ATTEMPT is {attempt!r}, which isn't a count. Unset it.")
    return int(attempt)


def check_gain(path: Path, question: gain.Question) -> gain.Gain:
    arms = (question.baseline, question.candidate)
    trials = read_trials(read_text(path, limits.TABLE_BYTES), str(path), arms, question.candidates)
    return gain.judge(trials, question)


def check_scores(path: Path, controls: Sequence[str], excluded: Sequence[str]) -> scores.Scorecard:
    controls, excluded = [*map(label, controls)], [*map(label, excluded)]
    marks = read_marks(read_text(path, limits.TABLE_BYTES), str(path), [*controls, *excluded])
    return scores.judge(marks, controls, excluded)
