"""Split a text into sentences, and tell prose apart from headings, greetings and signatures.

The distinction matters because a capital letter suggests a name in prose, but not in a heading.
A finding's sentence is part of its key, so moving the end of a sentence invalidates stored rulings.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple


class Role(Enum):
    """What kind of text a sentence is."""

    PROSE = auto()
    DISPLAY = auto()
    """A subject line, a heading, a table row or a line in title case."""
    ADDRESS = auto()
    """A greeting or a signature, where even the first word is a name."""
    SIGNATURE = auto()
    """A line below the name in a signature. Only ``name_finder`` assigns this role."""


class Sentence(NamedTuple):
    start: int
    end: int
    role: Role
    body: int
    """The offset at which the content starts, after any list label, greeting or sign-off."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LOWER_CASE_IN_TITLES = word_set(
    "a an and as at but by for from in into nor of on or per the to via vs with "
    "da de del der di du la le van von"
)
FUNCTION_WORDS = _LOWER_CASE_IN_TITLES | word_set(
    "about after all also although any are be because before both can could did do does each "
    "every had has have he her here his how however if is it its let many more most my no not "
    "now once one our over please she should since so some such that their then there these they "
    "this those though until was we were what when where whether which while who why would yes "
    "yet you your"
)
HONORIFICS = word_set(
    "mr mrs ms mx miss dr doctor prof professor sir madam madame dame lord lady rev reverend hon "
    "jr sr esq herr frau monsieur mme mlle señor señora sra signor signora dott mevrouw dhr"
)
_ABBREVIATIONS = word_set(
    "mr mrs ms mx dr prof rev hon mme mlle sra dott dhr st mt ft gen gov sen capt lt col sgt "
    "vs cf approx ca incl feat"
)

_LINE = re.compile(r"^[ \t>]*+(.*)", re.MULTILINE)
_WORD = re.compile(r"[^\W_][\w']*")
_BREAK = re.compile(r"[-=*_~:| ]*+$|```\w*$")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})$")
_TABLE_RULE = re.compile(r"(?=.*\|)[-:| ]{3,}$")
_HEADING = re.compile(r"#{1,6}\s")
SUBJECT = re.compile(
    r"[*_]{0,2}(?:subject(?: line)?|betreff|objet|asunto|oggetto|assunto|onderwerp)"
    r"[*_ ]{0,3}:[*_]{0,2}",
    re.IGNORECASE,
)
_MARKER = re.compile(r"(?:[-*+\u2022\u2013]|\d{1,3}[.)]|\(\d{1,3}\))\s+")
_LABEL = re.compile(
    r"(?:(\*\*|__)[^*_]{1,80}(?:[:.]\1|\1(?::| [-\u2013\u2014]))"
    r"|(?P<plain>[^:.!?,]{1,60}?)(?::| [-\u2013\u2014]))(?:\s+|$)"
)
GREETING = re.compile(
    r"[*_]{0,2}(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|hallo|hoi"
    r"|liebe[r]?|sehr geehrte[r]?|bonjour|cher|chère|hola|estimad[oa]|ciao|gentile|olá|beste)\b",
    re.IGNORECASE,
)
_SIGN_OFF = re.compile(
    r"[*_]{0,2}(?:(?:with |all the |all my |many |very )?"
    r"(?:best|kind(?:est)?|warm(?:est)?|yours|thanks|thank you|regards|sincerely|cheers|warmly"
    r"|respectfully|cordially|gratefully|take care|(?:talk|speak) soon|mit freundlichen grüßen"
    r"|viele grüße|cordialement|saludos|cordiali saluti|atenciosamente|met vriendelijke groet)"
    r"(?: (?:regards|wishes|sincerely|truly|faithfully|again|thanks|so much|in advance))?)"
    r"(?:[,.!][*_]{0,2}\s*|[*_]{0,2}$)",
    re.IGNORECASE,
)
FIELD = re.compile(r"[A-Z]\w{0,20}(?: \w{1,20})?: ")
_ALL_BOLD = re.compile(r"\*\*[^*]+\*\*")
_RUNS_ON = re.compile(r"[,!\u2013\u2014] (?:[a-z]|I\b)")
_DASHED = re.compile(r"(?:--? ?|[\u2013\u2014~] ?)(?=\w)")
_STOP = re.compile(r"(?<![.!?])[.!?]++[\"')\]*_]*+\s++(?=[\"'(\[*_¿¡]{0,4}+(\w*+))")
_ENDED = re.compile(r"[.!?:][\"')\]*_]{0,4}$")
_INITIALS = re.compile(r"(?:[^\W\d_]\.)*[^\W\d_]")


class _Line(NamedTuple):
    start: int
    text: str


def split_sentences(text: str) -> Iterator[Sentence]:
    """Yield the sentences of a text, in order."""
    for block in _blocks(text):
        start = block.start
        if block.role is not Role.DISPLAY:
            for stop in _STOP.finditer(text, block.body, block.end):
                if _ends_sentence(text, stop):
                    role = block.role if start == block.start else Role.PROSE
                    yield Sentence(start, stop.end(), role, max(start, block.body))
                    start = stop.end()
        if start == block.start:
            yield block
        elif start < block.end:
            yield Sentence(start, block.end, Role.PROSE, start)


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    """Return whether this punctuation ends a sentence, rather than an abbreviation or initial."""
    following = stop[1]
    if following.islower():
        return False
    if not stop[0].startswith(".") or stop[0].startswith(".."):
        return True
    words = text[max(0, stop.start() - 12) : stop.start()].split()
    last = words[-1].lstrip("\"'([*_").lower() if words else ""
    if last in _ABBREVIATIONS:
        return False
    if _INITIALS.fullmatch(last) and last not in ("p.s", "p.p.s", "a.m", "p.m", "i"):
        return following.lower() in FUNCTION_WORDS and len(following) > 1
    return True


def _blocks(text: str) -> Iterator[Sentence]:
    """Yield the lines of a text, joining those that a sentence wraps across."""
    lines = [_Line(line.start(1), line[1].rstrip()) for line in _LINE.finditer(text)]
    block: Sentence | None = None
    above = ""
    wrapped = table = False
    for line, below in pairwise([*lines, _Line(len(text), "")]):
        table = "|" in line.text and (table or bool(_TABLE_RULE.match(below.text)))
        if _BREAK.match(line.text):
            wrapped = False
            continue
        end = line.start + len(line.text)
        if block and wrapped and not table and _continues(line.text, above):
            block = block._replace(end=end)
        else:
            if block:
                yield block
            role, start, body = (Role.DISPLAY, 0, 0) if table else _role(line, above, below.text)
            block = Sentence(line.start + start, end, role, line.start + body)
        above = line.text
        wrapped = _may_wrap(block.role, above)
    if block:
        yield block


def _may_wrap(role: Role, line: str) -> bool:
    if line.endswith(":") or _ALL_BOLD.fullmatch(line):
        return False
    if role is Role.ADDRESS:  # A letter may begin on its greeting's own line.
        return bool(_RUNS_ON.search(line)) or len(line.split()) > 8
    return role is Role.PROSE


def _continues(line: str, above: str) -> bool:
    if _is_display(line) or _MARKER.match(line) or _SIGN_OFF.match(line) or FIELD.match(line):
        return False
    if _ENDED.search(above[-6:]):
        return not (_in_title_case(line) or GREETING.match(line) or _DASHED.match(line))
    return not (above.endswith(",") and _in_title_case(line) and not line.endswith("."))


def _role(line: _Line, above: str, below: str) -> tuple[Role, int, int]:
    """Return a line's role, the offset of its sentence, and the offset of that sentence's body."""
    text = line.text
    if greeting := GREETING.match(text):
        return Role.ADDRESS, 0, greeting.end()
    if sign_off := _SIGN_OFF.match(text):
        if "," in sign_off[0] and _in_title_case(text[sign_off.end() :]):
            return Role.ADDRESS, 0, sign_off.end()
        if sign_off.end() == len(text):
            return Role.DISPLAY, 0, 0
    if not _HEADING.match(text) and _is_address(text, above):
        return Role.ADDRESS, 0, 0
    marker = _MARKER.match(text)
    start = marker.end() if marker else 0
    body = _after_label(text, start) if marker else 0
    titled = not text.endswith(".") and (_in_title_case(text[start:]) or _UNDERLINE.match(below))
    return Role.DISPLAY if titled or _is_display(text) else Role.PROSE, start, body


def _is_address(line: str, above: str) -> bool:
    """Return whether a line is a name: under a sign-off, after a dash, or opening a letter."""
    if _SIGN_OFF.fullmatch(above):
        return _in_title_case(line) or (above.endswith(",") and not _ENDED.search(line[-6:]))
    if not _in_title_case(line):
        return False
    if line.endswith(","):
        return not above or bool(SUBJECT.match(above))
    if above.endswith(",") and not GREETING.match(above) and not _MARKER.match(line):
        return True
    return bool(_DASHED.match(line)) and not line.startswith("- ")


def _after_label(item: str, start: int) -> int:
    """Return the offset after a list item's label, such as "**Price:**", or ``start`` if none."""
    label = _LABEL.match(item, start)
    if not label:
        return start
    plain = label["plain"]
    is_clause = plain and len(plain.split()) > 3 and not _in_title_case(plain)
    return start if is_clause else label.end()


def _is_display(line: str) -> bool:
    return line.startswith("|") or bool(_HEADING.match(line) or SUBJECT.match(line))


def _in_title_case(line: str) -> bool:
    capitals = False
    for match in _WORD.finditer(line):
        word = match[0]
        may_be_lower = capitals and word in _LOWER_CASE_IN_TITLES
        if word.islower() and word[0].isalpha() and not may_be_lower:
            return False
        capitals = capitals or not word[0].isdigit()
    return capitals
