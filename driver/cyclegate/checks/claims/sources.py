"""Fetching a page that a claim is stated on.

Looking at what claims and bundles cite: files, folders and commits.
"""

import hashlib
import os
import time
from collections.abc import Collection, Iterator
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from cyclegate import __version__
from cyclegate.checks.claims.result import Unreadable
from cyclegate.config import limits
from cyclegate.errors import BadInput, CyclegateError
from cyclegate.files import read_text
from cyclegate.text import decode, well_formed


def file_inside(root: Path, name: str) -> Path | None:
    """A link may lead anywhere in the project, but not out of it: a clone wouldn't have that."""
    path = Path(os.path.realpath(root / name))
    return path if path.is_relative_to(os.path.realpath(root)) and os.path.isfile(path) else None


def digest(path: Path) -> str | Unreadable:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return Unreadable(f"{error.strerror}.")


def text(path: Path) -> str | Unreadable:
    try:
        return read_text(path, limits.TEXT_BYTES)
    except CyclegateError as error:
        return Unreadable(error.message)


def contents(folder: Path, but: str) -> dict[str, str | Unreadable | None]:
    """The digest of every file below a folder. Links, pipes and the like are None, unopened."""
    return dict(_walk(folder, but))


def _walk(top: Path, but: str) -> Iterator[tuple[str, str | Unreadable | None]]:
    folders = [(top, "")]
    for folder, prefix in folders:
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            yield prefix or ".", Unreadable(f"{error.strerror}.")
            continue
        for entry in entries:
            # Doubled, a real backslash can't be taken for the spelling of a byte that isn't UTF-8.
            name = prefix + well_formed(entry.name.replace("\\", "\\\\"))
            if name in (but, ".git"):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry), f"{name}/"))
            else:
                yield name, digest(Path(entry)) if entry.is_file(follow_symlinks=False) else None


def commits(root: Path, ids: Collection[str]) -> dict[str, str | Unreadable | None]:
    """Each commit's full id. Objects are enough: a workspace has them, but not the owner's refs."""
    if not ids:
        return {}
    from cyclegate.git.history import is_shallow
    from cyclegate.git.repository import Repository

    try:
        git = Repository.find(root).git
        names = "".join(f"{name}\n" for name in ids).encode()
        answers = git.line("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=names)
        shallow = is_shallow(git)
    except CyclegateError as error:
        return dict.fromkeys(ids, Unreadable(error.message))
    absent = Unreadable("this clone is shallow. Run `git fetch --unshallow`.") if shallow else None
    found: dict[str, str | Unreadable | None] = {}
    for name, answer in zip(ids, answers.splitlines(), strict=True):
        oid, kind = answer.split()
        if kind == "ambiguous":
            found[name] = Unreadable("several objects start so. Give the whole id.")
        else:  # A branch may be named like an id.
            found[name] = oid if kind == "commit" and oid.startswith(name) else absent
    return found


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
