"""The command at a pseudo-terminal, as a person meets it."""

import os
import pty
import select
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

from tests.programs import CYCLEGATE

PATIENCE = 60


class Terminal:
    def __init__(self, keyboard, device, process):
        self.keyboard, self.device, self.process = keyboard, device, process
        self.unread = b""

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def until_keys_are_read(self):
        side = os.open(self.device, os.O_RDONLY | os.O_NOCTTY)
        while select.select([side], [], [], 0)[0] and self.process.poll() is None:
            time.sleep(0.01)
        os.close(side)

    def until(self, text):
        """What was shown since the last call, up to and with this text."""
        while text.encode() not in self.unread:
            assert self._read(), f"{text!r} never came. The screen had:\n{self.unread.decode()}"
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode()

    def end(self, code=0):
        while self._read():
            pass
        text = self.unread.decode()
        assert self.process.wait(PATIENCE) == code and "Traceback" not in text, text
        return text

    def _read(self):
        data = b""
        if select.select([self.keyboard], [], [], PATIENCE)[0]:
            with suppress(OSError):  # Linux says so when the other end has closed.
                data = os.read(self.keyboard, 65536)
        self.unread += data
        return data


@contextmanager
def terminal(world, *args, lines=200, **env):
    keyboard, side = pty.openpty()
    termios.tcsetwinsize(side, (lines, 100))
    process = subprocess.Popen(
        [CYCLEGATE, *args],
        cwd=world.root,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "", **env},
        **dict.fromkeys(("stdin", "stdout", "stderr"), side),
    )
    device = os.ttyname(side)
    os.close(side)
    try:
        yield Terminal(keyboard, device, process)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
