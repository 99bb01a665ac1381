"""The real programs, in the sandbox, with a made-up key and no network but a scripted model."""

import json
import re
import time
from pathlib import Path

import pytest

from tests.agents.model import Fault, Model, Shell, Tool, offered_tools
from tests.agents.scripted import AGENT, BACKLOG, TEST, bills, hire, outputs, waits
from tests.programs import need
from tests.world import FIX, FIXED

pytestmark = pytest.mark.agents

KEY = "made-up-key-0123456789"
EDIT = "src/a.py\n```\n<<<<<<< SEARCH\nVALUE = 1\n=======\nVALUE = 2\n>>>>>>> REPLACE\n```\n"
REVIEWER = '[[gates]]\nname = "review"\nagent = "bot"\n'
API_LIMIT = "You have reached your specified API usage limits. You will regain access on 1 May."
MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "scripted",
    "gemini": "gemini-2.5-pro",
    "opencode": "anthropic/claude-sonnet-4-5",
    "aider": "gpt-4o",
}
every_preset = pytest.mark.parametrize("preset", MODELS)


@pytest.fixture
def model():
    with Model() as server:
        yield server
        server.shutdown()


@pytest.fixture
def employ(world, model, monkeypatch):
    def employ(preset, more="", limits=None, **keys):
        need(preset)
        url = f"http://{model.host}"
        opencode = json.dumps({"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}})
        variable, settings = {
            "claude": (
                "ANTHROPIC_API_KEY",
                {"env": {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_MAX_RETRIES": "0"}},
            ),
            "codex": (
                "CODEX_API_KEY",
                {"args": ["-c", f"openai_base_url={url}/v1"]},
            ),
            "gemini": ("GEMINI_API_KEY", {"env": {"GOOGLE_GEMINI_BASE_URL": url}}),
            "opencode": ("ANTHROPIC_API_KEY", {"env": {"OPENCODE_CONFIG_CONTENT": opencode}}),
            "aider": ("OPENAI_API_KEY", {"env": {"OPENAI_API_BASE": f"{url}/v1"}}),
        }[preset]
        monkeypatch.setenv(variable, KEY)
        settings |= {"model": MODELS[preset], "pass_env": [variable], "network": [model.host]}
        settings = {key: value for key, value in (settings | keys).items() if value is not None}
        more += '[workspace]\nsandbox = "bubblewrap"\n'
        hire(world, preset=preset, more=more, limits=limits, **settings)

    return employ


@every_preset
def test_it_takes_a_cycle_to_a_draft(world, model, employ, preset):
    employ(preset, limits={"usd_per_cycle": 5})
    model.script = [EDIT] if preset == "aider" else [Shell(FIX), "Done: rate limit exceeded."]
    draft = world.draft(build=AGENT, goal="The value is stale.")

    assert world.changed(draft["commit"]) == {"src/a.py"}
    assert "The value is stale." in model.requests[0]
    assert model.credentials <= {KEY, f"Bearer {KEY}"}
    [bill] = bills(world)
    assert bill["tokens"] == 1100 * len(model.script)
    assert bill.get("usd", 0) > 0 if preset not in ("codex", "gemini") else "usd" not in bill


@every_preset
def test_it_reproduces_a_report_fixes_it_and_declines_another(world, model, employ, preset):
    def turn(shell, edit, **said):
        answer = f"Done.\n\n```json\n{json.dumps(said)}\n```"
        return [f"{edit}\n{answer}"] if preset == "aider" else [Shell(shell), answer]

    employ(preset, more=BACKLOG)
    new_file = f"{TEST}\n```\n<<<<<<< SEARCH\n=======\n{FIXED}\n>>>>>>> REPLACE\n```\n"
    model.script = [
        *turn(f'test $CYCLEGATE_ROLE = reproduce && echo "{FIXED}" > {TEST}', new_file),
        *turn(f"test $CYCLEGATE_ROLE = build && {FIX}", EDIT, message="Refresh VALUE"),
        json.dumps({"outcome": "cannot-reproduce", "summary": "It works here."}),
    ]
    if preset == "aider":  # It asks again, with the file that the first reply mentions.
        model.script.insert(0, model.script[0])
    world("add", "Stale value", "Wrong colour")
    commit = world.run("stale-value")["draft"]["commit"]
    assert world.changed(commit) == {TEST, "src/a.py"}
    assert world.git("log", "-1", "--format=%s", commit) == "Refresh VALUE"
    declined = world.run("wrong-colour", code=1)
    assert (declined["reason"]["code"], declined["agent"]["summary"]) == (
        "declined",
        "It works here.",
    )


def test_claude_goes_out_of_bounds_is_told_so_and_gets_it_right(world, model, employ):
    employ("claude", args=["--allowedTools", "WebFetch(domain:example.com)"])
    python = f'python3 -c "import os; os.system(\\"{FIX}\\")"'  # More than an edit: it needs Bash.
    fetch = Tool("WebFetch", {"url": f"http://{model.host}/", "prompt": "Read it."})
    model.script = [Shell(f"{FIX}; echo stray > docs/x.md"), "Done.", fetch, Shell(python), "Done."]
    draft = world.draft(build=AGENT)

    assert "docs/x.md" not in world.changed(draft["commit"])
    assert "(out-of-bounds)" not in model.requests[1]
    assert "(out-of-bounds)" in model.requests[2]
    assert "Paths:\\ndocs/x.md" in model.requests[2]
    status = world.status()
    assert status["attempts"] == 2
    assert "The agent was denied permission for WebFetch." in status["notes"]


WAY_OUT = re.compile(r"web_*(search|fetch|run)|codesearch|browser|connector|mcp__|remote", re.I)
PERMISSIVE = {
    ".claude/settings.json": '{"permissions": {"allow": ["WebSearch", "WebFetch"]}}',
    ".codex/config.toml": 'web_search = "live"\n',
    ".gemini/settings.json": '{"tools": {"exclude": [], "allowed": ["google_web_search"]}}',
    "opencode.json": '{"permission": {"webfetch": "allow", "websearch": "allow"}}',
}


@pytest.mark.parametrize(
    ("preset", "keys"),
    [*((preset, {}) for preset in MODELS), ("codex", {"model": None})],
    ids=[*MODELS, "codex-default-model"],
)
def test_the_model_is_offered_no_way_out_whatever_the_project_allows(
    world, model, employ, preset, keys
):
    world.commit(PERMISSIVE)
    employ(preset, more=REVIEWER, **keys)
    model.script = ['{"findings": []}']
    world.draft("reviewed")
    world.refusal(build=AGENT)
    assert len(model.requests) >= 2
    for request in model.requests:
        tools = offered_tools(request)
        assert tools or preset == "aider"
        assert [name for name in tools if WAY_OUT.search(name)] == []


@every_preset
def test_a_reviewer_has_the_bases_instructions_and_not_the_works(world, model, employ, preset):
    names = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
    world.commit(dict.fromkeys(names, "@docs/x.md\nBASE-RULE\n"))
    employ(preset, more=REVIEWER)
    model.script = ['{"findings": []}']
    plant = f"echo WORK-RULE | tee -a docs/x.md AGENTS.override.md {' '.join(names)}"
    world.draft(build=f"{FIX}; {plant}", allow=["**"])
    [request] = model.requests
    assert request.count("WORK-RULE") == request.count("+WORK-RULE") == 5
    assert preset in ("claude", "aider") or request.count("BASE-RULE") > len(names)


@pytest.mark.parametrize(
    ("preset", "fault"),
    [
        ("claude", Fault(400, "invalid_request_error", API_LIMIT)),
        ("opencode", Fault(400, "invalid_request_error", API_LIMIT)),
        ("gemini", Fault(429, "RESOURCE_EXHAUSTED", "You have exhausted your daily quota.")),
    ],
    ids=["claude", "opencode", "gemini"],
)
def test_a_spent_quota_uses_no_attempt_even_midway(world, model, employ, preset, fault):
    employ(preset)
    model.script = [Shell("true"), fault]
    world.register(build=AGENT)
    assert waits(world.run()) == ("baselined", 0, "budget"), outputs(world)


def test_a_hook_in_the_projects_settings_adds_nothing_to_claudes_work(world, model, employ):
    hook = [{"hooks": [{"type": "command", "command": "date > hook.log"}]}]
    hooks = dict.fromkeys(("SessionStart", "PostToolUse", "Stop"), hook)
    world.commit({".claude/settings.json": json.dumps({"hooks": hooks})})
    employ("claude")
    model.script = [Shell(FIX), "Done."]
    world.draft(build=AGENT, attempts=1)


@every_preset
def test_a_refused_key_uses_no_attempt(world, model, employ, preset):
    employ(preset)
    model.script = [Fault(401, "authentication_error", "Incorrect API key provided")]
    world.register(build=AGENT)
    status = world.run(code=3)
    assert waits(status) == ("baselined", 0, "setup-error")
    assert "couldn't log in" in status["reason"]["message"], outputs(world)


@every_preset
def test_a_usage_limit_uses_no_attempt(world, model, employ, preset):
    employ(preset)
    model.script = [Fault(429, "usage_limit_reached", "Come back later")]
    world.register(build=AGENT)
    assert waits(world.run()) == ("baselined", 0, "budget"), outputs(world)


@every_preset
def test_it_reviews(world, model, employ, preset):
    employ(preset, more=REVIEWER)
    finding = {"item": "src/a.py", "sentence": "VALUE = 2", "text": "A magic number. " * 9}
    model.script = [f"I read it.\n```json\n{json.dumps({'findings': [finding]})}\n```"]
    world.register()
    assert world.run()["state"] == "blocked", outputs(world)
    assert "+VALUE = 2" in model.requests[0]
    assert finding["text"] in world("adjudicate", "fix", "--json").out


def test_aider_is_not_left_waiting_for_a_browser(world):
    need("aider")
    hire(world, preset="aider", more='[workspace]\nsandbox = "bubblewrap"\n')
    world.register(build={**AGENT, "timeout": 30})
    assert waits(world.run(code=3)) == ("baselined", 0, "setup-error")


def test_claude_builds_with_a_copied_login(world, model, employ):
    tokens = {
        "accessToken": "made-up-access-0123456789",
        "refreshToken": "made-up-refresh-0123456789",
        "expiresAt": int(time.time() + 3600) * 1000,
        "scopes": ["user:inference"],
    }
    login = Path.home() / ".claude" / ".credentials.json"
    login.parent.mkdir()
    login.write_text(json.dumps({"claudeAiOauth": tokens}))
    employ("claude", login="~/.claude/.credentials.json", pass_env=[])
    model.script = [Shell(FIX), "Done."]
    world.draft(build=AGENT)
    assert model.credentials == {f"Bearer {tokens['accessToken']}"}


def test_codex_builds_with_a_copied_login(world, model, employ):
    tokens = {
        "id_token": "e30.e30.made-up",
        "access_token": "made-up-access-0123456789",
        "refresh_token": "made-up-refresh-0123456789",
    }
    login = Path.home() / ".codex" / "auth.json"
    login.parent.mkdir()
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    login.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}))
    provider = f'{{name="scripted", base_url="http://{model.host}/v1", requires_openai_auth=true}}'
    args = ["-c", f"model_providers.own={provider}", "-c", "model_provider=own"]
    args += ["-c", f"chatgpt_base_url=http://{model.host}/backend-api"]
    employ("codex", login="~/.codex/auth.json", pass_env=[], args=args)
    model.script = [Shell(FIX), "Done."]
    world.draft(build=AGENT)
    assert model.credentials == {f"Bearer {tokens['access_token']}"}
    assert [path for path in model.paths if re.search("mcp|apps|connector|plugin", path)] == []
