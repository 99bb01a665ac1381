"""Fetching a page that a claim is stated on."""

import time
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from cyclegate import __version__
from cyclegate.checks.claims.result import Unreadable
from cyclegate.core import limits
from cyclegate.core.errors import BadInput
from cyclegate.core.text import decode

_HEADERS = {
    "User-Agent": f"cyclegate/{__version__}",
    "Accept": "text/html, text/markdown, text/plain",
    "Cache-Control": "no-cache",
}


class Fetched(NamedTuple):
    text: str
    media_type: str


class _SameHost(HTTPRedirectHandler):
    """The owner gave one host. A redirect doesn't get to choose another."""

    def redirect_request(self, req: Request, *args: Any, **kwargs: Any) -> Request | None:
        onward = super().redirect_request(req, *args, **kwargs)
        if onward and (onward.type not in ("http", "https") or _host(onward) != _host(req)):
            raise URLError(f"it has moved to {onward.full_url}. List that address instead")
        return onward


def _host(request: Request) -> str:
    return (urlsplit(request.full_url).hostname or "").removeprefix("www.")


def fetch(url: str) -> Fetched | Unreadable:
    deadline = time.monotonic() + limits.URL_TIMEOUT_SECONDS
    try:
        request = Request(quote(url, safe="%/:?#[]@!$&'()*+,;="), headers=_HEADERS)
        with build_opener(_SameHost).open(request, timeout=limits.URL_TIMEOUT_SECONDS) as response:
            media_type = response.headers.get_content_type()
            if not media_type.startswith("text/") and "html" not in media_type:
                return Unreadable(f"it is {media_type}, and not Markdown, HTML or plain text.")
            data = _body(response, deadline)
            return Fetched(_text(data, response.headers.get_content_charset()), media_type)
    except HTTPError as error:
        return Unreadable(f"the server answered {error.code}.")
    except URLError as error:
        return Unreadable(f"{error.reason}.")
    except (OSError, HTTPException, ValueError) as error:
        return Unreadable(f"{error}.")
    except BadInput as error:
        return Unreadable(error.message)


def _body(response: HTTPResponse, deadline: float) -> bytes:
    data = bytearray()
    while chunk := response.read1(limits.MB):
        data += chunk
        if len(data) > limits.TEXT_BYTES:
            raise URLError(f"it is over {limits.TEXT_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise URLError(f"it took over {limits.URL_TIMEOUT_SECONDS} seconds")
    if response.length:  # The part that never came might hold a restatement.
        raise URLError("the answer was cut short")
    return bytes(data)


def _text(data: bytes, charset: str | None) -> str:
    # Browsers read Latin-1 as Windows-1252, as `decode` does.
    if charset not in (None, "utf-8", "iso-8859-1"):
        try:
            return data.decode(charset or "")
        except (LookupError, UnicodeError):
            pass
    return decode(data, "The page")
