"""Makes requests through a forge's own program, and handles pages and rate limits.

Each program has an ``api`` command that makes one HTTP request with the user's own login, so
cyclegate never holds a token.
"""

import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.text import one_line, unix_lines

_STATUS_AND_HEADERS = re.compile(r"^HTTP/\S+ (\d{3}).*\n((?:[\w-]+:.*\n)*)", re.MULTILINE)
_TOKEN = re.compile(r"\b(?:gh[a-z]_|github_pat_|glpat-)[\w.-]+|\b[0-9a-f]{40}\b")
_ALLOW_ESCAPES = "--allow-escape-sequences"


class Missing(SetupError):
    """The forge doesn't have what was asked for, or doesn't show it to this login."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    body: str

    def seconds_to_wait(self, now: float) -> float | None:
        """Return how long a rate limit lasts, or None if this reply isn't about one."""
        after = self.headers.get("retry-after", "")
        remaining = self._limit("remaining")
        if self.status == 403:  # GitHub's secondary limit may show only in the message.
            is_limited = bool(after) or remaining == "0" or "rate limit" in self.body.lower()
        else:  # GitHub's GraphQL API reports a limit as an error in a successful reply.
            is_limited = self.status == 429 or bool(re.search(r'"type": ?"RATE_LIMIT', self.body))
        if not is_limited:
            return None
        if after.isdecimal():
            return int(after)
        # Every reply says when the hourly limit resets, even if another limit was reached.
        if remaining == "0" and self._limit("reset").isdecimal():
            return max(1, int(self._limit("reset")) - now)
        return limits.RATE_LIMIT_WAIT_SECONDS

    def _limit(self, name: str) -> str:
        return self.headers.get(f"x-ratelimit-{name}") or self.headers.get(f"ratelimit-{name}", "")

    def has_more_than(self, count: int) -> bool:
        """Whether a list has another page. For some lists, Gitea sends a total and no link."""
        total = self.headers.get("x-total-count", "")
        is_short = total.isdecimal() and count < int(total)
        return is_short or 'rel="next"' in self.headers.get("link", "")


class Api:
    """One forge's API. Every method raises SetupError unless its request succeeds."""

    def __init__(
        self, folder: Path, argv: Sequence[str], env: Mapping[str, str], page_size: str
    ) -> None:
        """``page_size`` is the name of the parameter that sets the length of a page."""
        self._folder, self._argv, self._env = folder, argv, env
        self._page_size = page_size
        self._rate_limit_error: SetupError | None = None
        self.now = time.time()
        """The time of the latest reply, by the forge's own clock."""

    def request(
        self, path: str, method: str = "GET", fields: Mapping[str, str] | None = None
    ) -> Any:
        """Make one request, and return its JSON."""
        return self._parse(self._send(path, method, fields or {}))

    def text(self, path: str) -> str:
        """Return a reply that isn't JSON, such as a job's log."""
        return _mask_tokens(self._send(path, "GET", {}).body)

    def query(self, text: str) -> Any:
        """Run a GraphQL query, and return its data. What doesn't exist is null there."""
        answer = self.request("graphql", "POST", {"query": text})
        if not isinstance(answer, dict):
            raise self._failure("the forge's reply isn't an object")
        for error in answer.get("errors") or ():
            if error.get("type") != "NOT_FOUND":
                raise self._failure(str(error.get("message")))
        return answer.get("data")

    def items(self, path: str, key: str | None = None, *, to_empty: bool = False) -> Iterator[Any]:
        """Yield the items on every page of a list, by page number and never by a reply's link.

        ``key`` names the list, if it is inside an object. ``to_empty`` is for a list whose headers
        don't tell where it ends, so that pages are read until one is empty.
        """
        count, query = 0, f"{path}{'&' if '?' in path else '?'}{self._page_size}=100"
        for page in range(1, limits.FORGE_PAGES + 1):
            reply = self._send(f"{query}&page={page}", "GET", {})
            found = self._parse(reply) or []
            if key and isinstance(found, dict):
                found = found.get(key) or []
            if not isinstance(found, list):
                raise self._failure("the forge's reply isn't a list")
            yield from found
            count += len(found)
            if not found or not (to_empty or reply.has_more_than(count)):
                return
        raise self._failure(f"the list is longer than {limits.FORGE_PAGES} pages")

    def _send(self, path: str, method: str, fields: Mapping[str, str]) -> Reply:
        """Wait out a short rate limit. After a long one, make no further request."""
        for tries in itertools.count(1):
            if self._rate_limit_error:
                raise self._rate_limit_error
            reply = self._call(path, method, fields)
            with suppress(KeyError, ValueError):
                self.now = parsedate_to_datetime(reply.headers["date"]).timestamp()
            if (wait := reply.seconds_to_wait(self.now)) is None:
                break
            if wait > limits.RATE_LIMIT_WAIT_SECONDS or tries == limits.RATE_LIMIT_TRIES:
                message = f"The forge's rate limit is reached. Try again in {wait:.0f} s."
                self._rate_limit_error = SetupError(message, code="rate-limited")
            else:
                time.sleep(wait)
        if not 200 <= reply.status < 300:
            kind = Missing if reply.status in (404, 410) else SetupError
            raise self._failure(f"HTTP {reply.status} for {method} {path}: {reply.body}", kind)
        return reply

    def _call(self, path: str, method: str, fields: Mapping[str, str]) -> Reply:
        argv = [*self._argv, "--include", "--method", method]
        # Values go in files, as each program has its own syntax for one on the command line.
        with tempfile.TemporaryDirectory() as folder:
            for name, value in fields.items():
                Path(folder, name).write_bytes(value.encode())
                argv += ["-F", f"{name}=@{folder}/{name}"]
            out, err = run_program([*argv, path], self._folder, self._env)
        # A new gh holds back a coloured log without this flag, and an old one doesn't know it.
        if method == "GET" and _ALLOW_ESCAPES in err:
            out, err = run_program([*argv, _ALLOW_ESCAPES, path], self._folder, self._env)
        if head := _STATUS_AND_HEADERS.match(out):
            out = out[head.end() :]
        elif not (head := _STATUS_AND_HEADERS.search(err)):  # tea prints the headers on stderr.
            raise self._failure(err or "it printed no reply")
        pairs = (line.partition(":") for line in head[2].splitlines())
        return Reply(int(head[1]), {name.lower(): value.strip() for name, _, value in pairs}, out)

    def _parse(self, reply: Reply) -> Any:
        try:
            return json.loads(_mask_tokens(reply.body))
        except (ValueError, RecursionError):
            raise self._failure("the forge's reply isn't JSON") from None

    def _failure(self, cause: str, kind: type[SetupError] = SetupError) -> SetupError:
        cause = _TOKEN.sub("***", _mask_tokens(" ".join(cause.split())))
        return kind(
            f"`{self._argv[0]} api` failed: {one_line(cause[:400]).rstrip('.')}. "
            f"Check that {self._argv[0]} is logged in to this forge, and try again."
        )


def run_program(argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> list[str]:
    """Run a forge's program, and return its stdout and its stderr."""
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env={**os.environ, **env, "NO_COLOR": "1", "CLICOLOR_FORCE": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=limits.FORGE_SECONDS,
            start_new_session=True,  # With no terminal, it can't ask a question.
        )
    except FileNotFoundError:
        raise SetupError(f"{argv[0]} isn't on PATH. Install it, and log in with it.") from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"{argv[0]} got no reply in {limits.FORGE_SECONDS} s.") from None
    return [unix_lines(data.decode(errors="replace")) for data in (done.stdout, done.stderr)]


def _mask_tokens(text: str) -> str:
    """Hide the value of every token in the environment."""
    for name, value in os.environ.items():
        if name.endswith("_TOKEN") and len(value) >= 8:
            text = text.replace(value, "***")
    return text
