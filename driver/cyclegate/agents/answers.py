"""Reads the JSON that ends a reviewer's or a planner's reply."""

import json
import re
from typing import Any

from cyclegate.config import limits
from cyclegate.text import well_formed
from cyclegate.trust.verdicts import Finding, Verdict

_OPENING = re.compile(r'\{\s*"')
_ANSWER = re.compile(r'\{\s*"(findings|verdict)"')


def parse_findings(answer: str) -> list[Finding] | None:
    """Parse the findings in an agent's answer. Returns None if the answer can't be parsed.

    An earlier JSON object in the text may be the real answer, or a quotation from the work. So if
    the last object has no findings, earlier findings count, but an earlier empty list never does.
    """
    if len(answer) > limits.MB:
        return None
    *earlier, last = json_objects(answer) or [{}]
    if not {"findings", "verdict"} & last.keys() or not isinstance(last.get("findings", []), list):
        return None
    given = list(last.get("findings", []))
    if not given:
        for each in earlier:
            if isinstance(each.get("findings"), list):
                given += each["findings"]
    is_unexplained_failure = not given and last.get("verdict") not in (None, Verdict.PASS)
    if is_unexplained_failure or len(given) > limits.FINDINGS:
        return None
    return [_parse_finding(each) for each in given]


def json_objects(answer: str) -> list[dict[str, Any]]:
    """Return the outermost JSON objects, or none if an answer is cut off or text follows them."""
    text = answer.rstrip().removesuffix("```").rstrip()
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


def _parse_finding(given: object) -> Finding:
    fields = given if isinstance(given, dict) else {"text": given}

    def text(name: str) -> str:
        value = fields.get(name)
        return well_formed(value) if isinstance(value, str) else ""

    reported = text("text") or json.dumps(given)
    return Finding(text=reported, item=text("item"), sentence=text("sentence"))
