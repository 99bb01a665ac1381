"""Fetch a page, and extract the text that a reader sees from Markdown, HTML or plain text."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser
from http.client import HTTPException, HTTPResponse
from typing import Any, Literal, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from cyclegate import __version__
from cyclegate.checks.claims.lookup import Unreadable
from cyclegate.checks.claims.text_search import visible_text
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.text import decode, unix_lines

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

_HEADERS = {
    "User-Agent": f"cyclegate/{__version__}",
    "Accept": "text/html, text/markdown, text/plain",
    "Cache-Control": "no-cache",
}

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


class Fetched(NamedTuple):
    text: str
    media_type: str


class _SameHostRedirects(HTTPRedirectHandler):
    """Follows redirects only within the host that the owner listed."""

    def redirect_request(self, req: Request, *args: Any, **kwargs: Any) -> Request | None:
        redirected = super().redirect_request(req, *args, **kwargs)
        if redirected and (
            redirected.type not in ("http", "https") or _host(redirected) != _host(req)
        ):
            raise URLError(f"it has moved to {redirected.full_url}. List that address instead")
        return redirected


def _host(request: Request) -> str:
    return (urlsplit(request.full_url).hostname or "").removeprefix("www.")


def fetch(url: str) -> Fetched | Unreadable:
    """Download a text page, within the limits on size and time."""
    deadline = time.monotonic() + limits.URL_TIMEOUT_SECONDS
    try:
        request = Request(quote(url, safe="%/:?#[]@!$&'()*+,;="), headers=_HEADERS)
        with build_opener(_SameHostRedirects).open(
            request, timeout=limits.URL_TIMEOUT_SECONDS
        ) as response:
            media_type = response.headers.get_content_type()
            if not media_type.startswith("text/") and "html" not in media_type:
                return Unreadable(f"it is {media_type}, and not Markdown, HTML or plain text.")
            data = _read_body(response, deadline)
            return Fetched(_decode_page(data, response.headers.get_content_charset()), media_type)
    except HTTPError as error:
        return Unreadable(f"the server answered {error.code}.")
    except URLError as error:
        return Unreadable(f"{error.reason}.")
    except (OSError, HTTPException, ValueError) as error:
        return Unreadable(f"{error}.")
    except BadInput as error:
        return Unreadable(error.message)


def _read_body(response: HTTPResponse, deadline: float) -> bytes:
    data = bytearray()
    while chunk := response.read1(limits.MB):
        data += chunk
        if len(data) > limits.TEXT_BYTES:
            raise URLError(f"it is over {limits.TEXT_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise URLError(f"it took over {limits.URL_TIMEOUT_SECONDS} seconds")
    if response.length:  # The missing part might contain a restatement.
        raise URLError("the response was cut short")
    return bytes(data)


def _decode_page(data: bytes, charset: str | None) -> str:
    """Decode a page as its server says to, or else as a file."""
    if charset == "iso-8859-1":
        charset = "cp1252"  # This is how browsers read it.
    try:
        return data.decode(charset or "").removeprefix("\ufeff")
    except (LookupError, UnicodeError):
        return decode(data, "The page")
