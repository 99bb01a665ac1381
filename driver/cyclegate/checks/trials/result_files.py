"""Read the JSON that hyperfine, pytest-benchmark, Inspect and promptfoo write, as trials."""

import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import msgspec
from msgspec import Struct, field

from cyclegate.checks.tables import LARGEST, label
from cyclegate.checks.trials.readers import Trial
from cyclegate.errors import BadInput

TOOLS = "hyperfine, pytest-benchmark, Inspect or promptfoo"

_GRADES: dict[object, float] = {"C": 1, "P": 0.5, "I": 0, "N": 0}
"""Inspect's letters for correct, partly correct, incorrect and no answer."""


class ResultFile(NamedTuple):
    trials: list[Trial]
    is_timing: bool


class _Format(Struct):
    is_timing: ClassVar[bool] = False

    def trials(self) -> Iterator[Trial]:
        """Raises ValueError if the file is of no use."""
        raise NotImplementedError


class _Command(Struct):
    command: str
    times: list[float]
    exit_codes: list[int | None] = []


class _Hyperfine(_Format):
    """Each command is an arm, and a run that didn't exit 0 is an errored trial."""

    is_timing = True
    results: list[_Command]

    def trials(self) -> Iterator[Trial]:
        if len({each.command for each in self.results}) < len(self.results):
            raise ValueError("two commands have one name. Give each its own with -n")
        for each in self.results:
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
                yield Trial("pytest-benchmark", each.fullname, seconds)


class _Score(Struct):
    value: bool | float | str

    @property
    def number(self) -> float:
        return _GRADES[self.value] if self.value in _GRADES else float(self.value)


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
        scorer = next((name for each in self.samples for name in each.scores or ()), "")
        for each in self.samples:
            score = None if each.error else (each.scores or {}).get(scorer)
            yield Trial("Inspect", str(each.id), score.number if score else None)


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
        digest = hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()
        return f"{self.description or msgspec.json.encode(self.vars).decode()} {digest[:8]}"


class _Output(Struct, rename="camel"):
    provider: _Named
    prompt: _Named
    test_case: _Case
    score: float
    grading_result: Any = None
    failure_reason: int | None = None
    """0 for a pass, 1 for a failed assertion, and 2 for an error. Older versions lack it."""

    @property
    def is_error(self) -> bool:
        return not self.grading_result if self.failure_reason is None else self.failure_reason == 2


class _Outputs(Struct):
    results: list[_Output]


class _Promptfoo(_Format):
    """Each test is a task. The arm is the provider, the prompt, or both if both vary."""

    results: _Outputs

    def trials(self) -> Iterator[Trial]:
        outputs = self.results.results
        providers = [each.provider.label or each.provider.id for each in outputs]
        prompts = [each.prompt.label for each in outputs]
        varying = [names for names in (providers, prompts) if len(set(names)) > 1] or [providers]
        for each, *names in zip(outputs, *varying, strict=True):
            score = None if each.is_error else each.score
            yield Trial(label(": ".join(names)), each.test_case.name, score)


def read_result_file(text: str, name: str) -> ResultFile | None:
    """Return the trials in a tool's file, or None if no known tool wrote the text."""
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.MsgspecError, RecursionError):
        return None
    if not (kind := _format_of(document)):
        return None
    try:
        trials = list(msgspec.convert(document, kind).trials())
    except ValueError as error:
        raise BadInput(f"{name} is refused: {error}.") from None
    if not trials or not all(abs(trial.score or 0) <= LARGEST for trial in trials):
        raise BadInput(f"{name} is refused: it has no results, or one that isn't a finite number.")
    return ResultFile(trials, kind.is_timing)


def _format_of(document: dict[str, Any]) -> type[_Format] | None:
    match document:
        case {"results": [{"command": _, "times": _}, *_]}:
            return _Hyperfine
        case {"machine_info": _, "benchmarks": _}:
            return _PytestBenchmark
        case {"eval": _, "status": _}:
            return _Inspect
        case {"results": {"results": _}}:
            return _Promptfoo
    return None
