"""Reads an agent's own account of its run: what it cost, and whether its provider stopped it.

None of this decides whether the work is good. For a preset, errors are read from the program's own
events, never from the model's text or a tool's output, which could quote anything.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits

EXIT_USAGE_LIMIT = 75
EXIT_LOGIN = 77
_EXIT_GEMINI_LOGIN = 41


_USAGE_LIMIT = re.compile(
    r"(usage|rate)[ _-]?limit([ _]?error|ed\b|[ _](was |is |has been )?(reached|exceeded))"
    r"|hit your [\w -]{0,20}limit|too many requests|(status|error|http|code)\W{1,3}429\b"
    r"|quota[ _]exceeded|exceeded your (current )?quota|insufficient_quota|resource_exhausted"
    r"|credit balance is too low|out of credits|hit your spend cap",
    re.IGNORECASE,
)
_LOGIN = re.compile(
    r"authentication[ _]?(error|failed)|(invalid|incorrect)[ _](x-)?api[ _-]key|not logged in"
    r"|(status|error|http|code)\W{1,3}401\b|401 unauthorized|please run /login"
    r"|token (has expired|could not be refreshed)|api[ _]key[ _](not valid|invalid|expired)",
    re.IGNORECASE,
)
_OUTAGE = re.compile(
    r"(status|error|http|code)\W{1,3}5\d\d\b|overloaded|server[ _]?error|service[ _]?unavailable"
    r"|bad[ _]?gateway|high demand|at capacity|stream disconnected|connection[ _]?error",
    re.IGNORECASE,
)


_AIDER_NUMBER = r"(\d+(?:\.\d+)?)(k?)"
_AIDER_USAGE = re.compile(
    rf"^Tokens: {_AIDER_NUMBER} sent, .*?{_AIDER_NUMBER} received\."
    r"(?:\sCost: \$[\d.]+ message, \$(\d+\.\d+) session\.)?",
    re.MULTILINE,
)


class Obstacle(Enum):
    """Something outside the work that stopped an agent."""

    USAGE_LIMIT = auto()
    LOGIN = auto()
    NO_MODEL = auto()
    """A wrong flag, an unknown model, a host out of reach or a provider that is down."""


class Account(Struct, frozen=True, kw_only=True):
    """What an agent reported about one run."""

    usd: float | None = None
    tokens: int | None = None
    obstacle: Obstacle | None = None
    guessed: bool = False
    """Whether the obstacle was read from free text."""
    worked: bool = False
    """Whether a model is known to have answered."""
    denied: tuple[str, ...] = ()
    answer: str = ""
    said: Mapping[str, object] = {}
    """What it said about its work, under the keys of a ``Statement``."""


class Ending(NamedTuple):
    """The exit code and output of an agent's process."""

    exit: int
    stdout: str
    report: str
    tail: str
    """The end of stdout and stderr together."""


def account(preset: str | None, ending: Ending) -> Account:
    """Parse an agent's output in the format of its preset, or the generic format for None."""
    found = _READERS[preset](ending)
    if preset is None:
        return found
    # Aider's answer is mixed with its own output, so it would make a poor summary.
    plain = {} if preset == "aider" else {"summary": found.answer}
    return replace(found, said=_closing_statement(found.answer) or plain)


def _closing_statement(answer: str) -> dict[str, Any]:
    """Return the JSON object that ends an answer. An earlier one may be a quotation."""
    text = answer[-4 * limits.NOTE_LENGTH :].rstrip().removesuffix("```")
    openings = re.finditer(r'\{\s*"(summary|message|outcome)"', text)
    return next(filter(None, (_object(text[each.start() :]) for each in openings)), {})


def _obstacle_in(error: str) -> Obstacle | None:
    if _USAGE_LIMIT.search(error):
        return Obstacle.USAGE_LIMIT
    if _LOGIN.search(error):
        return Obstacle.LOGIN
    return Obstacle.NO_MODEL if _OUTAGE.search(error) else None


def _obstacle(error: str | None, ending: Ending, worked: bool) -> Obstacle | None:
    """Classify an error. Once a model has answered, an unrecognised error is the attempt's fault.

    A full context window is an example of such an error.
    """
    if error and (named := _obstacle_in(error)):
        return named
    if worked or not (error or ending.exit):
        return None
    return _obstacle_in(ending.tail) or Obstacle.NO_MODEL


def _generic(ending: Ending) -> Account:
    report = _object(ending.report)
    usd, tokens = _amount(report.get("usd")), _count(report.get("tokens"))
    by_exit_code = {EXIT_USAGE_LIMIT: Obstacle.USAGE_LIMIT, EXIT_LOGIN: Obstacle.LOGIN}.get(
        ending.exit
    )
    guess = _guess(ending) if ending.exit and not by_exit_code else None
    return Account(
        usd=usd,
        tokens=tokens,
        obstacle=by_exit_code or guess,
        guessed=guess is not None,
        worked=bool(usd or tokens),
        denied=tuple(map(str, _list(report.get("denied")))),
        answer=ending.report if {"findings", "verdict"} & report.keys() else ending.stdout,
        said=report,
    )


def _guess(ending: Ending) -> Obstacle | None:
    """Look for an obstacle in how an unknown program ended."""
    if ending.exit == _EXIT_GEMINI_LOGIN:
        return Obstacle.LOGIN
    # Gemini CLI ends with an error in JSON, spread over many lines.
    document = _object("{" + f"\n{ending.tail}".rpartition("\n{")[2])
    last_lines = "\n".join(ending.tail.strip().splitlines()[-3:])
    return _obstacle_in(f"{document.get('error', '')}\n{last_lines}")


def _claude(ending: Ending) -> Account:
    events = list(_events(ending.stdout))
    result = _table(next((e for e in reversed(events) if e.get("type") == "result"), None))
    replies = [each for each in events if each.get("type") == "assistant"]
    usd, text = _amount(result.get("total_cost_usd")), str(result.get("result", ""))
    # `usage` leaves out what subagents used.
    usages = [*_table(result.get("modelUsage")).values()] or [result.get("usage")]
    counts = [
        _count(value)
        for usage in usages
        for key, value in _table(usage).items()
        if re.fullmatch(r"(cache.*input|input|output)_?tokens", key, re.IGNORECASE)
    ]
    tokens = sum(filter(None, counts)) if counts else None
    worked = bool(usd or tokens) or any(not reply.get("error") for reply in replies)
    error = None
    if result.get("is_error"):
        kind = str(replies[-1].get("error")) if replies else ""
        kind = {"rate_limit": "rate limited", "billing_error": "quota exceeded"}.get(kind, kind)
        error = f"{kind} status {result.get('api_error_status')} {text}"
    denials = map(_table, _list(result.get("permission_denials")))
    return Account(
        usd=usd,
        tokens=tokens,
        obstacle=_obstacle(error, ending, worked),
        worked=worked,
        denied=tuple(str(denial.get("tool_name")) for denial in denials),
        answer="" if error else text,
    )


def _codex(ending: Ending) -> Account:
    tokens, error, answer, worked = None, None, "", False
    denied = []
    for event in _events(ending.stdout):
        item, usage = _table(event.get("item")), _table(event.get("usage"))
        match event.get("type"):
            case "turn.completed":
                counts = [_count(usage.get(key)) for key in ("input_tokens", "output_tokens")]
                tokens = None if None in counts else (tokens or 0) + sum(filter(None, counts))
                error, worked = None, True
            case "turn.failed" | "error":
                error = str(_table(event.get("error")).get("message") or event.get("message"))
            case "item.completed" if item.get("type") != "error":
                worked = True
                answer = str(item.get("text")) if item.get("type") == "agent_message" else answer
                denied += [str(item.get("type"))] if item.get("status") == "declined" else []
    return Account(
        tokens=tokens,
        obstacle=_obstacle(error, ending, worked),
        worked=worked,
        denied=tuple(denied),
        answer="" if error else answer,
    )


def _gemini(ending: Ending) -> Account:
    tokens, error, answer, worked = None, None, "", False
    for event in _events(ending.stdout):
        match event.get("type"):
            case "message" if event.get("role") == "assistant":
                answer, worked = answer + str(event.get("content", "")), True
            case "tool_use":
                answer, worked = "", True
            case "result":
                tokens = _count(_table(event.get("stats")).get("total_tokens"))
                error = str(event.get("error", "error")) if event.get("status") == "error" else None
    is_login = ending.exit == _EXIT_GEMINI_LOGIN
    return Account(
        tokens=tokens,
        obstacle=Obstacle.LOGIN if is_login else _obstacle(error, ending, worked),
        worked=worked,
        answer="" if error else answer,
    )


def _opencode(ending: Ending) -> Account:
    error, answer, steps = None, "", []
    for event in _events(ending.stdout):
        match event.get("type"):
            case "text":
                answer = str(_table(event.get("part")).get("text", ""))
            case "step_finish":
                steps.append(_table(event.get("part")))
            case "error":
                data = _table(_table(event.get("error")).get("data"))
                error = f"status {data.get('statusCode')} {data.get('message')}"
    counts = [_count(_table(step.get("tokens")).get("total")) for step in steps]
    return Account(
        # It reports a cost of 0 for a model whose price it doesn't know.
        usd=_amount(sum(_amount(step.get("cost")) or 0 for step in steps)) or None,
        tokens=sum(filter(None, counts)) if counts and None not in counts else None,
        obstacle=_obstacle(error, ending, bool(steps)),
        worked=bool(steps),
        answer="" if error else answer,
    )


def _aider(ending: Ending) -> Account:
    """Aider has no events and exits 0 on errors, but it prints its usage after each reply."""
    usages = list(_AIDER_USAGE.finditer(ending.stdout))
    last = usages[-1] if usages else None
    errors = re.findall(r"^litellm\.\w+.*", ending.stdout[last.end() if last else 0 :], re.M)
    counts = [float(u[n]) * (1000 if u[n + 1] else 1) for u in usages for n in (1, 3)]
    return Account(
        usd=_amount(float(last[5])) if last and last[5] else None,
        tokens=_count(sum(counts)) if usages else None,
        obstacle=_obstacle(errors[-1] if errors else None, ending, bool(usages)),
        worked=bool(usages),
        answer=ending.stdout[: last.start()] if last and not errors else "",
    )


_READERS: dict[str | None, Callable[[Ending], Account]] = {
    None: _generic,
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "aider": _aider,
}


def _events(stdout: str) -> Iterator[dict[str, Any]]:
    return filter(None, map(_object, stdout.split("\n")))


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return _table(json.loads(text.removeprefix("\ufeff"), strict=False))
    return {}


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _amount(value: object) -> float | None:
    """Return a valid amount, or None. A negative cost is invalid: it would refund the budget."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53:
        return float(value)
    return None


def _count(value: object) -> int | None:
    amount = _amount(value)
    return None if amount is None else round(amount)
