"""Whether the checks could have failed: what the controls showed for one tree."""

from msgspec import Struct


class Controls(Struct, frozen=True, kw_only=True):
    pass
