"""Tie each number in prose to the names that may own it, and to its unit.

There is no parser. A number belongs to the names of its clause, and a clause ends where a new
name follows a number: "Ann scored 12 and Bo 20". The rules are made for English.
"""

import re
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from babel import Locale

from cyclegate.checks.grounding.aliases import Phrase, phrase, spellings
from cyclegate.checks.grounding.dates import month_names, weekday_names
from cyclegate.checks.grounding.name_finder import WORD, Shape, word_key, word_shape
from cyclegate.checks.grounding.number_finder import Kind, Mention
from cyclegate.checks.grounding.sentences import (
    FUNCTION_WORDS,
    HONORIFICS,
    Sentence,
    split_sentences,
    word_set,
)

READER: Phrase = ("you",)
SOMEONE: Phrase = ("someone",)
"""A third party who isn't named, such as "a customer"."""

_PRONOUNS = word_set("he she it they his her its their him them")
_PERSONS = {"you": READER, "your": READER, "we": ("we",), "our": ("we",)}
_THIRD_PARTIES = word_set("customer client user competitor partner peer")
_OPENERS = word_set("last next today yesterday overall meanwhile only just nearly around within")
_NOT_OWNERS = (FUNCTION_WORDS | HONORIFICS | _OPENERS | {*weekday_names("en")}) - _PRONOUNS
_OBJECT = re.compile(r"\b(?:against|over|at|in|on|to|for|from|of|with|by|than|past) (?:the )?$")
_OWNER_FOLLOWS = re.compile(r"[^\d.,;]{0,25} (?:from|by|for|of) (?:the )?")
_ASIDE = re.compile(r" \( ?(?:\d+ ?[-\u2013] ?)?")  # "Ann (12) beat Bo (9)"
_RANGE = r"(?: ?[-\u2013/] ?(?:(?:of|for) ?- ?)?| (?:of|to) )\d[\d.,]*"
_UNIT = re.compile(
    rf"(?:{_RANGE})? ?-? ?(?P<unit>%|°? ?[^\W\d_]+(?:/\w+)?)(?P<more>(?: [a-zA-Z]+){{0,2}})"
)
# The number is part of a term, or a share of something else: "3D", "a two-way street", "4 of them".
_MODIFIES = re.compile(r"[^\W\d]| ?- ?(?!of|for)[a-z]++ [a-z]| of [a-z]")
_ENDS_TERM = re.compile(r"(?<=[^\W\d]-|\d[/:])(?<!of-)(?<!or-)")  # COVID-19, 3/4
# What follows a verb or an adverb that opens a sentence: "Boil the potatoes", "Sadly, it fell".
_AFTER_OPENER = re.compile(r" (?:the|an?|it|them|your|for|to)\b|(?<=ly),")
_DEGREES = re.compile(r"° |degrees? (?=[cf]$)")
_MAX_NAMES = 20
_CURRENCIES = {"$": "dollar", "€": "euro", "£": "pound", "¥": "yen"}
_MEASURES = ("length", "mass", "volume", "area", "speed", "duration", "digital", "power", "energy")
# CLDR has these as units or their symbols, but in prose they are mostly something else.
_NOT_MEASURES = word_set("in a c d m s t b point pt pts drop night quarter stone second bit st")
# The size of each unit, in a base unit of its kind. Only temperatures also need an offset.
_SIZES = (
    {"degree celsius": 1, "degree fahrenheit": 5 / 9},
    {"gram": 1, "kilogram": 1000, "ounce": 28.3495, "pound": 453.592},
    {"kilometer per hour": 1, "mile per hour": 1.609344},
    {"meter": 1, "millimeter": 0.001, "centimeter": 0.01, "kilometer": 1000}
    | {"inch": 0.0254, "foot": 0.3048, "yard": 0.9144, "mile": 1609.344},
)
_ZEROS = {"degree fahrenheit": 32}
_CONVERSION_DISTANCE = 30
_CONVERSION_ERROR = 0.02
"""Conversions are rounded loosely: 350 °F is 176.7 °C, and is written as 175 or 180."""


class Statement(NamedTuple):
    """A number, with what its sentence says about it."""

    mention: Mention
    owners: tuple[Phrase, ...]
    noun: str
    """What it counts or measures, such as "rebounds" or "percent". Empty if no word follows."""
    measure: str
    """Its unit of measure, if it has one that CLDR knows."""


class NameSpan(NamedTuple):
    """A name or a pronoun, and its place in the text."""

    start: int
    end: int
    words: Phrase


def read_statements(
    text: str, mentions: Sequence[Mention], labels: Container[Phrase] = ()
) -> Iterator[Statement]:
    """Yield a statement for each quantity. ``labels`` are names even without a capital."""
    numbers = [mention for mention in reversed(mentions) if mention.kind is Kind.NUMBER]
    earlier: tuple[Phrase, ...] = ()
    for sentence in split_sentences(text):
        names = list(names_in(text, sentence, labels))
        own = []
        while numbers and numbers[-1].start < sentence.end:
            own.append(numbers.pop())
        # A pronoun that comes before any name refers to the names of the previous sentence.
        opens_with_pronoun = bool(names) and names[0].words[0] in _PRONOUNS
        everyone = _unique([*_without_pronouns(names), *(earlier if opens_with_pronoun else ())])
        for mention, clause in _clauses(text, own, names):
            noun, measure = _read_unit(text, mention)
            in_term = _ENDS_TERM.match(text, mention.start)
            if in_term or (not measure and _MODIFIES.match(text, mention.end)):
                continue
            # A bare number, such as a score, may be about anyone in the sentence.
            is_vague = not noun or len(_without_pronouns(clause)) < len(clause)
            if clause and _ASIDE.fullmatch(text, clause[-1].end, mention.start):
                clause, is_vague = clause[-1:], False
            owners = everyone if is_vague else _unique(_without_pronouns(clause))
            yield Statement(mention, owners, noun, measure)
        earlier = everyone


def _without_pronouns(names: Sequence[NameSpan]) -> list[Phrase]:
    return [name.words for name in names if name.words[0] not in _PRONOUNS]


def _unique(names: Sequence[Phrase]) -> tuple[Phrase, ...]:
    return tuple(dict.fromkeys(names))[:_MAX_NAMES]


def _clauses(
    text: str, numbers: Sequence[Mention], names: Sequence[NameSpan]
) -> Iterator[tuple[Mention, list[NameSpan]]]:
    """Yield each number of a sentence with the names of its clause."""
    ahead = list(reversed(names))
    clause: list[NameSpan] = []
    for number in numbers:
        fresh = []
        while ahead and ahead[-1].start < number.start:
            fresh.append(ahead.pop())
        subjects = [n for n in fresh if not _OBJECT.search(text, max(0, n.start - 12), n.start)]
        clause = (fresh if subjects else [*clause, *fresh])[-_MAX_NAMES:]
        follows = ahead and _OWNER_FOLLOWS.fullmatch(text, number.end, ahead[-1].start)
        yield number, clause + ahead[-1:] if follows else clause


def names_in(text: str, sentence: Sentence, labels: Container[Phrase] = ()) -> Iterator[NameSpan]:
    """Yield a sentence's pronouns, and its runs of capitalised words."""
    run: NameSpan | None = None
    for match in WORD.finditer(text, sentence.start, sentence.end):
        word = match[1] or ""
        key = word_key(word)
        is_name = word and (
            word_shape(word) in (Shape.CAPITALISED, Shape.CAMEL) or (key,) in labels
        )
        is_name = is_name and key not in _NOT_OWNERS and key not in month_names("en")
        if match.start() == sentence.body and _AFTER_OPENER.match(text, match.end()):
            is_name = False
        if key in _PRONOUNS or key in _PERSONS or word.removesuffix("s") in _THIRD_PARTIES:
            words = (key,) if key in _PRONOUNS else _PERSONS.get(key, SOMEONE)
            yield from filter(None, (run, NameSpan(*match.span(), words)))
            run = None
        elif is_name and run and text[run.end : match.start()] in (" ", "-"):
            run = NameSpan(run.start, match.end(), run.words + phrase(word))
        elif is_name and phrase(word):
            yield from filter(None, [run])
            run = NameSpan(*match.span(), phrase(word))
    yield from filter(None, [run])


def _read_unit(text: str, mention: Mention) -> tuple[str, str]:
    """Return the noun and the unit of measure of a number. Both ends of a range share them."""
    if currency := _CURRENCIES.get(text[mention.start - 1 : mention.start]):
        return currency, currency
    match = _UNIT.match(text, mention.end)
    if not match:
        return "", ""
    # Symbols keep their case, so that an abbreviation such as FT isn't taken for feet.
    unit = match["unit"] if match["unit"].isupper() else match["unit"].lower()
    words = f"{unit}{match['more'].lower()}".split()
    for length in (3, 2, 1):
        if measure := find_measure(" ".join(words[:length])):
            return measure, measure
    return ("", "") if words[0] in FUNCTION_WORDS else (word_key(match["unit"]), "")


def is_conversion(text: str, earlier: Mention, mention: Mention) -> bool:
    """Return whether a quantity restates the one just before it in another unit: "5 mi (8 km)"."""
    is_near = mention.start - earlier.end < _CONVERSION_DISTANCE
    if not (is_near and earlier.kind is mention.kind is Kind.NUMBER):
        return False
    (_, old), (_, new) = _read_unit(text, earlier), _read_unit(text, mention)
    sizes = next((sizes for sizes in _SIZES if old in sizes and new in sizes), None)
    if not sizes or old == new:
        return False
    in_base_unit = (float(earlier.values[0]) - _ZEROS.get(old, 0)) * sizes[old]
    exact, written = in_base_unit / sizes[new] + _ZEROS.get(new, 0), mention.values[0]
    last_place = float(Decimal(1).scaleb(min(0, int(written.as_tuple().exponent))))
    return abs(float(written) - exact) < max(last_place, abs(exact) * _CONVERSION_ERROR)


def find_measure(name: str) -> str:
    """Return the unit of measure that a word or symbol names, or an empty string."""
    return _measures().get(_DEGREES.sub("°", name).replace("tre", "ter"), "")


@cache
def _measures() -> dict[str, str]:
    """Map the English names and symbols of units to one name for each unit."""
    table = {"%": "percent", "percent": "percent", "per cent": "percent", "pct": "percent"}
    # Babel has no public list of the units, only a function that formats a given one.
    for unit, forms in Locale("en")._data["unit_patterns"].items():
        if unit.startswith((*_MEASURES, "temperature-c", "temperature-f")) and "long" in forms:
            patterns = [forms["long"]["one"], *forms["long"].values(), *forms["short"].values()]
            names = [pattern.replace("{0}", "").strip() for pattern in patterns]
            table = dict.fromkeys([*names, *map(str.lower, names)], names[0].lower()) | table
    table["ml"] = "milliliter"  # The megalitre's ML comes first, and is also "ml" in lower case.
    for name in _CURRENCIES.values():
        table.update(dict.fromkeys(spellings(name), name))
    return {
        name: unit for name, unit in table.items() if name.removesuffix("s") not in _NOT_MEASURES
    }
