"""Passes the output of a worker's commands on to the driver, as it comes."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from cyclegate.effects.workers.broker import Lost
from cyclegate.effects.workers.line import Line
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.remote import letters

_TICK_SECONDS = 0.25


class Relay(Progress):
    def __init__(self, line: Line) -> None:
        self._line = line
        self._output: Path | None = None
        self._passed = 0
        self._turn = threading.RLock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_up, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with suppress(Lost):  # The next letter finds that out, or leaves a gap that shows it.
            self._finish()

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        with self._turn:
            self._finish()
            letters.send(self._line, letters.Started(label))
            self._output, self._passed = output, 0

    def _keep_up(self) -> None:
        with suppress(Lost):
            while not self._ended.wait(_TICK_SECONDS):
                self._pass_on()

    def _pass_on(self) -> None:
        with self._turn, suppress(FileNotFoundError):
            if self._output is None:
                return
            with self._output.open("rb") as file:
                file.seek(self._passed)
                while data := file.read(letters.PIECE_BYTES):
                    self._passed += len(data)
                    letters.send(self._line, letters.Output(data))

    def _finish(self) -> None:
        with self._turn:
            try:
                self._pass_on()
            finally:
                if self._output:
                    self._output.unlink(missing_ok=True)
                self._output = None
