"""Kills the driver at one chosen point. This runs inside the driver's process: see forks.py.

A point is the moment before the driver changes the repository or starts a program, or a system
call inside a git command that writes, where strace kills git and the driver with it.
"""

import os
import signal
import subprocess
import sys
from collections import Counter

from cyclegate.git import command as git

FILE_EVENTS = ("open", "os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir")
INSIDE = {
    "update-ref": [("write", 2), ("rename", 1), ("rename", 2), ("unlink", 1)],
    "read-tree": [("write", 1), ("write", 2), ("rename", 1)],
    "update-index": [("rename", 1)],
    "commit-tree": [("write", 1)],
    "hash-object": [("write", 1)],
    "mktree": [],
}
STRACE = 'strace -qq -o /dev/null -e inject=/^$1:signal=KILL:when=$2 "${@:4}"'


def arm(root, target, notes):
    """Die at the point named `target`. With None, list the points in the file `notes`."""
    seen = Counter()
    listing = os.open(notes, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def reach(what):
        seen[what] += 1
        name = f"{what} #{seen[what]}"
        if target in (None, name):
            os.write(listing, f"{name}\n".encode())
        return name == target

    def die_if(reached):
        if reached:
            os.killpg(0, signal.SIGKILL)

    def before_a_write(event, args):
        if event in FILE_EVENTS and isinstance(args[0], str | os.PathLike):
            path = os.fspath(args[0])
            is_read = event == "open" and not args[2] & os.O_CREAT
            is_moot = event == "os.mkdir" and os.path.isdir(path)
            if path.startswith(root) and not (is_read or is_moot or "/.git/cyclegate/" in path):
                die_if(reach(f"before {event}"))

    start = subprocess.Popen._execute_child

    def before_a_program(self, argv, *rest):
        command = (
            next((word for word in argv if word in INSIDE), None) if argv[0] == "git" else "job"
        )
        if command:
            die_if(reach(f"before {command}"))
        for call, number in INSIDE.get(command, ()):
            if reach(f"in {command} at {call} {number}"):
                # The note is taken back if git ends without making that call.
                script = f'trap : TERM; {STRACE}; [ $? = 137 ] || : > "$3"; kill -9 0'
                argv = ["bash", "-c", script, "-", call, str(number), notes, *argv]
        return start(self, argv, *rest)

    put_back = git._put_back

    def keep_only_readers(kept):
        """So each request that writes gets a git of its own, which strace can start."""
        if kept.args[0] in INSIDE:
            kept.running.close()
        else:
            put_back(kept)

    git._put_back = keep_only_readers
    subprocess.Popen._execute_child = before_a_program
    sys.addaudithook(before_a_write)
