"""The model of a cycle file, which describes one change before the work exists."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from cyclegate.config import commands, limits
from cyclegate.config.expectations import Expectation, Mutants
from cyclegate.config.fields import (
    Command,
    Count,
    Duration,
    Flag,
    Line,
    Many,
    Path,
    Pattern,
    Regex,
    Runs,
    Table,
    Text,
    exactly_one,
)
from cyclegate.config.patterns import clean_path
from cyclegate.config.upserts import as_item


def require_room_for_files(command: commands.Command) -> commands.Command:
    """Return the command. Raises ValueError if ``{files}`` can't be filled in safely."""
    if not commands.can_take_files(command):
        raise ValueError("{files} must be a word of its own, with no quotes. Its names get quoted")
    return command


class Acceptance(Runs):
    run: Command
    files: Many[Path] = ()
    sealed: Many[Pattern] = ()
    """Files that are frozen like ``files``, and that only the checks can read."""
    written: Many[Path] = ()
    tests: Many[Pattern] = ()
    """Where the cycle's agent may add the test that reproduces the goal, before it builds."""
    before: Literal["fail", "pass"] = "fail"
    before_matches: Regex | None = None
    junit: Flag = False
    drops: Many[Line] = ()

    @model_validator(mode="after")
    def _check_no_file_in_both(self) -> Self:
        if both := sorted(set(self.files) & set(self.written)):
            raise ValueError(f"{both[0]!r} is in both files and written. Keep it in one")
        return self

    @model_validator(mode="after")
    def _check_tests_exclude_other_keys(self) -> Self:
        if self.tests:
            require_room_for_files(self.run)
            if self.files or self.written or self.before_matches or self.before != "fail":
                raise ValueError("tests can't go with files, written, before or before_matches")
        return self


class Build(Runs):
    run: Command | None = None
    agent: Line | None = None
    timeout: Duration = 1800

    @model_validator(mode="after")
    def _check_one_builder(self) -> Self:
        exactly_one(self, "run", "agent")
        if self.agent and (self.network or self.pass_env):
            raise ValueError("an agent's network and pass_env are the policy's. Remove them here")
        return self


def _validate_upsert(value: Any) -> str | dict[str, Any]:
    return clean_path(value) if isinstance(value, str) else as_item(value)


class Record(Runs):
    path: Path
    append: Text | None = None
    write: Text | None = None
    run: Command | None = None
    upsert: (
        Annotated[
            str | dict[str, Any],
            PlainValidator(_validate_upsert, json_schema_input_type=str | dict[str, Any]),
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        exactly_one(self, "append", "write", "run", "upsert")
        return self


class Cycle(Table):
    format: Literal[1] = 1
    title: Line
    goal: Text = ""
    allow: Annotated[Many[Pattern], Field(min_length=1)]
    after: Many[Line] = ()
    on: Line | None = None
    """The cycle on whose draft this one is built."""
    attempts: Count | None = None
    rounds: Annotated[int, Field(strict=True, ge=1, le=limits.ROUNDS)] | None = None
    """How many builds to run, each on top of the last one that passed."""
    patience: Count | None = None
    """End the rounds early once this many in a row have been dropped."""
    every: Duration | None = None
    acceptance: Acceptance
    build: Build | None = None
    records: Many[Record] = ()
    controls: Many[Expectation] = ()
    mutants: Mutants | None = None

    @model_validator(mode="after")
    def _check_recurring_has_build(self) -> Self:
        if self.every is not None and self.build is None:
            raise ValueError("every: a recurring cycle needs a [build]. Add one")
        if self.every is not None and self.on:
            raise ValueError("on: a recurring cycle can't be a step of a stack. Use `after`")
        return self

    @model_validator(mode="after")
    def _check_rounds(self) -> Self:
        if self.patience and not self.rounds:
            raise ValueError("patience: it ends rounds early, so it needs `rounds`. Add that")
        if self.rounds and (not self.build or self.acceptance.written or self.acceptance.tests):
            raise ValueError("rounds: they need a [build], and no acceptance.written or tests")
        return self

    @model_validator(mode="after")
    def _check_sealed_has_build(self) -> Self:
        if self.acceptance.sealed and (not self.build or self.acceptance.tests):
            raise ValueError(
                "acceptance.sealed: it needs a [build], and no acceptance.tests. "
                "Whoever submits work from the checkout can read every file there"
            )
        return self

    @model_validator(mode="after")
    def _check_tests_have_an_agent(self) -> Self:
        if self.acceptance.tests and (self.every or not (self.build and self.build.agent)):
            raise ValueError("acceptance.tests: it needs build.agent, in a cycle with no `every`")
        return self
