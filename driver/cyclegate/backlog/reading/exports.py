"""Reads a tracker's export, as CSV or JSON. Trackers differ mostly in what they call each field."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cyclegate.backlog.reading.items import Item, LeftOut, NotABacklog, Report, is_closed
from cyclegate.backlog.titles import find_title
from cyclegate.config import limits

Row = Mapping[str, object]
"""An item's fields, by their names in lower case and without spaces or punctuation."""

# Each lists the names of one field, with the likeliest first.
_TITLE = ("title", "summary", "subject", "cardname", "taskname", "name", "task", "bug")
_BODY = ("body", "description", "reprosteps", "carddescription", "desc", "notes", "details")
_ID = ("number", "iid", "issuekey", "key", "identifier", "issueid", "bugid", "idshort", "id")
_STATE = ("state", "status", "statuscategory", "resolution", "listname")
_ENDED = (
    *("closed", "archived", "completed", "done", "canceled", "cancelled"),
    *("closedat", "completedat"),
)
_LISTS = ("issues", "cards", "bugs", "tasks", "items", "nodes", "value", "data")
_DELIMITERS = ",;\t"
_HEADER_ROWS = 20
"""How far down to look for the headings, since a spreadsheet may have a title above them."""
_NEXT = re.compile(r"\S")


def looks_like_csv(text: str) -> bool:
    """Whether a text starts with the headings of an export."""
    first_line = text.partition("\n")[0]
    names = set(map(_key, re.split(f"[{_DELIMITERS}]", first_line)))
    return not names.isdisjoint(_TITLE) and not names.isdisjoint([*_BODY, *_ID, *_STATE])


def looks_like_json(text: str) -> bool:
    """Whether a text is a list of items. One object may be what a report's program printed."""
    if re.match(r'\s*\[\s*(\{\s*"|\]\s*$)', text):
        return True
    try:
        return len(read_json(text, Path())) > 1
    except NotABacklog:
        return False


def read_csv(text: str, path: Path) -> list[Item]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.BACKLOG_BYTES))
    delimiter, start = _find_headings(text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        headings, *records = list(reader)[start:]
    except csv.Error as error:
        raise NotABacklog(f"line {reader.line_num} isn't CSV: {error}. Export it again") from None
    items = []
    for number, cells in enumerate(records, start + 2):
        if any(cell.strip() for cell in cells[len(headings) :]):
            raise NotABacklog(f"row {number} has more cells than headings. Quote its text")
        if any(cell.strip() for cell in cells) and cells != headings:
            # Jira repeats headings, such as Comment. The first of each is kept.
            row = _row(list(zip(headings, cells, strict=False))[::-1])
            items.append(_item(row, path, f"row {number}"))
    return items


def _find_headings(text: str) -> tuple[str, int]:
    """Return the delimiter, and the position of the row that names the most known fields."""
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for position, cells in zip(range(_HEADER_ROWS), reader, strict=False):
            names = set(map(_key, cells))
            if _names_an_item(names) or (position == 0 and names == {"title"}):
                known = names.intersection([*_TITLE, *_BODY, *_ID, *_STATE])
                candidates.append((-len(known), position, delimiter))
    if not candidates:
        raise NotABacklog("it has no column of titles. Head one with Title or Summary")
    _, position, delimiter = min(candidates)
    return delimiter, position


def _names_an_item(names: set[str]) -> bool:
    """A list of products has names and descriptions too, so a mere name also needs a state."""
    if names.intersection(_TITLE[:5]):
        return len(names) > 1
    return bool(names.intersection(_TITLE) and names.intersection([*_STATE, *_ENDED]))


def read_json(text: str, path: Path) -> list[Item]:
    if not text.strip():
        raise NotABacklog("it is empty. Export it again")
    records = [record for document in _documents(text) for record in _records(document)]
    rows = []
    for record in records:
        if not isinstance(record, dict):
            raise NotABacklog("it isn't a list of issues, each with a title")
        fields = record.get("fields")  # Jira and Azure DevOps nest all but the id.
        rows.append(_row([*(fields.items() if isinstance(fields, dict) else ()), *record.items()]))
    if rows and not any(_names_an_item(set(row)) or row.keys() == {"title"} for row in rows):
        raise NotABacklog("its entries have no title. Export that field too")
    return [_item(row, path, f"entry {number}") for number, row in enumerate(rows, 1)]


def _documents(text: str) -> Iterator[object]:
    """Yield each JSON value. There are several in JSON Lines, or from `gh api --paginate`."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NEXT.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise NotABacklog(f"it isn't valid JSON: {error}. Export it again") from None
        yield document


def _records(document: object) -> Sequence[object]:
    """Find the list of items, which an API may have wrapped in objects."""
    while isinstance(document, dict):
        inner = [document[key] for key in _LISTS if isinstance(document.get(key), list | dict)]
        if not inner and len(document) == 1:
            inner = [each for each in document.values() if isinstance(each, list | dict)]
        if not inner or "title" in document:
            return [document]
        document = inner[0]
    return document if isinstance(document, list) else [document]


def _row(fields: Sequence[tuple[object, object]]) -> Row:
    return {_key(str(name)): value for name, value in fields}


def _key(name: str) -> str:
    """Reduce ``Issue key``, ``issue_key`` and ``System.Title`` to a plain word."""
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower()) or name


def _item(row: Row, path: Path, place: str) -> Item:
    title, body, number = (_first(row, names) for names in (_TITLE, _BODY, _ID))
    if not title:
        return LeftOut(str(path), "no title", place)
    if row.get("pullrequest"):
        return LeftOut(str(path), "a pull request", title)
    if why := why_closed(row):
        return LeftOut(str(path), why, title)
    number = number.removeprefix("#")
    if number.isdecimal():
        name = f"issue-{number}"  # As `add --issue` names it.
    elif re.fullmatch(r"[A-Za-z]\w*-\d+", number):
        name = number.lower()
    else:
        name = find_title(title) or path.stem
    return Report(name, f"{title}\n\n{body}", is_listed=True)


def why_closed(row: Row) -> str | None:
    """Return the state that says that an item is finished, or None if it is open."""
    for name in _STATE:
        value = row.get(name)
        if is_closed(state := _text(value)):
            return state.lower()
        # A team may call its states anything, and Jira and Linear say what kind each is.
        if isinstance(value, dict):
            kinds = (_text(value.get(key)) for key in ("statusCategory", "type"))
            if any(map(is_closed, kinds)):
                return state.lower()
    for name in _ENDED:
        if _text(row.get(name)).lower() not in ("", "false", "no", "0", "null", "n/a", "-"):
            return name.removesuffix("at")
    return None


def _first(row: Row, names: Sequence[str]) -> str:
    return next(filter(None, (_text(row.get(name)) for name in names)), "")


def _text(value: object) -> str:
    """Return a field as text, be it a plain value, a named object or Jira's rich text."""
    if isinstance(value, dict):
        return _rich_text(value).strip() if "content" in value else _text(value.get("name"))
    if value is None or isinstance(value, list):
        return ""
    return str(value).strip()


def _rich_text(node: object) -> str:
    if not isinstance(node, dict):
        return ""
    if "text" in node:
        return str(node["text"])
    parts = node.get("content")
    return "".join(map(_rich_text, parts if isinstance(parts, list) else ())) + "\n"
