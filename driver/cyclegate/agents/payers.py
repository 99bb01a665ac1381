"""Who an agent's run is charged to: a cycle, or a panel of judges.

A cycle's spending is in the log. A panel has no place there, so its spending is a file in the git
directory, where the daily budget finds it whatever happens to the panel's record.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from cyclegate.config.formats import FORMAT, require_known
from cyclegate.config.policy import Policy
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.spending import Spend


class Payer(NamedTuple):
    project: Project
    policy: Policy
    id: str
    spending: Callable[[], Sequence[Spend]]
    log: Callable[[Spend], None]

    @classmethod
    def cycle(cls, context: CycleContext) -> Self:
        journal = context.journal
        return cls(
            context.project,
            context.policy,
            context.id,
            spending=lambda: journal.status.spending,
            log=lambda spend: journal.append(ev.Spent(spend=spend)),
        )

    @classmethod
    def panel(cls, project: Project, policy: Policy, name: str) -> Self:
        """The caller must hold the panel's lock, which is in the same folder."""
        path = panels_folder(project) / f"{name}.jsonl"

        def log(spend: Spend) -> None:
            with path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(_Line(FORMAT, spend)))

        return cls(project, policy, name, lambda: _read(path), log)


class _Line(msgspec.Struct):
    format: int
    spend: Spend


def panels_folder(project: Project) -> Path:
    return project.repo.locks / "panels"


def panel_spending(project: Project) -> dict[str, Sequence[Spend]]:
    """Return what each panel has spent, by its id."""
    return {path.stem: _read(path) for path in sorted(panels_folder(project).glob("*.jsonl"))}


def _read(path: Path) -> list[Spend]:
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else ():
        # If the end of a run was only partly written, the run counts as its whole allowance.
        with suppress(msgspec.DecodeError):
            lines.append(msgspec.json.decode(text, type=_Line))
    require_known(max((line.format for line in lines), default=FORMAT), str(path))
    return [line.spend for line in lines]
