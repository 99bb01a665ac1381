"""Which files to break, to see whether the gates notice.

Tests and the runner's settings are left whole: a gate that reads the owner's copy of the source
would still fail on those, and so pass for a good one.
"""

import re
from collections.abc import Iterable

from cyclegate.core.concerns import is_test

BROKEN = b"BROKEN by cyclegate doctor )]} <<< this parses in no language\nexit 1\n"

_CODE = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|c|h|cc|cpp|cxx|hpp|m|java|kt|scala|clj|cs|fs|swift"
    r"|rb|php|pl|pm|lua|sh|bash|zig|nim|hs|ml|exs?|erl|dart|jl|r|f90|sql|tf)$",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(^|/)(\.|(setup|noxfile)\.py$|build\.rs$|[^/]*\.(config|conf)\.\w+$)|(^|/)(GNU)?[Mm]akefile$"
)


def to_break(paths: Iterable[str]) -> list[str]:
    """The code, or where a repository has none, whatever else it holds."""
    open_to_work = [path for path in paths if not (is_test(path) or _SETTINGS.search(path))]
    return [path for path in open_to_work if _CODE.search(path)] or open_to_work
