"""The base class of events and statuses, and a ``replace`` for them that mypy checks."""

from typing import TYPE_CHECKING

from msgspec import Struct

# mypy checks the names and types given to `dataclasses.replace`, also for a Struct, but it accepts
# anything for msgspec's own. The two have the same signature.
if TYPE_CHECKING:
    from dataclasses import replace
else:
    from msgspec.structs import replace

__all__ = ["Value", "replace"]


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of everything in the log, and of what is computed from it.

    A field that has its default value isn't stored.
    """
