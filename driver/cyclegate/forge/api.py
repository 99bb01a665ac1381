"""Makes requests through a forge's own program, and handles pages and rate limits."""

import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.forge import remotes
from cyclegate.forge.presets import Preset
from cyclegate.git.repository import Repository
from cyclegate.text import one_line, unix_lines

_STATUS_AND_HEADERS = re.compile(r"^HTTP/\S+ (\d{3}).*\n((?:[\w-]+:.*\n)*)", re.MULTILINE)
_ADDRESS = re.compile(r"(?:https?://([^/]+)/|\w+://([^/:]+)(?::\d+)?/|(?:.*@)?([^/:]+):/?)(.+)")
_TOKEN = re.compile(r"\b(?:gh[a-z]_|github_pat_|glpat-)[\w.-]+|\b[0-9a-f]{40}\b")


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    body: str

    def seconds_to_wait(self, now: float) -> float | None:
        """Return how long a rate limit lasts, or None if this reply isn't about one."""
        after = self.headers.get("retry-after", "")
        is_exhausted = self.headers.get("x-ratelimit-remaining") == "0"
        if not (self.status == 429 or (self.status == 403 and (after or is_exhausted))):
            return None
        if after.isdecimal():
            return int(after)
        reset = self.headers.get("x-ratelimit-reset") or self.headers.get("ratelimit-reset", "")
        return max(1, int(reset) - now) if reset.isdecimal() else limits.RATE_LIMIT_WAIT_SECONDS

    def has_more_than(self, count: int) -> bool:
        """Whether a list has another page. For some lists, Gitea sends a total and no link."""
        total = self.headers.get("x-total-count", "")
        is_short = total.isdecimal() and count < int(total)
        return is_short or 'rel="next"' in self.headers.get("link", "")


def locate(url: str) -> tuple[str, str]:
    """Return the host of a remote's forge, and the repository's path there."""
    if not (match := _ADDRESS.fullmatch(url)):
        raise SetupError(f"The remote at {url} isn't on a forge. Remove `preset` from [forge].")
    web, ssh, short, path = match.groups()
    return web or ssh or short, path.strip("/").removesuffix(".git")


class Api:
    """The API of the repository behind one remote."""

    def __init__(self, repo: Repository, remote: str, preset: Preset) -> None:
        host, path = locate(remotes.url_of(repo, remote))
        self._page_size = preset.page_size
        self.owner = path.partition("/")[0]
        self._folder = repo.root
        self._root = preset.root.format(path=quote(path), encoded_path=quote(path, safe=""))
        self._argv = [word.format(remote=remote) for word in preset.argv]
        self._env = {name: value.format(host=host) for name, value in preset.env.items()}
        self._rate_limit_error: SetupError | None = None

    def request(
        self, path: str, method: str = "GET", fields: Mapping[str, str] | None = None
    ) -> Any:
        """Make one request, and return its JSON. Raises SetupError unless it succeeds."""
        return self._parse(self._send(path, method, fields or {}))

    def items(self, path: str) -> Iterator[Any]:
        """Yield the items on every page of a list, by page number and never by a reply's link."""
        count, query = 0, f"{path}{'&' if '?' in path else '?'}{self._page_size}=100"
        for page in range(1, limits.FORGE_PAGES + 1):
            reply = self._send(f"{query}&page={page}", "GET", {})
            if not isinstance(found := self._parse(reply) or [], list):
                raise self._failure("the forge's reply isn't a list")
            yield from found
            count += len(found)
            if not (found and reply.has_more_than(count)):
                return
        raise self._failure(f"the list is longer than {limits.FORGE_PAGES} pages")

    def _send(self, path: str, method: str, fields: Mapping[str, str]) -> Reply:
        """Wait out a short rate limit. After a long one, make no further request."""
        for tries in itertools.count(1):
            if self._rate_limit_error:
                raise self._rate_limit_error
            reply = self._call(f"{self._root}/{path}", method, fields)
            if (wait := reply.seconds_to_wait(time.time())) is None:
                break
            if wait > limits.RATE_LIMIT_WAIT_SECONDS or tries == limits.RATE_LIMIT_TRIES:
                message = f"The forge's rate limit is reached. Try again in {wait:.0f} s."
                self._rate_limit_error = SetupError(message, code="rate-limited")
            else:
                time.sleep(wait)
        if not 200 <= reply.status < 300:
            raise self._failure(f"HTTP {reply.status} for {method} {path}: {reply.body}")
        return reply

    def _call(self, path: str, method: str, fields: Mapping[str, str]) -> Reply:
        argv = [*self._argv, "--include", "--method", method]
        # Values go in files, as each program has its own syntax for one on the command line.
        with tempfile.TemporaryDirectory() as folder:
            for name, value in fields.items():
                Path(folder, name).write_bytes(value.encode())
                argv += ["-F", f"{name}=@{folder}/{name}"]
            out, err = self._run([*argv, path])
        if head := _STATUS_AND_HEADERS.match(out):
            out = out[head.end() :]
        elif not (head := _STATUS_AND_HEADERS.search(err)):  # tea prints the headers on stderr.
            raise self._failure(err or "it printed no reply")
        pairs = (line.partition(":") for line in head[2].splitlines())
        return Reply(int(head[1]), {name.lower(): value.strip() for name, _, value in pairs}, out)

    def _run(self, argv: list[str]) -> list[str]:
        try:
            done = subprocess.run(
                argv,
                cwd=self._folder,
                env=os.environ | self._env | {"NO_COLOR": "1", "CLICOLOR_FORCE": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=limits.FORGE_SECONDS,
                start_new_session=True,  # With no terminal, it can't ask a question.
            )
        except FileNotFoundError:
            raise SetupError(f"{argv[0]} isn't on PATH. Install it, and log in with it.") from None
        except subprocess.TimeoutExpired:
            raise self._failure(f"there was no reply in {limits.FORGE_SECONDS} s") from None
        return [unix_lines(data.decode(errors="replace")) for data in (done.stdout, done.stderr)]

    def _parse(self, reply: Reply) -> Any:
        try:
            return json.loads(_mask_tokens(reply.body))
        except (ValueError, RecursionError):
            raise self._failure("the forge's reply isn't JSON") from None

    def _failure(self, cause: str) -> SetupError:
        cause = _TOKEN.sub("***", _mask_tokens(" ".join(cause.split())))
        return SetupError(
            f"`{self._argv[0]} api` failed: {one_line(cause[:400]).rstrip('.')}. "
            f"Check that {self._argv[0]} is logged in to this forge, and try again."
        )


def _mask_tokens(text: str) -> str:
    """Hide the value of every token in the environment."""
    for name, value in os.environ.items():
        if name.endswith("_TOKEN") and len(value) >= 8:
            text = text.replace(value, "***")
    return text
