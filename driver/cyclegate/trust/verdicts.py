"""The verdicts that a check can give, and how they combine."""

import hashlib
from collections.abc import Sequence
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType

from cyclegate.config.commands import CRITERION


class Verdict(StrEnum):
    """A check's verdict. They are listed from best to worst."""

    PASS = "pass"
    NOT_APPLICABLE = "not-applicable"
    NEEDS_ADJUDICATION = "needs-adjudication"
    FAIL = "fail"
    UNSCORABLE = "unscorable"
    ERROR = "error"

    @property
    def clear(self) -> bool:
        """Whether the check found no fault."""
        return self in (Verdict.PASS, Verdict.NOT_APPLICABLE)

    @property
    def verb(self) -> str:
        """What a check with this verdict did, to follow its name in a sentence."""
        return {
            Verdict.PASS: "passed",
            Verdict.NOT_APPLICABLE: "didn't apply",
            Verdict.NEEDS_ADJUDICATION: "had findings to rule on",
            Verdict.FAIL: "failed",
            Verdict.UNSCORABLE: "couldn't score the result",
            Verdict.ERROR: "ended in an error",
        }[self]


def worst(*verdicts: Verdict) -> Verdict:
    """Return the worst of one or more verdicts."""
    return max(verdicts, key=list(Verdict).index)


class Finding(Struct, frozen=True, kw_only=True):
    """One occurrence of something that a check objects to."""

    text: str
    sentence: str = ""
    basis: str = ""
    item: str = ""
    """The file or row that it is in."""
    start: int | None = None
    end: int | None = None
    """Its position in the item, in code points."""
    place: int | None = None
    """Its position in the sentence, in code points."""
    rule: str = ""
    """The rule and its version, such as ``names/1``."""
    source: str = ""
    """A digest of the facts that the text was checked against."""
    key_span: tuple[int, int] | UnsetType = UNSET
    """The span of the sentence that identifies the finding, if that is only a part of ``text``."""

    @property
    def key(self) -> str:
        """The finding's key in rulings. A new sentence, source or rule needs a new ruling."""
        import json  # An idle tick doesn't load it.

        text, place = self.text, self.place
        if self.key_span is not UNSET:
            place, end = self.key_span
            text = self.sentence[place:end]
        parts = [self.rule, self.source, self.sentence, text, place]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Interval(Struct, frozen=True):
    """A confidence interval."""

    low: float
    high: float
    confidence: float


class Measurement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The figures of a gain that `check gain` tested, whether or not it passed."""

    effect: float
    """How much better the work is, in the score's unit. Positive is better, even for timings."""
    p_value: float
    k: int
    """How many candidates the test allowed for."""
    baseline: float
    candidate: float
    """The two arms' mean scores."""
    interval: Interval | None = None
    lower_is_better: bool = False
    may_be_partial: bool = False
    """Whether the trials were piped in without a count, so a crash could have cut them short."""

    def share(self, amount: float) -> float | None:
        """Return an amount, such as the effect, as a share of the baseline's mean."""
        return amount / abs(self.baseline) if self.baseline else None

    def amount(self, amount: float) -> str:
        """Format an amount as a percentage of the baseline, or as it is if the baseline is 0."""
        share = self.share(amount)
        return f"{amount:+.3g}" if share is None else f"{share:+.1%}"


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the log keeps of one run of a check. It never includes the raw output."""

    name: str
    verdict: Verdict
    exit: int
    seconds: float
    timed_out: bool = False
    tests: int | None = None
    """The number of tests in its JUnit report, if it wrote one."""
    cause: str = ""
    """The cause of the verdict, if the exit code doesn't explain it."""
    notes: tuple[str, ...] = ()
    known_failures: tuple[str, ...] = ()
    """The tests that failed, and were tolerated because they also fail on the base."""
    flaky: tuple[str, ...] = ()
    """What failed and then passed in a rerun: tests, or the gate itself if it names none."""
    gain: Measurement | None = None

    def __str__(self) -> str:
        return f"{self.verdict} ({self.why})"

    @property
    def why(self) -> str:
        """The cause of the verdict, or else the exit code."""
        return self.cause or f"exit {self.exit}"

    @property
    def ending(self) -> str:
        """Words to follow the check's name, such as ``failed (exit 1)``."""
        return f"{self.verdict.verb} ({self.why})"


def verdict_of_exit(code: int) -> Verdict:
    """Return the verdict that an exit code gives.

    126 and 127 mean that a program couldn't start, and 128 + N or -N that signal N ended it. Those
    are errors, because they say nothing about the work.
    """
    if code == 0:
        return Verdict.PASS
    return Verdict.ERROR if code < 0 or 126 <= code <= 128 + 64 else Verdict.FAIL


def may_continue(result: Result) -> bool:
    """Return whether the next check may run. Only a gate may be not applicable."""
    if result.verdict is Verdict.NOT_APPLICABLE:
        return result.name != CRITERION
    return result.verdict in (Verdict.PASS, Verdict.NEEDS_ADJUDICATION)


def meets_baseline(verdict: Verdict, before: str) -> bool:
    """Return whether the criterion's verdict without the work matches ``acceptance.before``."""
    if before == "fail":
        return verdict in (Verdict.FAIL, Verdict.NEEDS_ADJUDICATION)
    return verdict is Verdict.PASS


def overall(results: Sequence[Result]) -> Verdict:
    """Return the combined verdict of the criterion, if the cycle has one, and the gates.

    It is ``unscorable``, and not a pass, if nothing objected but no gate applied.
    """
    if objections := {result.verdict for result in results if not result.verdict.clear}:
        return Verdict.ERROR if objections == {Verdict.ERROR} else Verdict.FAIL
    gates = [result.verdict for result in results if result.name != CRITERION]
    is_checked = Verdict.PASS in gates and all(map(may_continue, results))
    return Verdict.PASS if is_checked else Verdict.UNSCORABLE
