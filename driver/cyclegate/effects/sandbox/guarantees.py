"""What a level that the log names holds a command to. Nothing is run to find out."""

from pathlib import Path

from cyclegate.effects.sandbox.process import NotStarted


def guarantees(level: str) -> str | None:
    match level:
        case "bubblewrap":
            from cyclegate.effects.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap.guarantees
        case "landlock":
            return _of_landlock()
        case "wrapper":
            from cyclegate.effects.sandbox.wrapper import Wrapper

            return Wrapper.guarantees
        case "none":
            from cyclegate.effects.sandbox.unmounted import Unmounted

            return Unmounted.guarantees
    return None


def _of_landlock() -> str | None:
    """They depend on the kernel, and only this machine's can be asked."""
    try:
        from cyclegate.effects.sandbox.landlock import Landlock

        return Landlock(Path()).guarantees
    except (ImportError, NotStarted):
        return None
