"""Reads what `add` was given: files, folders, standard input and sentences."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate.backlog.reading import exports, links, mail
from cyclegate.backlog.reading.items import Item, LeftOut, NotABacklog, Report
from cyclegate.backlog.reading.notes import read_note
from cyclegate.backlog.titles import find_title
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_bytes
from cyclegate.text import decode, unix_lines

_MARKDOWN = (".md", ".markdown")
_NOTES = (*_MARKDOWN, ".txt", ".text", ".rst", "")
_CSV = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_MAIL = (".eml",)
_READABLE = (*_NOTES, *_CSV, *_JSON, *_MAIL)
_UNSPLITTABLE = (
    *(".xlsx", ".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip"),
    *(".yaml", ".yml", ".toml", ".xml", ".org", ".mbox", ".msg"),
)
"""These may hold many items, which mustn't become one cycle."""
_FILE_NAMES = tuple(filter(None, (*_READABLE, *_UNSPLITTABLE)))
_ADVICE = "Save it as Markdown, CSV, JSON or .eml"


class _File(NamedTuple):
    path: Path
    top: Path
    """The folder that was added, or else the file's own. Links can't lead out of it."""
    is_named: bool
    """Whether the owner named it, and didn't only add the folder that it is in."""


class _Content(NamedTuple):
    items: list[Item]
    linked: Sequence[Path] = ()
    """The other files that it links to, even from an item that is closed."""


def read(arguments: Sequence[str]) -> list[Item]:
    """Return a report for each open item, and a note of all else. Raises BadInput on a bad file."""
    sources = [source for argument in arguments for source in _sources(argument)]
    found: dict[_File, _Content | BadInput] = {}
    linked: set[Path] = set()
    for file in sources:
        if isinstance(file, _File) and file not in found:
            try:
                content = found[file] = _content_of(file)
                linked.update(content.linked)
            except BadInput as error:
                found[file] = error  # That is no fault if it turns out to be an attachment.
    items: list[Item] = []
    for source in sources:
        if not isinstance(source, _File):
            items.append(source)
        elif not _is_attachment(source, found[source], linked):
            if isinstance(result := found[source], BadInput):
                raise result
            items += result.items
    return items


def _is_attachment(file: _File, result: _Content | BadInput, linked: set[Path]) -> bool:
    """A linked file is evidence for another report, unless it is written as a report itself."""
    if Path(os.path.abspath(file.path)) not in linked or file.path.suffix.lower() in _MARKDOWN:
        return False
    if isinstance(result, BadInput):
        return True
    return not any(isinstance(item, Report) and item.attachments for item in result.items)


def _sources(argument: str) -> Sequence[_File | Item]:
    path = Path(argument)
    if os.path.isdir(argument):
        files = sorted(_files_in(path))
        if not any(each.suffix.lower() in _READABLE for each in files):
            raise BadInput(f"{argument} has no reports. Save them there as .md or .txt files.")
        return [_File(each, path, is_named=False) for each in files]
    if os.path.lexists(argument) or not is_sentence(argument):
        return [_File(path, path.parent, is_named=True)]
    return [Report(find_title(argument) or "report", argument)]


def is_sentence(argument: str) -> bool:
    """Distinguish a sentence from a mistyped path, which may have spaces too."""
    # Thai, Chinese and Japanese have no spaces between words.
    has_words = len(argument.split()) > 1 or bool(re.search(r"[\u0e00-\ud7ff]{4}", argument))
    in_folder = os.path.isdir(os.path.dirname(argument.partition(" ")[0]))
    is_file_name = argument.lower().endswith(_FILE_NAMES)
    return has_words and not (is_file_name and (in_folder or len(argument.split()) < 4))


def _files_in(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _content_of(file: _File) -> _Content:
    path, suffix = file.path, file.path.suffix.lower()
    if not file.is_named:
        if path.is_symlink() or not path.is_file():  # A link could lead to a private file.
            return _Content([LeftOut(str(path), "not a plain file")])
        if suffix not in _READABLE:
            return _Content([LeftOut(str(path), "not a kind of file that can be read")])
    try:
        if suffix in _UNSPLITTABLE:
            raise NotABacklog(f"{suffix} files can't be split into items. {_ADVICE}")
        return _parse(read_bytes(path, limits.BACKLOG_BYTES), file)
    except NotABacklog as error:
        if not file.is_named and suffix in (*_CSV, *_JSON):  # It may only be data.
            return _Content([LeftOut(str(path), str(error))])
        raise BadInput(f"Nothing was added. {path}: {error}.") from None


def _parse(data: bytes, file: _File) -> _Content:
    path, suffix = file.path, file.path.suffix.lower()
    # An export or a mail is often piped in, or saved under any name.
    may_be_anything = suffix not in (*_MARKDOWN, *_CSV, *_JSON)
    if suffix in _MAIL or (may_be_anything and mail.looks_like_mail(data)):
        return _Content(mail.read_mail(data, path))  # Its links are to its sender's files.
    text = unix_lines(decode(data, str(path)))
    if suffix in _JSON or (may_be_anything and exports.looks_like_json(text)):
        return _export(exports.read_json(text, path), file)
    if suffix in _CSV or (may_be_anything and exports.looks_like_csv(text)):
        return _export(exports.read_csv(text, path), file)
    if len(data) > limits.NOTE_FILE_BYTES:
        raise NotABacklog(f"it is over {limits.NOTE_FILE_BYTES:,} bytes. Split it or shorten it")
    items = read_note(text, path)
    if str(path) == "-":  # Nobody has added a folder.
        return _Content(items)
    return _Content(links.attach(items, path, file.top), links.linked_paths(text, path))


def _export(items: list[Item], file: _File) -> _Content:
    """Strangers wrote a tracker's issues, so they get nothing from where it happens to be saved."""
    if file.is_named:
        return _Content(links.attach(items, file.path, top=None))
    linked = []
    for item in items:
        if isinstance(item, Report):
            linked += links.linked_paths(item.text, file.path)
    return _Content(links.attach(items, file.path, file.top), linked)
