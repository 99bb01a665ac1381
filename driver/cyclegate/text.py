"""Text on its way in from editors, and on its way out to screens and logs."""

import codecs
import json
import re
from collections.abc import Sequence

from cyclegate.errors import BadInput

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Controls but tab and newline, and the marks that reorder or hide the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\xad\u115f\u1160\u180e\u3164\uffa0\ufff9-\ufffb\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)


def decode(data: bytes, name: str) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Line ends are left as they are."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _windows_1252(data) if encoding == "utf-8" else "\0"
        if "\0" in text:
            raise BadInput(
                f"{name} can't be read: byte {error.start} isn't {encoding}. Save it as UTF-8."
            ) from None
    if "\0" in text:
        raise BadInput(f"{name} isn't text: it holds a NUL byte. Save it as UTF-8 text.")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark shows as a NUL in most of the odd bytes, or most of the even ones.
    head = data[:512]
    if head[1::2].count(0) > len(head) / 4:
        return "utf-16-le"
    if head[::2].count(0) > len(head) / 4:
        return "utf-16-be"
    return "utf-8"


def _windows_1252(data: bytes) -> str:
    """A NUL stands for what can't be read, damaged UTF-8 included: that would be misread."""
    if not data.decode("utf-8", "ignore").isascii() and len(
        re.findall(rb"[\xc2-\xf4][\x80-\xbf]", data)
    ) >= data.decode("utf-8", "replace").count("\ufffd"):
        return "\0"
    return data.decode("cp1252", "replace").replace("\ufffd", "\0")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    r"""Spell out the bytes of a name that aren't UTF-8 (``\xe9``), so that JSON can carry it."""
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def escape_controls(text: str) -> str:
    """Spell out whatever could move a terminal's cursor, or reorder or hide text."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], well_formed(text))


def as_toml(value: str | Sequence[str]) -> str:
    if not isinstance(value, str):
        return f"[{', '.join(map(as_toml, value))}]"
    text = well_formed(value)
    if '"' in text and "'" not in text and text.isprintable():
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def screened(output: str) -> str:
    """A command's output, less its colours, and inert."""
    return escape_controls(re.sub(r"\x1b\[[0-9;]*m", "", output).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


def listed(names: Sequence[str], most: int = 5) -> str:
    """``a, b and 3 more``, for a message."""
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
