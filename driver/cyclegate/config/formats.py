"""The version that everything stored carries."""

from typing import Final

from msgspec import Struct

from cyclegate.errors import BadInput

FORMAT: Final = 1


class Versioned(Struct):
    """Reads the version alone, which must be known before the rest can be."""

    format: int


def require_known(version: object, name: str) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise BadInput(
            f"{name} has format {version}, and this cyclegate reads up to format {FORMAT}. "
            "Upgrade cyclegate.",
            code="newer-format",
        )
