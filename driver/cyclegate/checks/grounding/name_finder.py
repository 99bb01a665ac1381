"""Find the names in a text, from how its words are capitalised and where they are."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from cyclegate.checks.grounding.aliases import ALSO_COMMON_WORDS, country_words
from cyclegate.checks.grounding.passage import BLANK, LINK, blank_out, fold
from cyclegate.checks.grounding.sentences import (
    FIELD,
    FUNCTION_WORDS,
    GREETING,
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
_NOT_A_CLAUSE = re.compile(r"[\w']+ (?:and|or|of|from)\b")
_AFTER_LABEL = re.compile(r":| [-\u2013\u2014] |$")
_NAME_CONTINUES = re.compile(r"[-\s]{1,4}[^\W\da-z]")
_MAY_RESTART_SENTENCE = re.compile(r"[.:;\"'(\u2013\u2014\n-]")
_ADDRESSEES = word_set(
    "team all everyone everybody folks friend friends colleague colleagues customer customers "
    "client member members reader readers subscriber valued hiring manager again"
)

_JOB_TITLE = re.compile(
    r"(?i)(?:^|(?<=[,|@]))(?:(?! at )[^,|@])*?\b(?:head|chief|officer|president|director|manager"
    r"|lead|founder|ceo|cto|vp|partner|executive|engineer|specialist|representative|consultant"
    r"|analyst|associate|assistant|coordinator|editor|sales|support|phone|tel|mobile|e?-?mail)\b"
    r"(?:(?! at )[^,|@])*"
)
_LONGEST_SIGNATURE_LINE = 200

_NOT_NAMES = frozenset(map(fold, HONORIFICS)) | {"celsius", "fahrenheit"}
_ALSO_NAMES = word_set("an da di do he le per so van")
_ORDINARY_OPENERS = FUNCTION_WORDS | word_set(
    "add ask book bring buy call catch check choose congratulations consider contact dear discover "
    "email enjoy even explore find follow get give hear hello help hey hi imagine introducing "
    "invite join just last later like listen maybe meanwhile meet message next only perhaps phone "
    "read recently remember remind say see send sorry take tell text thank thanks today tomorrow "
    "tonight try unlike use visit watch welcome yesterday"
)
"""Words that often open a sentence just before a name, and are no part of it: "Ask Paz"."""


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
    doubtful: bool
    """Its capital may have another reason: it is emphasised, or below a signature."""


class Name(NamedTuple):
    """A name's span in the text, and the words by which it is judged."""

    start: int
    end: int
    certain: tuple[Word, ...]
    """Leaves out words whose capital may have another reason, such as opening the sentence."""


word_key = lru_cache(maxsize=1 << 16)(fold)
"""Return a word without case or accents, so that its spellings compare equal."""


@lru_cache(maxsize=1 << 16)
def word_shape(word: str) -> Shape:
    cases = "".join(map(_case_of, word))
    if "A" not in cases or word[0].isdigit():
        return Shape.PLAIN
    if cases.endswith("Aa") and word.endswith("s") and len(word) > 2:
        cases = cases[:-1]
    if len(cases) > 3 and _HUMP.search(cases):
        return Shape.CAMEL
    if cases.startswith(("Aa", "A-Aa")) and (cases.count("A") == 1 or "'" in word):
        return Shape.CAPITALISED
    return Shape.ACRONYM


def _case_of(character: str) -> str:
    if character.isupper():
        return "A"
    return "a" if character.islower() else "-"


def find_names(text: str) -> Iterator[Name]:
    """Yield each name in the text, as a run of adjacent words."""
    text = _TAG.sub(lambda tag: ("\n" if tag["block"] else " ") * len(tag[0]), text)
    visible = blank_out(text, (match.span() for match in _PLACEHOLDER_OR_LINK.finditer(text)))
    named: set[str] = set()
    openers: list[Word] = []
    for sentence, line in _sentence_bodies(text, visible):
        run: list[Word] = []
        for word, opens in _name_words(line, sentence):
            if run and not _are_adjacent(visible, run[-1], word):
                yield from _names_in(run, openers, visible)
                run = []
            if opens:
                openers.append(word)
            else:
                named.add(word.key)
                run.append(word)
        yield from _names_in(run, openers, visible)
    # A word that opens a sentence alone is a name if it is a country, or a name elsewhere.
    for word in openers:
        is_country = (word.key,) in country_words() and word.key not in ALSO_COMMON_WORDS
        is_name = is_country or (word.key in named and word.key not in FUNCTION_WORDS)
        if is_name and not _NAME_CONTINUES.match(visible, word.end):
            yield Name(word.start, word.end, (word,))


def _sentence_bodies(text: str, visible: str) -> Iterator[tuple[Sentence, str]]:
    """Yield each sentence with its body. Below a signature, all but a job title is a name."""
    signature_end = None
    for sentence in split_sentences(text):
        line = visible[sentence.body : sentence.end]
        below = signature_end is not None and text.count("\n", signature_end, sentence.start) == 1
        if below and sentence.role is Role.DISPLAY and len(line) < _LONGEST_SIGNATURE_LINE:
            sentence = sentence._replace(role=Role.SIGNATURE)
            line = blank_out(line, (match.span() for match in _JOB_TITLE.finditer(line)))
        is_signature = sentence.role is Role.ADDRESS and not GREETING.match(text, sentence.start)
        continues = (is_signature and not line.endswith(",")) or sentence.role is Role.SIGNATURE
        signature_end = sentence.end if continues else None
        yield sentence, line


def _name_words(line: str, sentence: Sentence) -> Iterator[tuple[Word, bool]]:
    """Yield the words that may be part of a name, each with whether it only opens a sentence."""
    emphases = list(_EMPHASIS.finditer(line)) if sentence.role is Role.PROSE else []
    plain = blank_out(line, (match.span() for match in emphases))
    prose = blank_out(line, (match.span() for match in emphases if _is_label(match)))
    previous = None
    for match in WORD.finditer(line):
        word, start = match[1], match.start()
        shape = word_shape(word) if word and word != "I" else Shape.PLAIN
        key, at = word_key(word or ""), sentence.body + start
        if shape is Shape.CAPITALISED:
            gap = line[previous.end() if previous else 0 : start]
            if prose[start] != BLANK and _may_be_name(key, sentence.role, gap):
                opens = sentence.role is Role.PROSE and _opens_sentence(match, previous, gap)
                doubtful = plain[start] == BLANK or sentence.role is Role.SIGNATURE
                yield Word(at, at + len(word), key, False, doubtful), opens
        elif shape is not Shape.PLAIN:
            yield Word(at, at + len(word), key, shape is Shape.ACRONYM, False), False
        previous = match


def _is_label(emphasis: re.Match[str]) -> bool:
    """Return whether emphasised text is a label or a heading, and not part of a sentence."""
    after = emphasis.string[emphasis.end() : emphasis.end() + 3]
    return emphasis[0].rstrip("*_").endswith(":") or bool(_AFTER_LABEL.match(after))


def _may_be_name(word: str, role: Role, gap: str) -> bool:
    """Return whether a capitalised word could be a name here. ``gap`` is what precedes it."""
    if role is Role.DISPLAY or word in _NOT_NAMES:
        return False
    if role is not Role.PROSE:
        return word not in FUNCTION_WORDS - _ALSO_NAMES and word not in _ADDRESSEES
    return not (word in FUNCTION_WORDS and (word == "the" or _MAY_RESTART_SENTENCE.search(gap)))


def _opens_sentence(word: re.Match[str], previous: re.Match[str] | None, gap: str) -> bool:
    """Return whether a word opens its sentence, or one that starts inside it."""
    if previous is None:
        return BLANK not in gap or bool(_RESTARTS_SENTENCE.search(gap[-8:]))
    if gap == ": ":
        field = FIELD.fullmatch(word.string, 0, word.start())
        is_list = not field and _NOT_A_CLAUSE.match(word.string, word.start())
        return not is_list and bool(_CLAUSE.match(word.string, word.start()))
    # The full stop of "Fresno, CA." is taken for that of "ca." when sentences are split.
    after_code = gap == ". " and previous[0] in ("CA", "MT", "MS")
    return after_code or bool(_RESTARTS_SENTENCE.search(gap[-8:]))


def _are_adjacent(text: str, left: Word, right: Word) -> bool:
    if _JOINED.fullmatch(text, left.end, right.start):
        return True
    return len(left.key) == 1 and bool(_AFTER_INITIAL.fullmatch(text, left.end, right.start))


def _names_in(run: list[Word], openers: list[Word], text: str) -> Iterator[Name]:
    """Yield the name that a run of adjacent words holds, without acronyms at either end.

    The last of ``openers`` is part of the name if it comes just before it. A run is judged by its
    certain words, if it has any. With doubtful words in its middle, each side is judged alone.
    """
    whole = _without_outer_acronyms(run)
    if not whole:
        return
    start, end = whole[0].start, whole[-1].end
    if openers and _opens_name(text, openers[-1], run[0]):
        start = openers[-1].start

    parts = [run]
    if not all(word.doubtful or word.acronym for word in run):
        groups = groupby(run, lambda word: word.doubtful)
        parts = [list(words) for doubtful, words in groups if not doubtful]
    for part in parts:
        if certain := _without_outer_acronyms(part):
            yield Name(start, end, certain)


def _opens_name(text: str, opener: Word, following: Word) -> bool:
    """Return whether a sentence's first word belongs to the name that follows it."""
    if opener.key in _ORDINARY_OPENERS or opener.end > following.start:
        return False
    return _are_adjacent(text, opener, following)


def _without_outer_acronyms(words: list[Word]) -> tuple[Word, ...]:
    kept = [index for index, word in enumerate(words) if not word.acronym]
    if not kept:
        return ()
    return tuple(words[kept[0] : kept[-1] + 1])
