"""Parses an agent's output: its answer, what the run cost, and whether its provider stopped it.

None of this decides whether the work is good. For a preset, errors are read from the program's own
events, never from the model's text or a tool's output, which could quote anything.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits

_USAGE_LIMIT = re.compile(
    r"(usage|rate)[ _-]?limit([ _]?error|ed\b|[ _](was |is |has been )?(reached|exceeded))"
    r"|hit your [\w -]{0,20}limit|too many requests|(status|error|http|code)\W{1,3}429\b"
    r"|quota[ _]exceeded|exceeded your (current )?quota|insufficient_quota|resource_exhausted"
    r"|credit balance is too low|out of credits|hit your spend cap|insufficient (balance|credits)"
    r"|(reached|exhausted|exceeded) your [\w -]{0,40}(quota|capacity|(usage|spend\w*) (limit|cap))"
    r"|(quota|billing[ _]hard[ _]limit)[ _](has been )?(exhausted|reached)|TerminalQuotaError"
    r"|(status|error|http|code)\W{1,3}402\b|payment required",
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


_EXIT_CODES = {75: Obstacle.USAGE_LIMIT, 77: Obstacle.LOGIN}
"""How a program with no preset reports an obstacle."""
_GEMINI_EXIT_CODES = {
    41: Obstacle.LOGIN,
    401 % 256: Obstacle.LOGIN,
    429 % 256: Obstacle.USAGE_LIMIT,
}
"""Gemini CLI has its own code for a missing login, and otherwise exits with the HTTP status."""


class AgentReport(Struct, frozen=True, kw_only=True):
    """What an agent reported about one run."""

    usd: float | None = None
    tokens: int | None = None
    obstacle: Obstacle | None = None
    is_guess: bool = False
    """Whether the obstacle was inferred from free text."""
    model_answered: bool = False
    """Whether a model is known to have answered."""
    denied: tuple[str, ...] = ()
    """The tools that it wasn't allowed to use."""
    answer: str = ""
    statement: Mapping[str, object] = {}
    """What it said about its work, under the keys of a ``Statement``."""


class AgentOutput(NamedTuple):
    """The exit code and output of an agent's process."""

    exit: int
    stdout: str
    report: str
    """The file that it left at ``$CYCLEGATE_REPORT``."""
    tail: str
    """The end of stdout and stderr together."""
    earlier_reports: Sequence[str] = ()
    """What that file held at other times during the run, oldest first."""


def parse_output(preset: str | None, output: AgentOutput) -> AgentReport:
    """Parse an agent's output in the format of its preset, or the generic format for None."""
    if preset is None:
        return _parse_generic(output)
    found = _PARSERS[preset](output)
    # Aider's answer is mixed with its own output, so it would make a poor summary.
    plain = {} if preset == "aider" else {"summary": found.answer}
    return replace(found, statement=_closing_statement(found.answer) or plain)


def _closing_statement(answer: str) -> dict[str, Any]:
    """Return the JSON object that ends an answer. An earlier one may be a quotation."""
    text = answer[-4 * limits.NOTE_LENGTH :].rstrip().removesuffix("```")
    for opening in re.finditer(r'\{\s*"(summary|message|outcome)"', text):
        if found := _json_object(text[opening.start() :]):
            return found
    return {}


def _match_error(error: str) -> Obstacle | None:
    if _USAGE_LIMIT.search(error):
        return Obstacle.USAGE_LIMIT
    if _LOGIN.search(error):
        return Obstacle.LOGIN
    return Obstacle.NO_MODEL if _OUTAGE.search(error) else None


def _classify(error: str | None, output: AgentOutput, model_answered: bool) -> Obstacle | None:
    """Return the obstacle behind an error, if there is one.

    Once a model has answered, an unrecognised error (such as a full context window) counts
    against the attempt.
    """
    if error and (named := _match_error(error)):
        return named
    if model_answered or not (error or output.exit):
        return None
    return _match_error(output.tail) or Obstacle.NO_MODEL


def _parse_generic(output: AgentOutput) -> AgentReport:
    report = _own_report(output)
    # An answer that is JSON, even a broken one, is never passed over for an earlier one.
    texts = [text for text in (*output.earlier_reports, output.report) if "{" in text.lstrip()[:2]]
    has_answer = texts and {"findings", "verdict"} & _json_object(texts[-1]).keys()
    usd, tokens = _amount(report.get("usd")), _count(report.get("tokens"))
    by_exit_code = _EXIT_CODES.get(output.exit)
    guess = _guess_obstacle(output) if output.exit and not by_exit_code else None
    return AgentReport(
        usd=usd,
        tokens=tokens,
        obstacle=by_exit_code or guess,
        is_guess=guess is not None,
        model_answered=bool(usd or tokens),
        denied=tuple(map(str, _list(report.get("denied")))),
        answer=texts[-1] if has_answer else output.stdout,
        statement=report,
    )


def _own_report(output: AgentOutput) -> dict[str, Any]:
    """Return the last report that the agent wrote, even if a check that it ran then replaced it."""
    for text in (output.report, *reversed(output.earlier_reports)):
        report = _json_object(text)
        if report and ("verdict" not in report or {"usd", "tokens"} & report.keys()):
            return report
    return _json_object(output.report)


def _guess_obstacle(output: AgentOutput) -> Obstacle | None:
    """Look for an obstacle in how an unknown program ended."""
    if output.exit in _GEMINI_EXIT_CODES:
        return _GEMINI_EXIT_CODES[output.exit]
    # Gemini CLI ends with an error in JSON, spread over many lines.
    document = _json_object("{" + f"\n{output.tail}".rpartition("\n{")[2])
    last_lines = "\n".join(output.tail.strip().splitlines()[-3:])
    return _match_error(f"{document.get('error', '')}\n{last_lines}")


def _parse_claude(output: AgentOutput) -> AgentReport:
    events = list(_events(output.stdout))
    results = [each for each in events if each.get("type") == "result"]
    result = results[-1] if results else {}
    replies = [each for each in events if each.get("type") == "assistant"]
    usd, text = _amount(result.get("total_cost_usd")), str(result.get("result", ""))
    tokens = _claude_tokens(result)
    model_answered = bool(usd or tokens) or any(not reply.get("error") for reply in replies)
    error = None
    if result.get("is_error"):
        kind = str(replies[-1].get("error")) if replies else ""
        kind = {"rate_limit": "rate limited", "billing_error": "quota exceeded"}.get(kind, kind)
        error = f"{kind} status {result.get('api_error_status')} {text}"
    denials = map(_dict, _list(result.get("permission_denials")))
    return AgentReport(
        usd=usd,
        tokens=tokens,
        obstacle=_classify(error, output, model_answered),
        model_answered=model_answered,
        denied=tuple(str(denial.get("tool_name")) for denial in denials),
        answer="" if error else text,
    )


def _claude_tokens(result: dict[str, Any]) -> int | None:
    # `usage` leaves out what subagents used.
    usages = list(_dict(result.get("modelUsage")).values()) or [result.get("usage")]
    counts = []
    for usage in usages:
        for key, value in _dict(usage).items():
            if re.fullmatch(r"(cache.*input|input|output)_?tokens", key, re.IGNORECASE):
                counts.append(_count(value) or 0)
    return sum(counts) if counts else None


def _parse_codex(output: AgentOutput) -> AgentReport:
    tokens, error, answer, model_answered = None, None, "", False
    denied = []
    for event in _events(output.stdout):
        item, usage = _dict(event.get("item")), _dict(event.get("usage"))
        match event.get("type"):
            case "turn.completed":
                counts = [_count(usage.get(key)) for key in ("input_tokens", "output_tokens")]
                tokens = None if None in counts else (tokens or 0) + sum(filter(None, counts))
                error, model_answered = None, True
            case "turn.failed" | "error":
                error = str(_dict(event.get("error")).get("message") or event.get("message"))
            case "item.completed" if item.get("type") != "error":
                model_answered = True
                if item.get("type") == "agent_message":
                    answer = str(item.get("text"))
                if item.get("status") == "declined":
                    denied.append(str(item.get("type")))
    return AgentReport(
        tokens=tokens,
        obstacle=_classify(error, output, model_answered),
        model_answered=model_answered,
        denied=tuple(denied),
        answer="" if error else answer,
    )


def _parse_gemini(output: AgentOutput) -> AgentReport:
    tokens, error, answer, model_answered = None, None, "", False
    for event in _events(output.stdout):
        match event.get("type"):
            case "message" if event.get("role") == "assistant":
                answer, model_answered = answer + str(event.get("content", "")), True
            case "tool_use":
                answer, model_answered = "", True
            case "result":
                tokens = _count(_dict(event.get("stats")).get("total_tokens"))
                error = str(event.get("error", "error")) if event.get("status") == "error" else None
    return AgentReport(
        tokens=tokens,
        obstacle=_GEMINI_EXIT_CODES.get(output.exit) or _classify(error, output, model_answered),
        model_answered=model_answered,
        answer="" if error else answer,
    )


def _parse_opencode(output: AgentOutput) -> AgentReport:
    error, answer, steps = None, "", []
    for event in _events(output.stdout):
        match event.get("type"):
            case "text":
                answer = str(_dict(event.get("part")).get("text", ""))
            case "step_finish":
                steps.append(_dict(event.get("part")))
            case "error":
                data = _dict(_dict(event.get("error")).get("data"))
                error = f"status {data.get('statusCode')} {data.get('message')}"
    counts = [_count(_dict(step.get("tokens")).get("total")) for step in steps]
    return AgentReport(
        # It reports a cost of 0 for a model whose price it doesn't know.
        usd=_amount(sum(_amount(step.get("cost")) or 0 for step in steps)) or None,
        tokens=sum(filter(None, counts)) if counts and None not in counts else None,
        obstacle=_classify(error, output, bool(steps)),
        model_answered=bool(steps),
        answer="" if error else answer,
    )


def _parse_aider(output: AgentOutput) -> AgentReport:
    """Aider has no events and exits 0 on errors, but it prints its usage after each reply."""
    usages = list(_AIDER_USAGE.finditer(output.stdout))
    usd, tokens, answer, rest = None, None, "", output.stdout
    if usages:
        last = usages[-1]
        answer, rest = output.stdout[: last.start()], output.stdout[last.end() :]
        usd = _amount(float(last[5])) if last[5] else None
        counts = []
        for usage in usages:
            for number, thousands in (usage.group(1, 2), usage.group(3, 4)):  # Sent, and received.
                counts.append(float(number) * (1000 if thousands else 1))
        tokens = _count(sum(counts))
    errors = re.findall(r"^litellm\.\w+.*", rest, re.MULTILINE)
    return AgentReport(
        usd=usd,
        tokens=tokens,
        obstacle=_classify(errors[-1] if errors else None, output, bool(usages)),
        model_answered=bool(usages),
        answer="" if errors else answer,
    )


_PARSERS = {
    "claude": _parse_claude,
    "codex": _parse_codex,
    "gemini": _parse_gemini,
    "opencode": _parse_opencode,
    "aider": _parse_aider,
}


def _events(stdout: str) -> Iterator[dict[str, Any]]:
    return filter(None, map(_json_object, stdout.split("\n")))


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return _dict(json.loads(text.removeprefix("\ufeff"), strict=False))
    return {}


def _dict(value: object) -> dict[str, Any]:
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
