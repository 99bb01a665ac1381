"""The version that everything stored carries."""

from typing import Final

from cyclegate.core.errors import BadInput

FORMAT: Final = 1


def require_known(version: object, name: str) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise BadInput(
            f"{name} has format {version}, and this cyclegate reads up to format {FORMAT}. "
            "Upgrade cyclegate.",
            code="newer-format",
        )
