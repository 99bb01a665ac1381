"""Finds the part of a submitted patch that git would leave out without saying so."""

import itertools
import re

_HUNK_COUNTS = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_GIT_HEADER = r"(old|new|deleted|rename|copy|(dis)?similarity|index) "
_GIT_ONLY = (
    r"(old|new|new file|deleted file) mode \d{6}|(rename|copy) (from|to) \S+\s*$"
    r"|Binary files .* differ|Only in .*: |\*{15}\s*$"
)
_MISPLACED = r"(\W|\x1b\[[\d;]*m)+diff --git a/|\ufeff"


def skipped_line(patch: str) -> int | None:
    """Return the number of the first line of a change that ``git apply`` would silently skip.

    Git takes whatever it doesn't recognise for commentary, such as the lines after a hunk whose
    count is too low, or a header that doesn't start its line.
    """
    lines = patch.split("\n")
    old = new = 0  # How many lines of the current hunk are still to come, on each side.
    after_hunk = in_git_header = False
    names_end = 0  # The number of the last `+++` line, which a hunk's header must follow.
    for number, (line, following) in enumerate(itertools.pairwise([*lines, ""]), 1):
        if old > 0 or new > 0:
            if not line.startswith(("+", "\\")):
                old -= 1
            if not line.startswith(("-", "\\")):
                new -= 1
        elif counts := _HUNK_COUNTS.match(line):
            old, new = map(int, counts.groups("1"))
            after_hunk, in_git_header = True, False
        elif line.startswith(("diff ", "From ", "commit ", "Index: ")):
            after_hunk, in_git_header = False, line.startswith("diff --git ")
        elif line.startswith("--- ") and following.startswith("+++ "):
            after_hunk, names_end = False, number + 1
        elif line.rstrip("\r") == "-- " and following[:1] not in "+-@ ":  # A mail's signature.
            after_hunk = False
        elif (
            (number == names_end and not _HUNK_COUNTS.match(following))
            or (after_hunk and line.startswith(("+", "-", " ", "\t")))
            or (not in_git_header and re.match(_GIT_ONLY, line))
            or re.match(_MISPLACED, line)
        ):
            return number
        elif not re.match(_GIT_HEADER, line):
            in_git_header = False
    return None
