"""Download a published page, within the limits on size and time."""

import time
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from cyclegate import __version__
from cyclegate.checks.claims.lookup import Unreadable
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.text import decode

_HEADERS = {
    "User-Agent": f"cyclegate/{__version__}",
    "Accept": "text/html, text/markdown, text/plain",
    "Cache-Control": "no-cache",
}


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
