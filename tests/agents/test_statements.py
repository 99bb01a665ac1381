"""A preset's final answer. The events are those that each program prints, with fewer keys."""

import json

import pytest

from cyclegate.agents.accounts import Ending, account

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
    read = account(preset, Ending(0, "\n".join(map(json.dumps, ENDINGS[preset](answer))), "", ""))
    assert (read.said, read.tokens, read.obstacle) == (said or {"summary": answer}, 2200, None)
