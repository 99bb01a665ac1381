"""Extract the text that a reader sees from a page of Markdown, HTML or plain text."""

import re
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Literal, NamedTuple

from cyclegate.checks.claims.text_search import visible_text
from cyclegate.text import unix_lines

_HEADINGS = {f"h{level}" for level in range(1, 7)}
_BLOCK_TAGS = _HEADINGS | set(
    re.findall(
        r"\w+",
        """address article aside blockquote body caption dd details div dl dt figcaption figure
        footer form header hr li main nav ol p pre section summary table title tr ul""",
    )
)
_VOID_TAGS = set(re.findall(r"\w+", "area base br col embed hr img input link meta source wbr"))
_END_IS_OPTIONAL = {"p", "li", "dd", "dt", "td", "th", "tr", "option"}
# Struck-out text doesn't count as stating either the current wording or an old one.
_IGNORED_TAGS = {"script", "style", "template", "del", "s", "strike"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


Markup = Literal["markdown", "html", "text"]


class Block(NamedTuple):
    """A paragraph, heading, list item or table row."""

    text: str
    line: int
    heading: bool = False
    shown: bool = True
    """False for a hidden element, or for metadata that search engines and previews quote."""


def detect_markup(name: str, media_type: str, text: str) -> Markup:
    """Go by the page's media type, its file name or its first characters."""
    suffix = re.sub(r"[?#].*", "", name).lower().rpartition(".")[2]
    if "html" in media_type or suffix in ("html", "htm", "xhtml"):
        return "html"
    if "markdown" in media_type or suffix in ("md", "markdown", "mdx"):
        return "markdown"
    return "html" if re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE) else "text"


def extract_blocks(text: str, markup: Markup) -> list[Block]:
    """Split a page into the blocks of text that a reader sees."""
    text = unix_lines(text)
    if markup == "text":
        return list(_paragraphs(text))
    reader = _BlockParser()
    reader.feed(_as_html(text) if markup == "markdown" else text)
    reader.close()
    return reader.blocks


def _paragraphs(text: str) -> Iterator[Block]:
    line = 1
    for paragraph in re.split(r"\n(?=[ \t]*(?:\n|[-*•] |\d+[.)] ))", text):
        yield from _block(paragraph, line)
        line += paragraph.count("\n") + 1


def _block(text: str, line: int, heading: bool = False, shown: bool = True) -> Iterator[Block]:
    text = visible_text(text)
    if words := text.lstrip():
        skipped = text.count("\n", 0, len(text) - len(words))
        yield Block(words.rstrip(), line + skipped, heading, shown)


def _as_html(markdown: str) -> str:
    """Render Markdown, with a ``<?line N>`` before each block to record its source line."""
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = []
    for token in parser.parse(markdown):
        if token.map and not token.nesting:
            line = token.map[0] + (2 if token.type == "fence" else 1)
            tokens.append(Token("html_block", "", 0, content=f"<?line {line}>"))
        tokens.append(token)
    return str(parser.renderer.render(tokens, parser.options, {}))


class _OpenElement(NamedTuple):
    tag: str
    is_read: bool
    shown: bool


class _BlockParser(HTMLParser):
    """Collects the text of an HTML page, block by block."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._open = [_OpenElement("", is_read=True, shown=True)]
        self._depths = Counter[str]()
        self._parts: list[str] = []
        self._start = 1
        self._line_offset = 0
        self._heading = False

    def handle_pi(self, data: str) -> None:
        if mark := re.fullmatch(r"line (\d{1,9})", data):
            self._line_offset = int(mark[1]) - self.getpos()[0]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag in _BLOCK_TAGS:
            self._end_block()
            self._heading = tag in _HEADINGS
        if tag == "meta":
            name = values.get("name") or values.get("property", "")
            if name.endswith(("description", "title")):
                self.blocks += _block(values.get("content", ""), self._line, shown=False)
        elif tag in ("img", "br"):
            self.handle_data(f" {values.get('alt', '')} ")
        elif tag in ("td", "th") and self._parts:
            self._parts.append(" | ")
        if tag not in _VOID_TAGS:
            hidden = "hidden" in values or bool(_HIDING_STYLE.search(values.get("style", "")))
            self._enter(tag, hidden)

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self._end_block()
            self._heading = False
        if self._depths[tag]:
            while self._leave() != tag:
                pass

    def handle_data(self, data: str) -> None:
        if self._open[-1].is_read and (self._parts or data.strip()):
            if not self._parts:
                self._start = self._line
            self._parts.append(data)

    def close(self) -> None:
        super().close()
        self._end_block()

    @property
    def _line(self) -> int:
        return self.getpos()[0] + self._line_offset

    def _enter(self, tag: str, hidden: bool) -> None:
        if tag in _END_IS_OPTIONAL and self._open[-1].tag == tag:
            self._leave()
        outer = self._open[-1]
        if outer.shown and hidden:
            self._end_block()
        self._open.append(
            _OpenElement(
                tag, outer.is_read and tag not in _IGNORED_TAGS, outer.shown and not hidden
            )
        )
        self._depths[tag] += 1

    def _leave(self) -> str:
        if self._open[-1].shown != self._open[-2].shown:
            self._end_block()
        tag = self._open.pop().tag
        self._depths[tag] -= 1
        return tag

    def _end_block(self) -> None:
        self.blocks += _block(
            "".join(self._parts), self._start, self._heading, self._open[-1].shown
        )
        self._parts = []
