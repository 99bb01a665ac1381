"""Tells from the text of a gate and its scripts how it uses git."""

import re

from cyclegate.config.policy import Head

_READS_COMMITS = re.compile(
    r"\bgit\b[^\n|;&]*\b(diff|log|rev-list)\b[^\n|;&]*(\w\.\.|[}\"]\.\.|HEAD[~^]|merge-base)"
    r"|\bgit (show|diff-tree)\b|--from-ref\b|\b(commitlint|gitlint)\b"
)
_READS_INDEX = re.compile(
    r"\bgit\b[^\n|;&]*\bdiff\b[^\n|;&]*(--cached|--staged|\sHEAD(\s|$))|\bgit diff-index\b"
    r"|\b(lint-staged|pretty-quick)\b|\b(pre-commit|prek) run\b(?![^\n|;&]*( -a\b|files|-ref))"
)


def head_for(text: str) -> Head | None:
    """Return the only ``head`` under which a gate's diff shows the work, or None if either does."""
    code = re.sub(r"(?m)^\s*#.*", "", text)
    commits, index = _READS_COMMITS.search(code), _READS_INDEX.search(code)
    return None if bool(commits) == bool(index) else "work" if commits else "base"
