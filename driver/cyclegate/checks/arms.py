"""Decide which arms a result counts, and which it names.

An arm is one of the things being compared, such as a model or a prompt. An excluded arm is left
out of every count. Aggregate-only arms are counted together, under the name ``(pooled)``.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from cyclegate.checks.tables import label, quoted
from cyclegate.errors import BadInput
from cyclegate.text import listed

POOL = "(pooled)"


def require_arms(named: Iterable[str], present: Collection[str], file: str) -> None:
    """Raise BadInput if an arm that the user named isn't in the file."""
    for arm in named:
        if arm not in present:
            known = listed([name for name in present if name], 10)
            advice = f"Name one of: {known}." if known else "Give each row an `arm`."
            raise BadInput(f"{file} has no arm {quoted(arm)}. {advice}")


class Disclosure(NamedTuple):
    """The arms that a result leaves out, and those that it pools."""

    excluded: frozenset[str] = frozenset()
    pooled: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        excluded: Iterable[str] | None,
        pooled: Iterable[str] | None,
        controls: Iterable[str] = (),
    ) -> Self:
        """Read the options. Results name their controls and exclusions, so neither is pooled."""
        found = cls(frozenset(map(label, excluded or ())), frozenset(map(label, pooled or ())))
        if both := found.pooled & {*found.excluded, *controls}:
            raise BadInput(
                f"{listed(sorted(both))} can't be aggregate-only, because the result names every "
                "control and excluded arm. Give it one role."
            )
        return found

    @property
    def named(self) -> list[str]:
        return sorted(self.excluded | self.pooled)

    def shown(self, arm: str) -> str:
        """Return the name under which an arm is published."""
        return POOL if arm in self.pooled else arm
