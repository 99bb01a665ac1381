"""`cyclegate logs`: print the output of a cycle's commands."""

import codecs
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.arguments import CycleId, Json
from cyclegate.cli.output import print_json, tell
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.lifecycle.states import State
from cyclegate.locks import Busy
from cyclegate.text import safe_output
from cyclegate.workspace.outputs import Outputs, label_of


def logs_command(
    cycle_id: CycleId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing while the cycle runs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the output of a cycle's commands, oldest first."""
    project = Project.find()
    cycle_id = project.log.read()[cycle_id].id
    outputs, printer = Outputs(project.repo, cycle_id), _OutputPrinter()
    while follow and _is_being_driven(project, cycle_id):
        if not as_json:
            printer.print_new(outputs.files())
        time.sleep(0.2)
    files = outputs.files()
    if as_json:
        runs = [
            {"name": label_of(file), "output": file.read_bytes().decode(errors="replace")}
            for file in files
        ]
        print_json({"format": FORMAT, "id": cycle_id, "logs": runs})
    elif files:
        printer.print_new(files)
    else:
        tell(f"{cycle_id} has no output: nothing has run, or the state folder was cleared.")


def _is_being_driven(project: Project, cycle_id: str) -> bool:
    if project.log.read()[cycle_id].state in (State.LANDED, State.WITHDRAWN):
        return False
    try:
        with project.driving(cycle_id):
            return False
    except Busy:
        return True


class _OutputPrinter:
    """Prints what has been added to a cycle's output files since the last call."""

    def __init__(self) -> None:
        self._printed: dict[Path, int] = {}
        self._current: Path | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def print_new(self, files: list[Path]) -> None:
        for path in files:
            try:
                with path.open("rb") as file:
                    file.seek(self._printed.get(path, 0))
                    data = file.read(limits.OUTPUT_BYTES)
            except FileNotFoundError:
                continue
            if path != self._current and (data or path not in self._printed):
                gap = "\n" if self._current else ""
                print(f"{gap}==> {label_of(path)} <==")
                self._current = path
            self._printed[path] = self._printed.get(path, 0) + len(data)
            sys.stdout.write(safe_output(self._decoder.decode(data)))
        sys.stdout.flush()
