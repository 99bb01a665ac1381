"""Finds the files that a report links to.

Anybody can write a report, and it could link to the owner's keys. So a link is followed only to a
plain, visible file inside the folder that the owner added.
"""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt

from cyclegate.config import limits
from cyclegate.git.command import Git

_HTML_LINK = re.compile(r"""\b(?:src|href)\s*=\s*["']([^"']+)""", re.IGNORECASE)
_WIKI_LINK = re.compile(r"\[\[([^]|#\n]+\.\w+)")
_URL = re.compile(r"[a-z][a-z\d+.-]+:|//", re.IGNORECASE)


def linked_paths(text: str, folder: Path) -> list[Path]:
    """Return the local paths that a text in this folder links to, whether or not they exist."""
    paths = []
    for target in _targets(text):
        name = unquote(re.split("[#?]", target)[0]).replace("\\", "/")
        if name and "\0" not in name and not _URL.match(name):
            paths.append(Path(os.path.abspath(folder / name)))
    return list(dict.fromkeys(paths))


def _targets(text: str) -> Iterator[str]:
    for block in MarkdownIt("commonmark").parse(text):
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                yield str(token.attrGet("href") or token.attrGet("src") or "")
            elif token.type in ("html_block", "html_inline"):
                yield from map(html.unescape, _HTML_LINK.findall(token.content))
            elif token.type == "text":
                yield from _WIKI_LINK.findall(token.content)


def why_withheld(path: Path, top: Path) -> str | None:
    """Return why the agent can't have a linked file, or None if it can. Both paths are absolute."""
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
