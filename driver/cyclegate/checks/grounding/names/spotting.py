"""Finding the names in an output."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cyclegate.checks.grounding.layout import (
    FIELD,
    FUNCTION_WORDS,
    HONORIFICS,
    Role,
    Sentence,
    sentences,
    word_set,
)
from cyclegate.checks.grounding.names.words import WORD, Shape, key, shape
from cyclegate.checks.grounding.passage import BLANK, LINK, blanked


class Word(NamedTuple):
    start: int
    end: int
    key: str
    acronym: bool


Name = tuple[Word, ...]

_NEVER = re.compile(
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
# What goes before a sentence inside a sentence: reported speech, a label in bold, or an emoji.
_REOPENS = re.compile(
    r"[,:]\s+[\"']$|:[*_]{2}\s+$|[*_]{2}:\s+$|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_CLAUSE = re.compile(r"[\w']+ [a-z]")
_MAY_REOPEN = re.compile(r"[:;\"'(\u2013\u2014\n-]")
_ADDRESSEES = word_set(
    "team all everyone everybody folks friend friends colleague colleagues customer customers "
    "client member members reader readers subscriber valued hiring manager again"
)


def find_names(text: str) -> Iterator[Name]:
    text = _TAG.sub(lambda tag: ("\n" if tag["block"] else " ") * len(tag[0]), text)
    visible = blanked(text, (match.span() for match in _NEVER.finditer(text)))
    for sentence in sentences(text):
        run: list[Word] = []
        for word in _name_words(visible, sentence):
            if run and not _joined(visible, run[-1], word):
                yield from _trimmed(run)
                run = []
            run.append(word)
        yield from _trimmed(run)


def _name_words(text: str, sentence: Sentence) -> Iterator[Word]:
    """Its words that are part of a name, and the acronyms that may stand between them."""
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
            form = shape(word)
            if form is Shape.CAPITALISED:
                gap = line[previous or 0 : start]
                first = start == opener or (previous is None and BLANK not in gap)
                wanted = prose[start] != BLANK and _is_name(key(word), sentence.role, first, gap)
            else:
                wanted = form is not Shape.PLAIN and word != "I"
            if wanted:
                at = sentence.body + start
                yield Word(at, at + len(word), key(word), form is Shape.ACRONYM)
        previous = match.end()


def _is_name(word: str, role: Role, first: bool, gap: str) -> bool:
    """Whether a capital is more than the one that opens a sentence."""
    if role is Role.DISPLAY or word in _HONORIFICS:
        return False
    if role is Role.ADDRESS:
        return word not in FUNCTION_WORDS - _ALSO_NAMES and word not in _ADDRESSEES
    if first or _REOPENS.search(gap[-8:]):
        return False
    return not (word in FUNCTION_WORDS and (word == "the" or _MAY_REOPEN.search(gap)))


_HONORIFICS = frozenset(map(key, HONORIFICS))
_ALSO_NAMES = word_set("an da di do he le per so van")


def _joined(text: str, left: Word, right: Word) -> bool:
    if _JOINED.fullmatch(text, left.end, right.start):
        return True
    return len(left.key) == 1 and bool(_AFTER_INITIAL.fullmatch(text, left.end, right.start))


def _trimmed(run: list[Word]) -> Iterator[Name]:
    if kept := [index for index, word in enumerate(run) if not word.acronym]:
        yield tuple(run[kept[0] : kept[-1] + 1])
