"""Rewrites text from a report or an agent so that a forge reads no instruction in it.

A code fence isn't enough. A commit message has none, and GitLab closes the issues that a fenced
block names. So each rule makes a small, visible change to the words themselves.
"""

import re

_CLOSING_WORD = re.compile(
    r"(?<![a-z0-9])(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)"
    r"|implement(?:s|ed|ing)?|reopen(?:s|ed)?)"
    r"(?=[\s:*_`(\[<]{1,20}(?:issues?\s{1,20})?"
    r"(?:[\w./-]{0,200}[#!]\d|g[hl]-\d|issue:|\S{1,300}/(?:issues|pulls?|work_items)/\d))",
    re.IGNORECASE,
)
_SKIP_MARK = re.compile(
    r"\[ *((?:skip|no)[ _-]+\w+(?:[ _-]\w+)?|\w+(?:[ _-]\w+)?[ _-]+skip) *\]", re.IGNORECASE
)
_SKIP_WORDS = re.compile(r"skip-checks(?=\s*:)|(?<=\*\*\*)no_ci", re.IGNORECASE)
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_COMMAND = re.compile(r"^([ \t]*)/(?=[a-z][\w-]*(?:\s|$))", re.IGNORECASE | re.MULTILINE)


def defused(text: str) -> str:
    """Return text that can't mention a person, close an issue, skip CI or pass for a command."""
    text = _CLOSING_WORD.sub(_refer_instead, text)
    text = _SKIP_MARK.sub(r"(\1)", text)
    text = _SKIP_WORDS.sub(lambda match: re.sub("[_-]", " ", match[0]), text)
    text = _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", text)
    return _COMMAND.sub("\\1\N{FULLWIDTH SOLIDUS}", text)


def _refer_instead(closing_word: re.Match[str]) -> str:
    return "Refs" if closing_word[0][0].isupper() else "refs"
