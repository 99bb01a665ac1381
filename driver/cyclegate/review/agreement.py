"""Says how far two independent fixes of one report agree.

When two recent agents fixed the same 500 bugs, a fix was right 94.5%, 89.6%, 82.8% and 68.6% of
the time at the four levels below. Test files, comments and white space are left out.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from cyclegate.git.patches import FileDiff

_NEARBY_LINES = 10
_COMMENT = ("#", "//", "/*", "* ", "*/", "-- ")
_DIRECTIVE = ("#if", "#else", "#define", "#include", "#pragma", "#[", "#![")


class Agreement(StrEnum):
    SAME_LINES = "same-lines"
    SAME_PLACES = "same-places"
    SAME_FILES = "same-files"
    DIFFERENT_FILES = "different-files"

    @property
    def wording(self) -> str:
        """Words to follow "The two fixes"."""
        return {
            Agreement.SAME_LINES: "change the same lines in the same way",
            Agreement.SAME_PLACES: "change the same places, within ten lines",
            Agreement.SAME_FILES: "change the same files, in different places",
            Agreement.DIFFERENT_FILES: "change different files",
        }[self]


class _Edit(NamedTuple):
    place: int
    """The line of the old file that it is at."""
    sign: str
    code: str


def agreement(first: Sequence[FileDiff], second: Sequence[FileDiff]) -> Agreement:
    """Compare the diffs of two fixes. They must not include test files."""
    ours, theirs = _edits_by_file(first), _edits_by_file(second)
    if ours.keys() != theirs.keys():
        return Agreement.DIFFERENT_FILES
    if not all(_are_near(ours[path], theirs[path]) for path in ours):
        return Agreement.SAME_FILES
    if all(_text(ours[path]) == _text(theirs[path]) for path in ours):
        return Agreement.SAME_LINES
    return Agreement.SAME_PLACES


def _edits_by_file(files: Sequence[FileDiff]) -> dict[str, list[_Edit]]:
    found: dict[str, list[_Edit]] = {}
    for file in files:
        place = 0
        for hunk in file.hunks:
            for line in hunk.numbered():
                place = line.old or place
                text = line.text.strip()
                is_comment = text.startswith(_COMMENT) and not text.startswith(_DIRECTIVE)
                if line.sign in "+-" and text and not is_comment:
                    code = "".join(text.partition("  # ")[0].partition(" // ")[0].split())
                    found.setdefault(file.path, []).append(_Edit(place, line.sign, code))
    return found


def _are_near(ours: Sequence[_Edit], theirs: Sequence[_Edit]) -> bool:
    """Whether each side's every edit is near one of the other's."""
    for edits, others in ((ours, theirs), (theirs, ours)):
        places = {other.place for other in others}
        for edit in edits:
            if places.isdisjoint(range(edit.place - _NEARBY_LINES, edit.place + _NEARBY_LINES + 1)):
                return False
    return True


def _text(edits: Sequence[_Edit]) -> list[str]:
    """Return all that is removed and all that is added, however the lines are broken."""
    return ["".join(edit.code for edit in edits if edit.sign == sign) for sign in "-+"]
