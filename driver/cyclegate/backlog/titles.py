"""Finds the title of a bug report.

The title can become a commit's subject, and is then public for good. The body may hold a customer's
name or a token. So a title comes only from the top of a report, and never from what was pasted in.
"""

import re

from cyclegate.text import unix_lines

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_HEADING = re.compile(r"#{1,6}\s+(.*?)(\s+#+)?")
_FIELD = re.compile(r"([\w-]+):\s*(.*)")
_GREETING = re.compile(
    r"(hi|hello|hey|dear|good (morning|afternoon|evening))\b[^.!?]{0,30}[.!?]?", re.IGNORECASE
)
_PASTED = re.compile(
    r"^[$>] |^[{|]|^<[^>]*>\s*<|^```|^~~~"  # A quotation, or data.
    r"|^(curl|wget|export)\s+\S*[-=:]"  # A command.
    r"|://|\w@\w"  # An address.
    r"|(key|token|secret|password|passwd|authorization|cookie)[\"']?\s*[=:]"
    r"|\bbearer\s+\S*[\d_-]"
    r"|(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[a-z])[\w+-]{20,}",  # A token.
    re.IGNORECASE | re.ASCII,
)


def find_title(text: str) -> str | None:
    """Return a report's subject, or else its first line. None if that isn't safe to publish."""
    text = _COMMENT.sub("", _COLOUR.sub("", unix_lines(text)))
    lines = [line.strip() for line in text.strip().split("\n")]
    title = _subject(lines) or _first_line(lines)
    if not title or _PASTED.search(title[:1000]):
        return None
    return _unquoted(title)


def _subject(lines: list[str]) -> str | None:
    """Look in the fields at the very top, such as a mail's headers or front matter."""
    for line in lines:
        if field := _FIELD.fullmatch(line):
            if field[1].lower() in ("subject", "title"):
                return field[2]
        elif line != "---":
            break
    return None


def _first_line(lines: list[str]) -> str | None:
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            return heading[1]
        is_rule = not line.strip("-=*_ ")
        if not is_rule and not _GREETING.fullmatch(line):
            return line
    return None


def _unquoted(title: str) -> str:
    quote = title[0]
    if quote in "\"'" and title.endswith(quote) and title.count(quote) == 2:
        return title[1:-1]
    return title
