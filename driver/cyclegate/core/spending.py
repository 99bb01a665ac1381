"""What agents cost."""

from msgspec import Struct


class Spend(Struct, frozen=True, kw_only=True):
    """One run of an agent. None is unknown, which is not the same as nothing."""

    agent: str
    seconds: float
    usd: float | None = None
    tokens: int | None = None
