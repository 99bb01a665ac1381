"""The command lines of the coding agents that a policy can choose with ``preset``."""

import json
from collections.abc import Mapping

from msgspec import Struct


class Preset(Struct, frozen=True, kw_only=True):
    """How to run one coding agent. Each string of arguments is split on spaces."""

    call: str
    """The program, and the arguments for every run."""
    build: str = ""
    review: str = ""
    contained: str = ""
    """Extra arguments inside the driver's sandbox, where the agent's own sandbox can't start."""
    uncontained: str = ""
    tool_flags: tuple[str, str] | None = None
    """The flag with which a policy's ``args`` permit more tools, and the one that offers them."""
    usd_flag: str | None = None
    takes_files: bool = False
    """Whether the agent can't search for files, and must be given them as arguments."""
    opens_browser: bool = False
    """Whether the agent waits for an interactive login when it has neither a model nor a key."""
    env: Mapping[str, str] = {}
    settings: Mapping[str, str] = {}
    """Files for the agent's home folder, by path. A login with the same path replaces one."""
    domains: tuple[str, ...] = ()
    """The domains that serve the vendor's models."""


_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "maxAttempts": 3},
    "privacy": {"usageStatisticsEnabled": False},
    # If a base URL is set, its default is a method that it then rejects.
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
# Unlike a setting, this holds whatever the project's or a login's settings.json says.
_GEMINI_POLICY = """\
[[rule]]
toolName = ["google_web_search", "web_fetch"]
decision = "deny"
priority = 999
"""

# A vendor runs web search and connectors behind the model's own host, where the sandbox's list of
# hosts can't stop them. So each preset turns them off, and scripts/test-agents checks that.
PRESETS = {
    "claude": Preset(
        call="claude --print --output-format stream-json --verbose --no-session-persistence "
        "--permission-prompts none --strict-mcp-config",
        # A hook in the project's settings could write files, which would count as the work.
        build='--settings {"disableAllHooks":true} '
        "--tools Agent,Bash,Edit,NotebookEdit,Read,Skill,TaskStop,Write "
        "--allowedTools Bash,Edit,Read,Write --permission-mode acceptEdits",
        # The work may have written to CLAUDE.md or to the hooks, which safe mode doesn't read.
        review="--tools Read,Grep,Glob --safe-mode",
        tool_flags=("--allowedTools", "--tools"),
        usd_flag="--max-budget-usd",
        env={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "4",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        },
        domains=("anthropic.com", "claude.ai", "claude.com"),
    ),
    "codex": Preset(
        call="codex exec --json --ephemeral -c web_search=disabled --disable apps "
        "--disable plugins --disable image_generation",
        contained="--sandbox danger-full-access",
        uncontained="--sandbox workspace-write",
        domains=("openai.com", "chatgpt.com"),
    ),
    "gemini": Preset(
        call="gemini --skip-trust --output-format stream-json",
        build="--approval-mode yolo",
        settings={
            ".gemini/settings.json": json.dumps(_GEMINI_SETTINGS),
            ".gemini/policies/cyclegate.toml": _GEMINI_POLICY,
        },
        domains=("generativelanguage.googleapis.com",),
    ),
    "opencode": Preset(
        # Without a title, it would ask a model for one.
        call="opencode run --pure --format json --title cyclegate",
        build="--auto",
        review="--agent plan",
        env={
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_PERMISSION": json.dumps(
                dict.fromkeys(("webfetch", "websearch", "codesearch"), "deny")
            ),
        },
    ),
    "aider": Preset(
        # The repository map is off because its cache would end up in the work.
        call="aider --message-file /dev/stdin --yes-always --no-analytics --no-check-update "
        "--no-show-release-notes --no-show-model-warnings --no-detect-urls --no-pretty "
        "--no-stream --no-fancy-input --no-auto-commits --no-dirty-commits --no-gitignore "
        "--map-tokens 0 --chat-history-file /dev/null --input-history-file /dev/null",
        review="--chat-mode ask",
        takes_files=True,
        opens_browser=True,
        env={"COLUMNS": "10000", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
    ),
}
