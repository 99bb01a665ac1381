"""The format version that every stored file carries."""

from typing import Final

from msgspec import Struct

from cyclegate.errors import BadInput
from cyclegate.text import decode

FORMAT: Final = 1
"""The version of JSON output, and of every file but the log."""
LOG_FORMAT: Final = 3
"""The version of the log's events. Each event has its own, so one log may hold several."""


class Versioned(Struct):
    """Decodes only the version, so that it can be checked before the rest is parsed."""

    format: int


def require_known(version: object, name: str, newest: int = FORMAT) -> None:
    """Raise BadInput if the file called ``name`` has a newer format than this release reads."""
    if isinstance(version, int) and version > newest:
        raise BadInput(
            f"{name} has format {version}, and this cyclegate reads up to format {newest}. "
            "Upgrade cyclegate.",
            code="newer-format",
        )


def decode_config(data: bytes, name: str) -> str:
    """Decode a policy or a cycle file. Format 1 also allows Windows-1252.

    A file that has even one accented letter in UTF-8 is damaged UTF-8, and is refused. Reading it
    as Windows-1252 would garble its paths, so that its rules would match nothing.
    """
    try:
        return decode(data, name)
    except BadInput as error:
        if b"\0" in data or not data.decode(errors="ignore").isascii():
            raise
        try:
            return data.decode("cp1252")
        except UnicodeDecodeError:
            raise error from None
