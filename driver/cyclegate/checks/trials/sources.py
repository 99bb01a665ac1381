"""Where the trials of `check gain` come from: one file, a file for each arm, or its own runs."""

import os
import stat
import sys
from pathlib import Path

from msgspec.structs import replace

from cyclegate.checks.arms import require_arms
from cyclegate.checks.trials.gain import Comparison, Gain, judge
from cyclegate.checks.trials.readers import Trial, read_trials
from cyclegate.checks.trials.result_files import TOOLS, ResultFile, read_result_file
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import listed


def check_file(path: Path, comparison: Comparison) -> Gain:
    """Test the trials in a table or a tool's result file that has both arms."""
    text, arms = _read(path), (comparison.baseline, comparison.candidate)
    if not (file := read_result_file(text, str(path))):
        trials = read_trials(text, str(path), arms, comparison.candidates)
        return judge(trials, replace(comparison, is_piped=_is_pipe(path)))
    found = list(dict.fromkeys(trial.arm for trial in file.trials))
    if len(found) == 1:
        raise BadInput(f"{path} has one arm. Give two files: the baseline's, then the candidate's.")
    require_arms(arms, dict.fromkeys(found), str(path))
    if len(found) > comparison.candidates + 1:
        raise BadInput(
            f"{path} is refused: it has the arms {listed(found)}. "
            f"Count every candidate that was tried: --candidates {len(found) - 1}."
        )
    return judge(file.trials, _directed(comparison, file))


def check_files(baseline: Path, candidate: Path, comparison: Comparison) -> Gain:
    """Test one run of a tool against another."""
    old, new = _result_file(baseline), _result_file(candidate)
    if old.is_timing != new.is_timing:
        raise BadInput(f"{baseline} and {candidate} can't be compared: only one has timings.")
    trials = _as_arm(old, comparison.baseline) + _as_arm(new, comparison.candidate)
    return judge(trials, _directed(comparison, old))


def _read(path: Path) -> str:
    if path.suffix == ".eval":
        raise BadInput(f"{path} is an archive. Convert it: `inspect log dump {path} > log.json`.")
    return read_text(path, limits.TABLE_BYTES)


def _result_file(path: Path) -> ResultFile:
    if file := read_result_file(_read(path), str(path)):
        return file
    raise BadInput(f"{path} isn't a whole JSON file from {TOOLS}. Give a table as one file.")


def _as_arm(file: ResultFile, arm: str) -> list[Trial]:
    """Put all of a file's trials in one arm. If it has several of its own, they become tasks."""
    has_several = len({trial.arm for trial in file.trials}) > 1
    return [
        Trial(arm, f"{trial.arm}: {trial.task}" if has_several else trial.task, trial.score)
        for trial in file.trials
    ]


def _directed(comparison: Comparison, file: ResultFile) -> Comparison:
    return replace(comparison, lower_is_better=comparison.lower_is_better or file.is_timing)


def _is_pipe(path: Path) -> bool:
    mode = os.stat(sys.stdin.fileno() if str(path) == "-" else path).st_mode
    return not stat.S_ISREG(mode)
