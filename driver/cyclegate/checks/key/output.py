"""Find phrases, figures, charts and fields in one output, whether it is prose or JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any

from cyclegate.checks.claims.text_search import SearchableText, Span, visible_text
from cyclegate.checks.grounding.number_finder import find_mentions
from cyclegate.checks.grounding.passage import Passage
from cyclegate.checks.grounding.sentences import split_sentences
from cyclegate.text import unix_lines

MISSING = object()

_FENCED = re.compile(r"^ *(`{3,}|~{3,})[^\n]*\n(.*?)^ *\1", re.DOTALL | re.MULTILINE)
_TABLE = re.compile(r"(?m:(?:^[^|\n]*\|.*\n?){2,})|(?is:<table\b.*?</table>)")
_PLAIN_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_ABBREVIATION_STOP = re.compile(r"(?:(?<=\bInc|\bLtd)|(?<=\bCorp)|(?<=\bCo|\bal))\. *[^\sA-Z]")
_LABEL_WORDS = 6
"""A JSON string of up to this many words is a label or a value, rather than prose."""


class Prose:
    """A text in which phrases and figures can be found."""

    def __init__(self, text: str, lang: str) -> None:
        self._passage, self._lang = Passage(visible_text(text)), lang
        self.text = self._passage.text
        self._words = SearchableText(self.text)

    @cached_property
    def numbers(self) -> list[tuple[Span, set[float]]]:
        """Each number's span, with every value that it could mean."""
        return [
            ((found.start, found.end), self._signed(found.start, map(float, found.values)))
            for found in find_mentions(self._passage, self._lang)
        ]

    def _signed(self, start: int, values: Iterable[float]) -> set[float]:
        before = self.text[max(0, start - 3) : start + 1]
        is_negative = re.search(r"(?<![\w%])[-\u2212][$€£]?\d$", before)
        return {-abs(value) if is_negative else value for value in values}

    def find(self, phrasings: Iterable[str | float]) -> list[Span]:
        spans: list[Span] = []
        for each in phrasings:
            if isinstance(each, str):
                spans += self._words.find(each)
            else:
                spans += (span for span, values in self.numbers if each in values)
        return spans

    def lacks_source(self, figure: Sequence[str | float], source: Sequence[str]) -> bool:
        """Return whether some sentence has the figure without its source."""
        named = self.find(source)
        sourced = [
            (start, end)
            for start, end in self._sentences(named)
            if any(start <= place < end for place, _ in named)
        ]
        return not all(
            any(start <= place < end for start, end in sourced) for place, _ in self.find(figure)
        )

    def _sentences(self, names: Iterable[Span]) -> list[Span]:
        """Split the text into sentences, but not at a full stop within one of these names."""
        letters = list(self.text)
        for start, end in names:
            end += bool(_ABBREVIATION_STOP.match(self.text, end))
            letters[start:end] = self.text[start:end].replace(".", "x")
        return [(each.start, each.end) for each in split_sentences("".join(letters))]


class Output:
    """One generated output."""

    def __init__(self, text: str, lang: str) -> None:
        self.text, self._lang = unix_lines(text).strip(), lang
        block = _FENCED.fullmatch(self.text)
        self._json = _parse_json(block[2] if block else self.text)

    @cached_property
    def passages(self) -> list[Prose]:
        """The output's text. In JSON, the short values of one object are read as one sentence."""
        if not isinstance(self._json, dict | list):
            return [Prose(self.text, self._lang)]
        return [Prose(text, self._lang) for text in _statements(self._json)]

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing, as with blank text or JSON that has only empty values."""
        return not any(char.isalnum() for passage in self.passages for char in passage.text)

    def mentions(self, phrasings: Sequence[str | float]) -> bool:
        return any(passage.find(phrasings) for passage in self.passages)

    def has_chart_with(self, values: Sequence[float]) -> bool:
        """Return whether one chart has all of these values, each as often as it is given."""
        return any(Counter(values) <= chart for chart in self._charts)

    @cached_property
    def _charts(self) -> list[Counter[float]]:
        if isinstance(self._json, dict | list):
            return [*map(self._values, _series(self._json))]
        charts = [
            self._values([re.sub(r"<[^<>]*>", " | ", table)])
            for table in _TABLE.findall(_FENCED.sub("", self.text))
        ]
        for _, code in _FENCED.findall(self.text):
            if isinstance(document := _parse_json(code), dict | list):
                charts += map(self._values, _series(document))
            else:  # In code, [100,200] is two numbers.
                plain = Counter(map(float, _PLAIN_NUMBER.findall(code)))
                charts.append(self._values([code]) | plain)
        return charts

    def _values(self, cells: Iterable[object]) -> Counter[float]:
        text = "\n\n".join(map(_as_text, cells))
        return Counter(value for _, each in Prose(text, self._lang).numbers for value in each)

    def field(self, path: str | None) -> Any:
        """Return the value at a dotted path in JSON, or MISSING. No path means the whole output."""
        if path is None:
            return self.text if self._json is MISSING else self._json
        value = self._json
        for step in path.split("."):
            if isinstance(value, list):
                value = {str(place): each for place, each in enumerate(value)}
            value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
        return value


def _parse_json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        _scalars(document)  # Raises if it is nested too deeply for the functions below.
        return document
    return MISSING


def _children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _scalars(value: object) -> list[object]:
    if not isinstance(value, dict | list):
        return [value]
    return [scalar for child in _children(value) for scalar in _scalars(child)]


def _is_flat(value: object) -> bool:
    return not any(isinstance(child, dict | list) for child in _children(value))


def _is_list_of_points(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_flat, value))


def _as_text(scalar: object) -> str:
    return "" if scalar is None else str(scalar)


def _statements(value: object) -> Iterator[str]:
    """Yield each longer string, and each object's short values and flat lists as one table row."""
    short = []
    for child in _children(value):
        if isinstance(child, dict) or not _is_flat(child):
            yield from _statements(child)
            continue
        for text in map(_as_text, _scalars(child)):
            if isinstance(value, dict) and _is_short(text):
                short.append(" ".join(text.split()))
            else:
                yield text
    if isinstance(value, dict):  # The key of a number may be its source, as in {"Acme": 40}.
        short += (key for key, child in value.items() if isinstance(child, int | float))
    yield f"| {' | '.join(short)} |"


def _is_short(scalar: object) -> bool:
    return len(_as_text(scalar).split()) <= _LABEL_WORDS


def _series(value: object, key: str = "") -> Iterator[list[object]]:
    """Yield the values of each chart in JSON: a series of values or points, or a named chart."""
    if key == "charts":
        yield from map(_scalars, _children(value))
    elif key == "chart" or _is_flat(value) or _is_list_of_points(value):
        yield [*filter(_is_short, _scalars(value))] if _children(value) else []
    else:
        names = value if isinstance(value, dict) else repeat("")
        for name, child in zip(names, _children(value), strict=False):
            yield from _series(child, name)
