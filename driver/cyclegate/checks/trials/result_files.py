"""Run `check gain` on files: a table of trials, or the JSON that a benchmark tool wrote.

Each tool's format is a struct with the fields that are needed, and a method that yields its trials.
"""

import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from cyclegate.checks.arms import require_arms
from cyclegate.checks.tables import LARGEST, label, quoted
from cyclegate.checks.trials.flaws import finding
from cyclegate.checks.trials.gain import Comparison, Gain, judge
from cyclegate.checks.trials.readers import Trial, read_trials
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import listed

_TOOLS = "hyperfine, pytest-benchmark, Inspect or promptfoo"

_GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
"""Inspect's named scores. Its letters mean correct, partly correct, incorrect and no answer."""


class ResultFile(NamedTuple):
    trials: list[Trial]
    is_timing: bool
    may_be_cut_short: bool
    how_to_keep_samples: str = ""
    """If the file has only summaries of its samples, the tool's flag that would keep them."""


def check_file(path: Path, comparison: Comparison) -> Gain:
    """Test the trials in a table or a tool's result file that has both arms."""
    text, arms = _read(path), (comparison.baseline, comparison.candidate)
    if not (file := read_result_file(text, str(path))):
        trials = read_trials(text, str(path), arms, comparison.candidates)
        return judge(trials, replace(comparison, may_be_cut_short=_is_pipe(path)))
    found = list(dict.fromkeys(trial.arm for trial in file.trials))
    if len(found) == 1:
        raise BadInput(f"{path} has one arm. Give two files: the baseline's, then the candidate's.")
    require_arms(arms, dict.fromkeys(found), str(path))
    if len(found) > comparison.candidates + 1:
        raise BadInput(
            f"{path} is refused: it has the arms {listed(found)}. "
            f"Count every candidate that was tried: --candidates {len(found) - 1}."
        )
    return judge(file.trials, _suited_to(comparison, file))


def check_files(baseline: Path, candidate: Path, comparison: Comparison) -> Gain:
    """Test one run of a tool against another."""
    old, new = _load_result_file(baseline), _load_result_file(candidate)
    if old.is_timing != new.is_timing:
        raise BadInput(f"{baseline} and {candidate} can't be compared: only one has timings.")
    trials = _as_arm(old, comparison.baseline) + _as_arm(new, comparison.candidate)
    result = judge(trials, _suited_to(comparison, old))
    for path, file in ((baseline, old), (candidate, new)):
        if result.reason == "too-few" and file.how_to_keep_samples:
            text = f"{path} has only means, and no samples. {file.how_to_keep_samples}."
            return replace(result, findings=[finding("too-few", str(path), text)])
    return result


def _read(path: Path) -> str:
    if path.suffix == ".eval":
        raise BadInput(f"{path} is an archive. Convert it: `inspect log dump {path} > log.json`.")
    return read_text(path, limits.TABLE_BYTES)


def _load_result_file(path: Path) -> ResultFile:
    if file := read_result_file(_read(path), str(path)):
        return file
    raise BadInput(f"{path} isn't a whole JSON file from {_TOOLS}. Give a table as one file.")


def _as_arm(file: ResultFile, arm: str) -> list[Trial]:
    """Put all of a file's trials in one arm. If it has several of its own, they become tasks."""
    has_several = len({trial.arm for trial in file.trials}) > 1
    return [
        Trial(arm, f"{trial.arm}: {trial.task}" if has_several else trial.task, trial.score)
        for trial in file.trials
    ]


def _suited_to(comparison: Comparison, file: ResultFile) -> Comparison:
    is_lower = comparison.lower_is_better or file.is_timing
    return replace(comparison, lower_is_better=is_lower, may_be_cut_short=file.may_be_cut_short)


def _is_pipe(path: Path) -> bool:
    mode = os.stat(sys.stdin.fileno() if str(path) == "-" else path).st_mode
    return not stat.S_ISREG(mode)


def read_result_file(text: str, name: str) -> ResultFile | None:
    """Return the trials in a tool's file, or None if no known tool wrote the text."""
    try:
        # Unlike msgspec, this parser accepts NaN and half a surrogate pair, which tools do write.
        document = json.loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None
    if not (kind := _format_of(document)):
        return None
    try:
        results = msgspec.convert(document, kind)
        trials = list(results.trials())
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is refused: {error}.") from None
    if not trials or not all(abs(trial.score or 0) <= LARGEST for trial in trials):
        raise BadInput(f"{name} is refused: it has no results, or one that isn't a finite number.")
    return ResultFile(trials, kind.is_timing, kind.may_be_cut_short, results.how_to_keep_samples())


class _Format(Struct):
    is_timing: ClassVar[bool] = False
    may_be_cut_short: ClassVar[bool] = False
    """Whether an interrupted run writes a file that looks like a whole one."""

    def trials(self) -> Iterator[Trial]:
        """Yield the trials. Raises ValueError if the results can't be used."""
        raise NotImplementedError

    def how_to_keep_samples(self) -> str:
        return ""


class _Command(Struct):
    command: str
    times: list[float] = []
    exit_codes: list[int | None] = []


class _Hyperfine(_Format):
    """Each command is an arm, and a run that didn't exit 0 is an errored trial."""

    is_timing = True
    results: list[_Command]

    def trials(self) -> Iterator[Trial]:
        if len({each.command for each in self.results}) < len(self.results):
            raise ValueError("two commands have one name. Give each its own with -n")
        for each in self.results:
            if not each.times:
                raise ValueError("it has summaries, and no times. Write it with --export-json")
            codes = each.exit_codes or [0] * len(each.times)
            for seconds, code in zip(each.times, codes, strict=True):
                yield Trial(label(each.command), "time", seconds if code == 0 else None)


class _Stats(Struct):
    mean: float
    data: list[float] = []


class _Benchmark(Struct):
    fullname: str
    stats: _Stats


class _PytestBenchmark(_Format):
    """Each test is a task. A file that was saved without the rounds has only their mean."""

    is_timing = True
    benchmarks: list[_Benchmark]

    def trials(self) -> Iterator[Trial]:
        for each in self.benchmarks:
            for seconds in each.stats.data or [each.stats.mean]:
                yield Trial("pytest-benchmark", label(each.fullname), seconds)

    def how_to_keep_samples(self) -> str:
        if all(each.stats.data for each in self.benchmarks):
            return ""
        return "Write it with --benchmark-json, or add --benchmark-save-data"


class _Score(Struct):
    value: bool | float | str

    @property
    def number(self) -> float:
        return float(_GRADES.get(str(self.value).lower(), self.value))


class _Sample(Struct):
    id: int | str
    scores: dict[str, _Score] | None = None
    error: Any = None


class _Inspect(_Format):
    """Each sample is a task, each epoch is a trial, and the first scorer gives the score."""

    status: str
    samples: list[_Sample] = []

    def trials(self) -> Iterator[Trial]:
        if self.status != "success":
            raise ValueError(f"the run's status is {self.status}. Run it to the end")
        if not self.samples:
            raise ValueError("it has no samples. Run it without --no-log-samples or --header-only")
        scorer = next((name for each in self.samples for name in each.scores or ()), "")
        for each in self.samples:
            score = None if each.error else (each.scores or {}).get(scorer)
            yield Trial("Inspect", label(str(each.id)), score.number if score else None)


class _Named(Struct):
    id: str = ""
    label: str = ""


class _Case(Struct):
    description: str = ""
    vars: Any = None
    checks: Any = field(default=None, name="assert")

    @property
    def name(self) -> str:
        """Identifies the case by its content, since --repeat gives each repeat a new index."""
        content = json.dumps([self.description, self.vars, self.checks], sort_keys=True)
        title = self.description or json.dumps(self.vars, ensure_ascii=False, sort_keys=True)
        return label(f"{title} {hashlib.sha256(content.encode()).hexdigest()[:8]}")


class _Grading(Struct, rename="camel"):
    """The outcome of a test's assertions, or of one of them."""

    metadata: dict[str, Any] | None = None
    component_results: "list[_Grading] | None" = None

    @property
    def has_grader_error(self) -> bool:
        """Whether a grading model gave no answer, which promptfoo scores as a failed assertion."""
        is_own = bool(self.metadata and self.metadata.get("graderError"))
        return is_own or any(each.has_grader_error for each in self.component_results or ())


class _Output(Struct, rename="camel"):
    provider: _Named
    prompt: _Named
    test_case: _Case
    prompt_idx: int
    """The number of its combination of provider and prompt."""
    score: float
    grading_result: _Grading | None = None
    failure_reason: int | None = None
    """0 for a pass, 1 for a failed assertion, and 2 for an error. Older versions lack it."""

    @property
    def is_error(self) -> bool:
        if self.grading_result and self.grading_result.has_grader_error:
            return True
        if self.failure_reason is None:
            return not self.grading_result
        return self.failure_reason == 2


class _Outputs(Struct):
    results: list[_Output]


class _Promptfoo(_Format):
    """Each test is a task. The arm is the provider, the prompt, or both if both vary."""

    may_be_cut_short = True
    results: _Outputs

    def trials(self) -> Iterator[Trial]:
        outputs = self.results.results
        providers = [each.provider.label or each.provider.id for each in outputs]
        prompts = [each.prompt.label for each in outputs]
        varying = [names for names in (providers, prompts) if len(set(names)) > 1] or [providers]
        numbers: dict[str, int] = {}
        for each, *names in zip(outputs, *varying, strict=True):
            arm = label(": ".join(names))
            if numbers.setdefault(arm, each.prompt_idx) != each.prompt_idx:
                raise ValueError(
                    f"two providers or prompts make up the arm {quoted(arm)}. Give each a `label`"
                )
            yield Trial(arm, each.test_case.name, None if each.is_error else each.score)


def _format_of(document: object) -> type[_Format] | None:
    match document:
        case {"results": [{"command": _, "times": _} | {"command": _, "mean": _}, *_]}:
            return _Hyperfine
        case {"machine_info": _, "benchmarks": _}:
            return _PytestBenchmark
        case {"eval": _, "status": _}:
            return _Inspect
        case {"results": {"results": _}}:
            return _Promptfoo
    return None
