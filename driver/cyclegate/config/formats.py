"""The format version that every stored file carries."""

from typing import Final

from msgspec import Struct

from cyclegate.errors import BadInput

FORMAT: Final = 1


class Versioned(Struct):
    """Decodes only the version, so that it can be checked before the rest is parsed."""

    format: int


def require_known(version: object, name: str) -> None:
    """Raise BadInput if the file called ``name`` has a newer format than this release reads."""
    if isinstance(version, int) and version > FORMAT:
        raise BadInput(
            f"{name} has format {version}, and this cyclegate reads up to format {FORMAT}. "
            "Upgrade cyclegate.",
            code="newer-format",
        )
