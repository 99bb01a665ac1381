import json

import pytest

from cyclegate.agents.accounts import AgentOutput, Obstacle, parse_output

LIMIT = "API Error: 429 rate limit exceeded"


def read(preset, *lines, exit=0, report=""):
    text = "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in lines)
    return parse_output(preset, AgentOutput(exit, text, report, text))


def result(text, **keys):
    return {"type": "result", "subtype": "success", "result": text, **keys}


def item(kind, **keys):
    return {"type": "item.completed", "item": {"type": kind, **keys}}


def failed(message):
    return {"type": "turn.failed", "error": {"message": message}}


def outage(status, text):
    return result(text, is_error=True, api_error_status=status, total_cost_usd=0.01)


BAD_KEY = {"error": {"message": "API key not valid. Please pass a valid API key.", "code": 400}}
API_LIMIT = "API Error: 400 You have reached your specified API usage limits."
DAILY_QUOTA = {"type": "result", "status": "error", "error": "You have exhausted your daily quota"}
USAGE = "Tokens: 2.5k sent, 1k cache hit, 40 received. Cost: $0.01 message, $0.03 session."
COMPLETED = {"type": "turn.completed", "usage": {"input_tokens": 5, "output_tokens": 2}}


@pytest.mark.parametrize(
    ("preset", "lines", "exit", "obstacle"),
    [
        ("claude", [result("You've hit your weekly limit", is_error=True)], 1, "USAGE_LIMIT"),
        ("claude", [result("Not logged in", is_error=True)], 0, "LOGIN"),
        ("claude", ["error: unknown option '--fast'"], 1, "NO_MODEL"),
        ("claude", [result("Prompt is too long", is_error=True, total_cost_usd=1)], 1, None),
        (
            "claude",
            [{"type": "assistant"}, {"type": "user", "text": LIMIT}, result(LIMIT)],
            1,
            None,
        ),
        ("codex", [item("reasoning"), failed("You've hit your usage limit.")], 1, "USAGE_LIMIT"),
        ("codex", [{"type": "error", "message": LIMIT}, COMPLETED], 0, None),
        ("codex", [item("command_execution", aggregated_output=LIMIT)], 1, None),
        ("codex", [item("error"), failed("stream disconnected")], 1, "NO_MODEL"),
        ("aider", [USAGE, "litellm.RateLimitError: later"], 0, "USAGE_LIMIT"),
        ("aider", ["litellm.RateLimitError: says the model", USAGE], 0, None),
        (None, [LIMIT], 0, None),
        (None, ["FAILED test_rate_limit.py - line 429"], 1, None),
        (None, [], 77, "LOGIN"),
        ("claude", [{"type": "assistant"}, outage(400, API_LIMIT)], 1, "USAGE_LIMIT"),
        ("gemini", [{"type": "tool_use"}, DAILY_QUOTA], 1, "USAGE_LIMIT"),
        ("gemini", [{"type": "tool_use"}], 173, "USAGE_LIMIT"),
        (
            "codex",
            [item("reasoning"), failed("Billing hard limit has been reached")],
            1,
            "USAGE_LIMIT",
        ),
        ("codex", [item("reasoning"), failed("You exceeded your context limit")], 1, None),
        (None, [API_LIMIT], 1, "USAGE_LIMIT"),
        (None, [], 173, "USAGE_LIMIT"),
        ("claude", [{"type": "assistant"}, outage(529, "Overloaded")], 1, "NO_MODEL"),
        ("claude", [{"type": "assistant"}, outage(500, "Oops")], 1, "NO_MODEL"),
        ("codex", [item("reasoning"), failed("unexpected status 500")], 1, "NO_MODEL"),
        ("codex", [item("reasoning"), failed("We're experiencing high demand")], 1, "NO_MODEL"),
        ("codex", [failed("Your workspace is out of credits.")], 1, "USAGE_LIMIT"),
        ("codex", [item("reasoning"), failed("You hit your spend cap.")], 1, "USAGE_LIMIT"),
        ("aider", [USAGE, "litellm.InternalServerError: later"], 0, "NO_MODEL"),
        (None, ["Error when talking to the API", json.dumps(BAD_KEY, indent=2)], 144, "LOGIN"),
        (None, [], 41, "LOGIN"),
    ],
)
def test_only_the_programs_own_error_is_an_obstacle(preset, lines, exit, obstacle):
    assert read(preset, *lines, exit=exit).obstacle is (obstacle and Obstacle[obstacle])


def test_costs_are_read_in_each_dialect():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 4, "other": 8}
    accounts = [
        read("claude", result("", total_cost_usd=0.5, usage=usage)),
        read("codex", COMPLETED, COMPLETED),
        read("aider", USAGE, USAGE),
        read(None, report='{"usd": 0, "tokens": 3}'),
    ]
    assert [(a.usd, a.tokens) for a in accounts] == [(0.5, 7), (None, 14), (0.03, 5080), (0, 3)]


@pytest.mark.parametrize("cost", ["-1", "NaN", "1e999", "true", '"1"', "[", "null"])
def test_a_cost_that_makes_no_sense_is_unknown(cost):
    said = read(None, report=f'{{"usd": {cost}, "tokens": {cost}}}')
    assert (said.usd, said.tokens) == (None, None)


# The events that each program prints around its final answer, with fewer keys.
ENDINGS = {
    "gemini": lambda answer: [
        {"type": "message", "role": "user", "content": '{"outcome": "needs-decision"}'},
        {"type": "message", "role": "assistant", "content": "I'll look.", "delta": True},
        {"type": "tool_use", "tool_name": "run_shell_command"},
        {"type": "message", "role": "assistant", "content": answer[:9], "delta": True},
        {"type": "message", "role": "assistant", "content": answer[9:], "delta": True},
        {"type": "result", "status": "success", "stats": {"total_tokens": 2200}},
    ],
    "opencode": lambda answer: [
        {"type": "step_finish", "part": {"tokens": {"total": 1100}, "cost": 0.0045}},
        {"type": "text", "part": {"type": "text", "text": answer}},
        {"type": "step_finish", "part": {"tokens": {"total": 1100}, "cost": 0.0045}},
    ],
}


@pytest.mark.parametrize("preset", ENDINGS)
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ('Done.\n```json\n{"message": "A\n\nB"}\n```\n', {"message": "A\n\nB"}),
        ('It printed {"outcome": "needs-decision"}, which I fixed.', None),
        ('{"summary": "cut', None),
    ],
)
def test_only_the_object_that_ends_the_answer_counts(preset, answer, said):
    report = read(preset, *ENDINGS[preset](answer))
    assert report.statement == (said or {"summary": answer})
    assert (report.tokens, report.obstacle) == (2200, None)
