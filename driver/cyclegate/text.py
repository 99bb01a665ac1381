"""Decoding users' files, and formatting text safely for terminals, messages and TOML."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

from cyclegate.errors import BadInput

# The encodings that can be read: Python's name for each, and the name that users know.
_ENCODINGS = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16",
    "utf_16_be": "UTF-16",
    "utf_32": "UTF-32",
    "cp1252": "Windows-1252",
}
# Control characters other than tab and newline, and characters that reorder or hide text.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\xad\u115f\u1160\u180e\u3164\uffa0\ufff9-\ufffb\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)


def decode(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, and leave line endings as they are.

    Raises BadInput if the data isn't text. Issues a UnicodeWarning that names the encoding if it
    isn't UTF-8, because damaged UTF-8 is read as Windows-1252.
    """
    text, encoding = _text_and_encoding(data, name)
    if "\0" in text:
        raise BadInput(f"{name} isn't text: it holds a NUL byte. Save it as UTF-8 text.")
    if encoding != "UTF-8":
        message = f"{name} isn't UTF-8, and was read as {encoding}."
        warnings.warn(message, UnicodeWarning, stacklevel=1)
    return text


def _text_and_encoding(data: bytes, name: str) -> tuple[str, str]:
    # Valid UTF-8 is never left to a guess: the library takes "€4.20" for Windows-1252. Data that
    # is full of NULs may be valid UTF-8 too, but is more likely UTF-16.
    if data.count(0) * 4 <= len(data):
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig"), "UTF-8"
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=list(_ENCODINGS), threshold=1.0).best()
    if match is None:
        raise BadInput(f"{name} can't be read: its encoding isn't recognised. Save it as UTF-8.")
    return str(match), _ENCODINGS[match.encoding]


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    r"""Escape the bytes of a name that aren't UTF-8 (``\xe9``), so that JSON can carry it."""
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def escape_controls(text: str) -> str:
    """Escape every character that could move a terminal's cursor, or reorder or hide text."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], well_formed(text))


def as_toml(value: str | Sequence[str]) -> str:
    """Write a string, or a list of strings, as a TOML value on one line."""
    import tomli_w

    if not isinstance(value, str):  # tomli-w would put each item on a line of its own.
        return f"[{', '.join(map(as_toml, value))}]"
    return tomli_w.dumps({"key": well_formed(value)}).removeprefix("key = ").removesuffix("\n")


def safe_output(output: str) -> str:
    """Make a command's output safe to display: remove colours, and escape other controls."""
    return escape_controls(re.sub(r"\x1b\[[0-9;]*m", "", output).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escape control characters, including newlines and tabs."""
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


def listed(names: Sequence[str], most: int = 5) -> str:
    """Format names for a message, as in ``a, b and 3 more``."""
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(number: int, noun: str) -> str:
    """Format a count, as in ``1 file`` or ``2 files``."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
