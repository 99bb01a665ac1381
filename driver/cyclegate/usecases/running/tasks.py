"""A command that is to be run, and what came of it."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.core.commands import Command
from cyclegate.core.durations import spoken
from cyclegate.core.rulings import BENIGN, Ruling
from cyclegate.core.schema.fields import Runs
from cyclegate.core.text import listed
from cyclegate.effects.sandbox.job import Outcome


class Task(Struct, frozen=True, kw_only=True):
    """One command, with all that the policy or the cycle says of it."""

    name: str
    command: Command
    timeout: float
    network: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    inputs: Mapping[str, bytes] = {}
    """Each is written to a file, whose path goes in the variable of that name."""
    stdin: bytes | None = None
    keep_stdout: bool = False
    read_only: bool = False

    def told(self, rulings: Mapping[str, Ruling]) -> "Task":
        """A script that stops at a check's findings must get past them, or its rest never runs."""
        keys = [key for key, each in rulings.items() if each.ruling == "benign"]
        return replace(self, inputs={BENIGN: "\n".join(keys).encode()}) if keys else self


def task(name: str, command: Command, runs: Runs) -> Task:
    return Task(
        name=name,
        command=command,
        timeout=runs.timeout,
        network=runs.network,
        pass_env=runs.pass_env,
    )


class Ran(Struct, frozen=True):
    task: Task
    outcome: Outcome
    output: Path
    stdout: bytes = b""
    report: bytes = b""
    """What it left in ``$CYCLEGATE_REPORT``, up to one byte past the limit."""

    @property
    def failed(self) -> bool:
        return bool(self.outcome.exit) or self.outcome.timed_out

    @property
    def ending(self) -> str:
        if self.outcome.timed_out:
            return f"timed out after {spoken(self.task.timeout)}"
        return f"exit {self.outcome.exit}"

    @property
    def notes(self) -> tuple[str, ...]:
        hosts, cut = self.outcome.refused_hosts, self.outcome.cut_bytes
        return (
            *([f"The sandbox refused connections to {listed(hosts)}."] if hosts else []),
            *([f"{cut:,} bytes were cut from the middle of the output."] if cut else []),
        )
