"""What a preset's program is started with. test_programs.py shows that this has its effect."""

import os

import pytest

from tests.agents.scripted import AGENT, hire, outputs
from tests.sandbox.world import script


@pytest.mark.parametrize(
    ("preset", "args", "expected"),
    [
        ("codex", [], ["-c web_search=disabled", "--disable apps"]),
        ("claude", [], ['--settings {"disableAllHooks":true}']),
        ("gemini", [], ['"google_web_search"', 'decision = "deny"']),
        ("claude", ["--allowedTools", "WebFetch(domain:A.example)"], ["--tools WebFetch --"]),
    ],
)
def test_only_the_policy_opens_a_way_out(world, tmp_path, monkeypatch, preset, args, expected):
    script(tmp_path / "bin" / preset, 'echo "$@"; cat ~/.gemini/policies/* 2>/dev/null; true')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    hire(world, preset=preset, args=args)
    world.refusal(build=AGENT)
    printed = outputs(world)
    assert [text for text in expected if text not in printed] == []
