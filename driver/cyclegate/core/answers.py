"""A reviewer's answer: free text that ends in ``{"findings": [...]}``."""

import json
import re
from typing import Any

from cyclegate.core import limits
from cyclegate.core.text import well_formed
from cyclegate.core.verdicts import Finding, Verdict

_OPENING = re.compile(r'\{\s*"')


def findings_in(answer: str) -> list[Finding] | None:
    """None if there is no answer to read.

    Only an object at the very end counts: one further up may be a quotation from the work.
    """
    document = _last_object(answer[-limits.MB :].rstrip().removesuffix("```").rstrip())
    if document is None or not {"findings", "verdict"} & document.keys():
        return None
    given = document.get("findings", [])
    if not isinstance(given, list) or len(given) > limits.FINDINGS:
        return None
    if not given and document.get("verdict", Verdict.PASS) != Verdict.PASS:
        return None
    return [_finding(each) for each in given]


def _last_object(text: str) -> dict[str, Any] | None:
    decoder, done = json.JSONDecoder(strict=False), 0
    for opening in _OPENING.finditer(text):
        if opening.start() < done:
            continue
        try:
            found, done = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if done == len(text):
            return dict(found)
    return None


def _finding(given: object) -> Finding:
    fields = given if isinstance(given, dict) else {"text": given}

    def text(name: str) -> str:
        value = fields.get(name)
        return well_formed(value) if isinstance(value, str) else ""

    said = text("text") or json.dumps(given)
    return Finding(text=said, item=text("item"), sentence=text("sentence"))
