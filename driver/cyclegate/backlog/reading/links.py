"""Finds the files that a report links to.

Anybody can write a report, and it could link to the owner's keys. So a link is followed only to a
plain, visible file inside the folder that the owner added.
"""

import html
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt

from cyclegate.backlog.reading.items import Item, LeftOut
from cyclegate.config import limits
from cyclegate.files import read_bytes
from cyclegate.git.command import Git

_HTML_LINK = re.compile(r"""\b(?:src|href)\s*=\s*["']([^"']+)""", re.IGNORECASE)
_WIKI_LINK = re.compile(r"\[\[([^]|#\n]+\.\w+)")
_URL = re.compile(r"[a-z][a-z\d+.-]+:|//", re.IGNORECASE)


def attach(items: Sequence[Item], source: Path, top: Path | None) -> list[Item]:
    """Give each report in a file the files that it links to, and add a note of those it can't have.

    ``top`` is the folder that was added, if any.
    """
    result: list[Item] = []
    for item in items:
        if isinstance(item, LeftOut):
            result.append(item)
            continue
        attachments: dict[str, bytes] = {}
        for path in linked_paths(item.text, source):
            why = _why_withheld(path, top) if top else "no folder was added"
            if not why and len(attachments) == limits.ATTACHMENTS:
                why = f"a report can have only {limits.ATTACHMENTS} files"
            if why:
                link = os.path.relpath(path, source.parent)
                result.append(LeftOut(str(source), why, f"the link to {link}"))
            else:
                attachments[os.path.relpath(path, top)] = read_bytes(path, limits.ATTACHMENT_BYTES)
        result.append(item._replace(attachments=attachments))
    return result


def linked_paths(text: str, source: Path) -> list[Path]:
    """Return the other local paths that a text in this file links to, whether or not they exist."""
    paths = []
    for target in _targets(text):
        name = unquote(re.split("[#?]", target)[0]).replace("\\", "/")
        if name and "\0" not in name and not _URL.match(name):
            paths.append(Path(os.path.abspath(source.parent / name)))
    itself = Path(os.path.abspath(source))
    return [path for path in dict.fromkeys(paths) if path != itself]


def _targets(text: str) -> Iterator[str]:
    for block in MarkdownIt("commonmark").parse(text):
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                yield str(token.attrGet("href") or token.attrGet("src") or "")
            elif token.type in ("html_block", "html_inline"):
                yield from map(html.unescape, _HTML_LINK.findall(token.content))
            elif token.type == "text":
                yield from _WIKI_LINK.findall(token.content)


def _why_withheld(path: Path, top: Path) -> str | None:
    """Return why the agent can't have the file at an absolute path, or None if it can."""
    top = Path(os.path.abspath(top))
    if not path.is_relative_to(top):
        return "outside the folder that was added"
    relative = path.relative_to(top)
    if any(part.startswith(".") for part in relative.parts):
        return "hidden"
    if os.path.realpath(path) != os.path.join(os.path.realpath(top), relative):
        return "a symlink"
    if not os.path.isfile(path):
        return "not a file"
    query = ("--no-literal-pathspecs", "check-ignore", "--quiet", "--", f"./{path.name}")
    if Git(path.parent).attempt(*query).status == 0:
        return "ignored by git"
    if path.stat().st_size > limits.ATTACHMENT_BYTES:
        return f"over {limits.ATTACHMENT_BYTES // limits.MB} MB"
    return None
