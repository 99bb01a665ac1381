"""Decoding users' files, and formatting text safely for terminals, messages and TOML."""

import re
from collections.abc import Sequence

from cyclegate.errors import BadInput

# Control characters other than tab and newline, and characters that reorder or hide text.
_UNSAFE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\xad\u115f\u1160\u180e\u3164\uffa0\ufff9-\ufffb\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)


def decode(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and leave line endings as they are.

    Raises BadInput for anything else. A guess at an older encoding would misread damaged UTF-8.
    """
    import json  # An idle tick decodes no file.

    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise BadInput(
            f"{name}, line {line}: the byte 0x{error.object[error.start]:02X} isn't valid "
            f"{error.encoding.upper()}. Correct that line, or save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise BadInput(f"{name} isn't text, or holds a NUL byte. Save it as UTF-8 text.")
    return text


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
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], well_formed(text))


def as_toml(value: str | Sequence[str]) -> str:
    """Write a string, or a list of strings, as a TOML value on one line."""
    import tomli_w

    if not isinstance(value, str):  # tomli-w would put each item on a line of its own.
        return f"[{', '.join(map(as_toml, value))}]"
    return tomli_w.dumps({"key": well_formed(value)}).removeprefix("key = ").removesuffix("\n")


def without_colours(output: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", output)


def safe_output(output: str) -> str:
    """Make a command's output safe to display: remove colours, and escape other controls."""
    return escape_controls(re.sub(r"\x1b\[([0-9;]*m|K)", "", output).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escape control characters, including newlines and tabs."""
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


def fenced(text: str) -> str:
    """Put text in a Markdown code fence that it can't close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Format names for a message, as in ``a, b and 3 more``."""
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(number: int, noun: str) -> str:
    """Format a count, as in ``1 file`` or ``2 files``."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
