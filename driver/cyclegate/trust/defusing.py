"""Rewrites text from a report or an agent so that a forge reads no instruction in it.

A code fence isn't enough. A commit message has none, and GitLab closes the issues that a fenced
block names. So each rule makes a small, visible change to the words themselves.
"""

import re

_CLOSING_WORD = (
    r"(?i)(?<![a-z0-9])(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)"
    r"|implement(?:s|ed|ing)?|reopen(?:s|ed)?)"
    r"(?=[\s:*_`(\[<]{1,20}(?:issues?\s{1,20})?"
    r"(?:[\w./-]{0,200}[#!]\d|g[hl]-\d|issue:|\S{1,300}/(?:issues|pulls?|work_items)/\d))"
)
_SKIP_MARK = r"(?i)\[ *((?:skip|no)[ _-]+\w+(?:[ _-]\w+)?|\w+(?:[ _-]\w+)?[ _-]+skip) *\]"
_SKIP_WORDS = r"(?i)skip-checks(?=\s*:)|(?<=\*\*\*)no_ci"
_MENTION = r"(?<![A-Za-z0-9])@(?=\w)"
_COMMAND = r"(?im)^([ \t]*)/(?=[a-z][\w-]*(?:\s|$))"


def defused(text: str) -> str:
    """Return text that can't mention a person, close an issue, skip CI or pass for a command."""
    text = re.sub(_CLOSING_WORD, _refer_instead, text)
    text = re.sub(_SKIP_MARK, r"(\1)", text)
    text = re.sub(_SKIP_WORDS, lambda match: re.sub("[_-]", " ", match[0]), text)
    text = re.sub(_MENTION, "\N{FULLWIDTH COMMERCIAL AT}", text)
    return re.sub(_COMMAND, "\\1\N{FULLWIDTH SOLIDUS}", text)


def _refer_instead(closing_word: re.Match[str]) -> str:
    return "Refs" if closing_word[0][0].isupper() else "refs"
