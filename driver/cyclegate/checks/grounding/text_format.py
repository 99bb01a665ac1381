"""`check format`: banned words, word counts, and placeholders that must be left intact."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from cyclegate.checks.grounding.items import Flag, Item, Result, Scan, check_items
from cyclegate.checks.grounding.passage import Passage, digest
from cyclegate.checks.grounding.sentences import SUBJECT
from cyclegate.errors import BadInput
from cyclegate.text import counted

RULE = "format/1"
_FIRST_LINE = re.compile(r"\s*(?:#{1,6} +)?(.*)")
_LIST_MARKER = re.compile(r"^[ \t]*+\d{1,3}[.)] ", re.MULTILINE)


class Band(NamedTuple):
    """An allowed range of word counts. ``most`` is None if there is no upper limit."""

    least: int
    most: int | None

    @classmethod
    def parse(cls, text: str, option: str) -> "Band":
        match = re.fullmatch(r"([0-9]{0,9})-([0-9]{0,9})", text.strip())
        if not match or not any(match.groups()):
            raise BadInput(
                f"{option} isn't a range of word counts: '{text}'. Write 50-120, 0-120 or 50-."
            )
        band = cls(int(match[1] or 0), int(match[2]) if match[2] else None)
        if not band.contains(band.least):
            raise BadInput(f"{option} {text} is an empty range. Put the smaller number first.")
        return band

    def contains(self, words: int) -> bool:
        return self.least <= words and (self.most is None or words <= self.most)

    def __str__(self) -> str:
        return f"{self.least} or more" if self.most is None else f"{self.least} to {self.most}"


class Format(Struct, frozen=True, kw_only=True):
    """The rules given on the command line."""

    banned: tuple[str, ...] = ()
    body: Band | None = None
    headline: Band | None = None
    placeholders: tuple[str, ...] = ()


def check_format(items: Iterable[Item], rules: Format) -> Result:
    """Check each output against the rules. Raises BadInput if there are none."""
    banned, placeholders = _normalise(rules.banned), _normalise(rules.placeholders)
    requirements = len(banned) + len(placeholders) + bool(rules.body) + bool(rules.headline)
    if not requirements:
        raise BadInput(
            "Nothing would be checked: no rule was given. "
            "Add --ban, --body-words, --headline-words or --placeholder."
        )

    def scan_item(item: Item, passage: Passage) -> Scan:
        text = passage.text
        flags = [*_banned_phrases(text, banned), *_length_violations(text, rules)]
        for placeholder in placeholders:
            flags += _placeholder_violations(text, placeholder)
        return Scan(flags, requirements, digest([]))

    return check_items(items, RULE, scan_item)


def _normalise(texts: Iterable[str]) -> list[str]:
    # The full stop keeps a placeholder such as [1] from being taken for JSON.
    tidied = [Passage(f".{text}").text[1:].strip() for text in texts]
    if not all(tidied):
        raise BadInput("A banned word or a placeholder is empty. Give its text, or leave it out.")
    return list(dict.fromkeys(tidied))


def _banned_phrases(text: str, phrases: list[str]) -> Iterator[Flag]:
    if phrases:
        longest_first = sorted(phrases, key=len, reverse=True)
        pattern = "|".join(map(_as_whole_words, longest_first))
        for match in re.finditer(pattern, text, re.IGNORECASE):
            yield Flag(*match.span(), "banned")


def _as_whole_words(phrase: str) -> str:
    """Return a whole-word regex for the phrase. Punctuation, such as a dash, matches anywhere."""
    before = r"(?<![^\W_])" if phrase[0].isalnum() else ""
    after = r"(?![^\W_])" if phrase[-1].isalnum() else ""
    return before + r"\s+".join(map(re.escape, phrase.split())) + after


def _length_violations(text: str, rules: Format) -> Iterator[Flag]:
    """Check word counts. The first line is a headline if it is marked so or has a limit."""
    first = _FIRST_LINE.match(text)
    assert first
    subject = SUBJECT.match(text, first.start(1))
    headline = subject.end() if subject else first.start(1), first.end()
    has_headline = rules.headline or subject or "#" in text[: first.start(1)]
    body = first.end() if has_headline else 0, len(text)
    for part, band, (start, end) in (
        ("headline", rules.headline, headline),
        ("body", rules.body, body),
    ):
        words = _count_words(text[start:end])
        if band and not band.contains(words):
            note = f"{counted(words, 'word')} in the {part}, not {band}"
            yield Flag(start, end, f"{part}-words", note)


def _count_words(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in _LIST_MARKER.sub("", text).split())


def _placeholder_violations(text: str, placeholder: str) -> Iterator[Flag]:
    """Flag a placeholder that is missing, or damaged: with other brackets, case or spacing."""
    words = r"[ _-]?".join(re.findall(r"[^\W_]+", placeholder))
    opening, closing = r"[\[{<]{1,3} ?", r" ?[\]}>]{1,3}"
    alike = rf"{opening}{words}(?:{closing}|\b)|\b{words}{closing}"
    bracketed = words and placeholder[0] in "[{<"
    damaged = []
    if bracketed:
        for match in re.finditer(alike, text, re.IGNORECASE):
            if match[0] != placeholder and not _is_longer_placeholder(text, match):
                damaged.append(Flag(*match.span(), "placeholder-damaged"))
    yield from damaged
    if not damaged and placeholder not in text:
        yield Flag(0, len(text), "placeholder-missing", placeholder)


def _is_longer_placeholder(text: str, match: re.Match[str]) -> bool:
    """Return whether the match is part of another placeholder, as "Name]" is of [Company Name]."""
    if match[0][-1].isalnum():
        return bool(re.match(r"[\w -]{1,40}[\]}>]", text[match.end() : match.end() + 41]))
    before = text[max(0, match.start() - 41) : match.start()]
    return match[0][0].isalnum() and bool(re.search(r"[\[{<][\w -]{1,40}$", before))
