"""A reviewer's answer: free text that ends in ``{"findings": [...]}``."""

import json
import re
from typing import Any

from cyclegate.core import limits
from cyclegate.core.text import well_formed
from cyclegate.core.verdicts import Finding, Verdict

_OPENING = re.compile(r'\{\s*"')
_ANSWER = re.compile(r'\{\s*"(findings|verdict)"')


def findings_in(answer: str) -> list[Finding] | None:
    """None if there is no answer to read.

    An object further up may be the real answer, or a quotation from the work. So its findings
    count, and its lack of them doesn't.
    """
    if len(answer) > limits.MB:
        return None
    *earlier, last = _objects(answer.rstrip().removesuffix("```").rstrip()) or [{}]
    if not {"findings", "verdict"} & last.keys() or not isinstance(last.get("findings", []), list):
        return None
    lists = (each.get("findings") for each in (*earlier, last))
    given = last.get("findings") or [f for each in lists if isinstance(each, list) for f in each]
    if len(given) > limits.FINDINGS or (
        not given and last.get("verdict") not in (None, Verdict.PASS)
    ):
        return None
    return [_finding(each) for each in given]


def _objects(text: str) -> list[dict[str, Any]]:
    """The outermost objects in a text, if it ends in one and no answer in it broke off."""
    decoder, done = json.JSONDecoder(strict=False), 0
    found = []
    for opening in _OPENING.finditer(text):
        if opening.start() >= done:
            try:
                document, done = decoder.raw_decode(text, opening.start())
                found.append(document)
            except RecursionError:
                return []
            except ValueError:
                if _ANSWER.match(text, opening.start()):
                    return []
    return found if done == len(text) else []


def _finding(given: object) -> Finding:
    fields = given if isinstance(given, dict) else {"text": given}

    def text(name: str) -> str:
        value = fields.get(name)
        return well_formed(value) if isinstance(value, str) else ""

    said = text("text") or json.dumps(given)
    return Finding(text=said, item=text("item"), sentence=text("sentence"))
