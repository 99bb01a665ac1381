"""Live progress, for a person at a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cyclegate.config.durations import spoken
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.text import one_line
from cyclegate.trust.reasons import Reason

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress only if stderr is a terminal, so that cron mails nothing but results."""
    if not sys.stderr.isatty():
        yield Progress()
        return
    display = _Display()
    try:
        yield display
    finally:
        display.close()


class _Display(Progress):
    """A line for each step taken, above a spinner and the latest output of each running command."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[str, Path, float]] = {}
        self._live: Live | None = None
        self._start_lock = threading.Lock()

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        self._running[cycle_id] = label, output, time.monotonic()
        self._ensure_started()

    def logged(self, status: Status, event: ev.Event) -> None:
        from rich.text import Text

        self._running.pop(status.id, None)
        match event:
            case ev.Refuse(reason=reason):
                mark, style, words = "x", "yellow", f"refused ({reason.code}). {reason.message}"
            case ev.Round(number=number, reason=None):
                mark, style, words = "+", "green", f"kept round {number}"
            case ev.Round(number=number, reason=Reason(code=code)):
                mark, style, words = "x", "yellow", f"dropped round {number} ({code})"
            case ev.Conclude():
                mark, style, words = "+", "green", "finished its rounds; checking the result"
            case ev.Replay():
                mark, style, words = "~", "yellow", "replaying the work"
            case ev.Rebase():
                mark, style, words = "~", "yellow", f"rebased onto {event.base[:12]}"
            case ev.Fail() | ev.Wait() | ev.Attempt() | ev.Spent() | ev.Intend() | ev.Return():
                return
            case _:
                mark, style, words = "+", "green", status.standing
        line = Text.assemble((f"{mark} ", style), (status.id, "bold"), f" {one_line(words)}")
        self._ensure_started().console.print(line)

    def stopped(self, cycle_id: str) -> None:
        self._running.pop(cycle_id, None)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _ensure_started(self) -> "Live":
        from rich.console import Console
        from rich.live import Live

        with self._start_lock:
            if self._live is None:
                self._live = Live(
                    console=Console(stderr=True),
                    get_renderable=self._render,
                    refresh_per_second=8,
                    transient=True,
                    redirect_stdout=False,
                )
                self._live.start()
            return self._live

    def _render(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        from cyclegate.workspace.outputs import tail

        now, lines = time.monotonic(), []
        for cycle_id, (label, output, since) in list(self._running.items()):
            spinner = "|/-\\"[int(now * 8) % 4]
            words = f" {one_line(label)} ({spoken(now - since)})"
            lines.append(Text.assemble((f"{spinner} ", "cyan"), (cycle_id, "bold"), words))
            for line in tail(output, 2000).splitlines()[-3:]:
                lines.append(
                    Text(f"    {one_line(line)}", "dim", no_wrap=True, overflow="ellipsis")
                )
        return Group(*lines)
