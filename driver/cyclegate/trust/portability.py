"""Finds file names that git accepts here, but can't check out on Windows or macOS."""

import re
from collections import Counter
from collections.abc import Iterable

from cyclegate.config.patterns import composed
from cyclegate.text import well_formed

_NOT_ON_WINDOWS = (
    r'(?i)[<>:"\\|?*\x00-\x1f]|[. ](/|$)'
    r"|(^|/)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *([./]|$)"
)


def is_portable(path: str) -> bool:
    """Return whether Windows and macOS both allow every name in a path. macOS needs UTF-8."""
    return not re.search(_NOT_ON_WINDOWS, well_formed(path))


def twins(names: Iterable[str]) -> set[str]:
    """Return the names in a folder that differ from another only in case or in Unicode form."""
    folded = {name: composed(name).casefold() for name in names}
    counts = Counter(folded.values())
    return {name for name, key in folded.items() if counts[key] > 1}
