"""``--require``: every commit of a range came through a cycle."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput
from cyclegate.core.text import one_line
from cyclegate.effects.git import history
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.history import Commit
from cyclegate.usecases.audit.commits import is_plain_merge
from cyclegate.usecases.audit.remarks import Fault, Remark


class Range(NamedTuple):
    tips: list[Oid]
    excluded: list[Oid]
    commits: list[Commit]


def read(git: Git, text: str) -> Range:
    answer = git.attempt("rev-parse", "--revs-only", "--end-of-options", text, "--")
    ends = answer.stdout.decode(errors="replace").split()
    is_plain = not answer.status and all(re.fullmatch(r"\^?[0-9a-f]+", end) for end in ends)
    peeled = history.look_up(git, [f"{end.lstrip('^')}^{{commit}}" for end in ends])
    if not is_plain or None in peeled or all(end.startswith("^") for end in ends):
        raise BadInput(
            f"--require: {text!r} names no commits in this clone. "
            "Give a range such as origin/main..HEAD, and fetch both of its ends."
        )
    tips = [end for end in ends if not end.startswith("^")]
    excluded = [end[1:] for end in ends if end.startswith("^")]
    return Range(tips, excluded, list(history.commits(git, *ends)))


def strays(git: Git, span: Range, accounted: Collection[Oid]) -> Iterator[Remark]:
    for commit in span.commits:
        if commit.oid in accounted or is_plain_merge(git, commit):
            continue
        subject = one_line(commit.message.partition("\n")[0])
        message = f"{commit.oid[:12]} ({subject}) didn't come through a cycle"
        if len(commit.parents) > 1:
            message += ": it isn't what git makes of two parents by itself"
        yield Remark(Fault.NO_CYCLE, f"{message}.", commit.oid)
