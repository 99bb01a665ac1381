"""Runs `cyclegate` in the background at a pseudo-terminal, to type keys and read the screen."""

import os
import pty
import select
import signal
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tests import forks

PATIENCE = 60


class Terminal:
    def __init__(self, keyboard, device, process):
        self.keyboard, self.device, self.process = keyboard, device, process
        self.unread = b""
        self.pid = int(self.until("\n"))

    def send_signal(self, number):
        if not self.process.done():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def until_keys_are_read(self):
        side = os.open(self.device, os.O_RDONLY | os.O_NOCTTY)
        while select.select([side], [], [], 0)[0] and not self.process.done():
            time.sleep(0.01)
        os.close(side)

    def until(self, text):
        """Return what was shown since the last call, up to and including this text."""
        while text.encode() not in self.unread:
            assert self._read(), f"{text!r} never came. The screen had:\n{self.unread.decode()}"
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode()

    def end(self, code=0):
        while self._read():
            pass
        text = self.unread.decode()
        done = self.process.result(PATIENCE)
        assert done.returncode == code and "Traceback" not in text, text
        return text

    def _read(self):
        data = b""
        if select.select([self.keyboard], [], [], PATIENCE)[0]:
            with suppress(OSError):  # Linux raises this once the other end has closed.
                data = os.read(self.keyboard, 65536)
        self.unread += data
        return data


@contextmanager
def terminal(world, *args, lines=200, streams=(0, 1, 2), **env):
    """Start a command with these streams on a new terminal, and kill it at the end."""
    keyboard, side = pty.openpty()
    termios.tcsetwinsize(side, (lines, 100))
    device = os.ttyname(side)
    env = os.environ | {"TERM": "xterm", "NO_COLOR": "", **env}
    with open(keyboard, "rb"), ThreadPoolExecutor(1) as pool:
        with open(side, "rb"):  # Reading the screen fails unless somebody has this side open.
            before = (__name__, "attach", device, streams)
            process = pool.submit(forks.run, args, cwd=world.root, env=env, before=before)
            screen = Terminal(keyboard, device, process)
        try:
            yield screen
        finally:
            screen.send_signal(signal.SIGKILL)


def attach(device, streams):
    """In the forked command, move its streams to the terminal, and print its process id there."""
    side = os.open(device, os.O_RDWR | os.O_NOCTTY)
    for stream in streams:
        os.dup2(side, stream)
    # The old objects were opened on a pipe or a file, and would still buffer or seek.
    sys.stdout, sys.stderr = (open(stream, "w", closefd=False) for stream in (1, 2))  # noqa: SIM115
    os.write(side, b"%d\n" % os.getpid())
