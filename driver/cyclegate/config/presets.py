"""How to call the coding agents that the driver knows by name."""

from collections.abc import Mapping

from msgspec import Struct


class Preset(Struct, frozen=True, kw_only=True):
    call: str
    """The program, and the arguments that every run has. The other strings are arguments too."""
    build: str = ""
    review: str = ""
    contained: str = ""
    """For a run in the driver's sandbox, in which the agent's own can't start."""
    uncontained: str = ""
    usd_flag: str | None = None
    takes_files: bool = False
    """Whether it can't look for files, and has to be given them."""
    opens_browser: bool = False
    """Whether, given neither a model nor a key, it waits for somebody to log in."""
    env: Mapping[str, str] = {}
    domains: tuple[str, ...] = ()
    """Where its maker's models are."""


PRESETS = {
    "claude": Preset(
        call="claude --print --output-format stream-json --verbose --no-session-persistence "
        "--permission-prompts none",
        build="--allowedTools Bash,Edit,Read,Write --permission-mode acceptEdits",
        # The work may have written to CLAUDE.md or to the hooks, which safe mode doesn't read.
        review="--tools Read,Grep,Glob --safe-mode",
        usd_flag="--max-budget-usd",
        env={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "4",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        },
        domains=("anthropic.com", "claude.ai", "claude.com"),
    ),
    "codex": Preset(
        call="codex exec --json --ephemeral",
        contained="--sandbox danger-full-access",
        uncontained="--sandbox workspace-write",
        domains=("openai.com", "chatgpt.com"),
    ),
    "aider": Preset(
        # The map of the repository is off because its cache would be left among the work.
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
