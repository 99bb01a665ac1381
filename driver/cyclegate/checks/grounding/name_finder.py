"""Find the names in a text, from how its words are capitalised and where they stand."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cyclegate.checks.grounding.passage import BLANK, LINK, blanked, folded
from cyclegate.checks.grounding.sentences import (
    FIELD,
    FUNCTION_WORDS,
    HONORIFICS,
    Role,
    Sentence,
    split_sentences,
    word_set,
)

# An apostrophe is part of a word (O'Brien), unless it starts a suffix (Dana's, we'll) or follows a
# single lower-case letter (d'Artagnan). Those match outside the group, so callers skip them.
WORD = re.compile(
    r"'(?<=\w')(?i:s|d|m|t|ll|re|ve)\b|\b[dl]'"
    r"|([^\W_]++(?:'(?!(?i:s|d|m|t|ll|re|ve)\b)[^\W_]++)*+)"
)
_HUMP = re.compile("aAa|aaaA|aaAA|AAaa")

_PLACEHOLDER_OR_LINK = re.compile(
    r"\[[^\[\]\n]{0,200}\](?:\([^()\s]{0,2000}\))?|\{[^{}\n]{0,200}\}|<[^\s<>][^<>\n]{0,200}>"
    rf"|{LINK}"
)
_TAG = re.compile(
    r"</?(?:(?P<block>p|div|br|li|td|th|h[1-6])|span|a|ul|ol|tr|table|body|html)\b[^<>]{0,200}>"
)
_EMPHASIS = re.compile(
    r"(?<![\w*])(\*{1,3}+)(?=\S)[^*]{1,400}+(?<=\S)\1|(?<!\w)(_{1,3}+)(?=\S)[^_]{1,400}+(?<=\S)\2"
)
_JOINED = re.compile(r"[ \t]*+\n?[ \t>]*+|-")
_AFTER_INITIAL = re.compile(r"\.\s?")
# A new sentence can start inside another: after an opening quote, a bold label or an emoji.
_RESTARTS_SENTENCE = re.compile(
    r"[,:]\s+[\"']$|:[*_]{2}\s+$|[*_]{2}:\s+$|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_CLAUSE = re.compile(r"[\w']+ [a-z]")
_MAY_RESTART_SENTENCE = re.compile(r"[:;\"'(\u2013\u2014\n-]")
_ADDRESSEES = word_set(
    "team all everyone everybody folks friend friends colleague colleagues customer customers "
    "client member members reader readers subscriber valued hiring manager again"
)

_HONORIFICS = frozenset(map(folded, HONORIFICS))
_ALSO_NAMES = word_set("an da di do he le per so van")


class Shape(Enum):
    """How a word is capitalised."""

    PLAIN = auto()
    CAPITALISED = auto()
    CAMEL = auto()
    ACRONYM = auto()
    """This also covers initials, "I", and words such as PhD, SaaS and APIs."""


class Word(NamedTuple):
    start: int
    end: int
    key: str
    acronym: bool


Name = tuple[Word, ...]

word_key = lru_cache(maxsize=1 << 16)(folded)
"""Return a word without case or accents, so that its spellings compare equal."""


@lru_cache(maxsize=1 << 16)
def word_shape(word: str) -> Shape:
    cases = "".join("A" if c.isupper() else "a" if c.islower() else "-" for c in word)
    if "A" not in cases or word[0].isdigit():
        return Shape.PLAIN
    if cases.endswith("Aa") and word.endswith("s") and len(word) > 2:
        cases = cases[:-1]
    if len(cases) > 3 and _HUMP.search(cases):
        return Shape.CAMEL
    if cases.startswith(("Aa", "A-Aa")) and (cases.count("A") == 1 or "'" in word):
        return Shape.CAPITALISED
    return Shape.ACRONYM


def find_names(text: str) -> Iterator[Name]:
    """Yield each name in the text, as a run of adjacent words."""
    text = _TAG.sub(lambda tag: ("\n" if tag["block"] else " ") * len(tag[0]), text)
    visible = blanked(text, (match.span() for match in _PLACEHOLDER_OR_LINK.finditer(text)))
    for sentence in split_sentences(text):
        run: list[Word] = []
        for word in _name_words(visible, sentence):
            if run and not _joined(visible, run[-1], word):
                yield from _trimmed(run)
                run = []
            run.append(word)
        yield from _trimmed(run)


def _name_words(text: str, sentence: Sentence) -> Iterator[Word]:
    """Yield a sentence's words that are part of a name, and acronyms that may come between them."""
    line = text[sentence.body : sentence.end]
    prose = line
    if sentence.role is Role.PROSE and ("*" in line or "_" in line):
        prose = blanked(line, (match.span() for match in _EMPHASIS.finditer(line)))
    field = FIELD.match(line)
    opener = field.end() if field and _CLAUSE.match(line, field.end()) else None
    previous = None
    for match in WORD.finditer(line):
        word, start = match[1], match.start()
        if word and not word.islower():
            form = word_shape(word)
            if form is Shape.CAPITALISED:
                gap = line[previous or 0 : start]
                first = start == opener or (previous is None and BLANK not in gap)
                wanted = prose[start] != BLANK and _is_name(
                    word_key(word), sentence.role, first, gap
                )
            else:
                wanted = form is not Shape.PLAIN and word != "I"
            if wanted:
                at = sentence.body + start
                yield Word(at, at + len(word), word_key(word), form is Shape.ACRONYM)
        previous = match.end()


def _is_name(word: str, role: Role, first: bool, gap: str) -> bool:
    """Return whether a capitalised word is a name, and not just the start of a sentence."""
    if role is Role.DISPLAY or word in _HONORIFICS:
        return False
    if role is Role.ADDRESS:
        return word not in FUNCTION_WORDS - _ALSO_NAMES and word not in _ADDRESSEES
    if first or _RESTARTS_SENTENCE.search(gap[-8:]):
        return False
    return not (word in FUNCTION_WORDS and (word == "the" or _MAY_RESTART_SENTENCE.search(gap)))


def _joined(text: str, left: Word, right: Word) -> bool:
    if _JOINED.fullmatch(text, left.end, right.start):
        return True
    return len(left.key) == 1 and bool(_AFTER_INITIAL.fullmatch(text, left.end, right.start))


def _trimmed(run: list[Word]) -> Iterator[Name]:
    """Yield the run without its leading and trailing acronyms, if anything is left."""
    if kept := [index for index, word in enumerate(run) if not word.acronym]:
        yield tuple(run[kept[0] : kept[-1] + 1])
