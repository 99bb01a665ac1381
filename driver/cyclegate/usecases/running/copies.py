"""One check on a copy of a tree that it has to itself: what can run beside others, or elsewhere."""

from msgspec import Struct

from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.effects.outputs import tail
from cyclegate.effects.workspace.fitness import Unfit
from cyclegate.usecases.running.checking import Checked, run_check
from cyclegate.usecases.running.tasks import Task
from cyclegate.usecases.running.workshop import Bench, Workshop


class Copy(Struct, frozen=True, kw_only=True):
    label: str
    tree: Oid
    change: Task | None = None
    """Changes the copy before the check runs."""
    check: Task


class Spoiled(Exception):
    """The change didn't give a copy that is worth checking."""

    def __init__(self, cause: str, output: str) -> None:
        self.cause, self.output = cause, output


class Undelivered(SetupError):
    """No worker has answered for the copy. That is never the doing of the copy's change."""


def check_copy(workshop: Workshop, copy: Copy) -> Checked:
    with workshop.open(copy.tree, copy.label) as bench:
        if copy.change:
            _change(bench, copy.change)
        return run_check(bench, copy.check)


def _change(bench: Bench, change: Task) -> None:
    try:
        before = bench.workspace.snapshot().tree  # The policy's setup may have added files.
        ran = bench.run(change)
        output = tail(ran.output)
        ran.output.unlink(missing_ok=True)
        if ran.failed:
            raise Spoiled(f"its change failed: {ran.ending}", output)
        if bench.workspace.snapshot(bench.workshop.secrets()).tree == before:
            raise Spoiled("it changes nothing", output)
    except Unfit as unfit:
        raise Spoiled("no commit could hold its change", unfit.message) from None
