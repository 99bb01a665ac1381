"""Stand-ins for coding agents: shell scripts, set in a world's policy."""

from tests.programs import need_isolation
from tests.world import toml

OWNER = 'owner = "owner@example.com"'
AGENT = {"agent": "bot"}
BACKLOG = """\
[backlog]
agent = "bot"
allow = ["src/**", "tests/**"]
tests = ["tests/**"]
run = 'for file in {files}; do sh -e "$file" || exit; done'
"""
TEST = "tests/test_value.sh"


def hire(world, run=None, *, limits=None, more="", top=OWNER, **keys):
    """Commit a policy with the agent `bot`."""
    need_isolation()
    agent = {"run": run, **keys} if run else keys
    tables = {"agents.bot": agent, "limits": limits or {}}
    text = "".join(
        f"[{name}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )
    world.policy(f"{more}\n{text}", top=top)


def costs(usd, tokens=100):
    return f"""echo '{{"usd": {usd}, "tokens": {tokens}}}' > "$CYCLEGATE_REPORT" """


def bills(world, name=None):
    """The log's entries for runs that have ended."""
    spends = [event["spend"] for event in world.events(name) if event["step"] == "spend"]
    return [spend for spend in spends if "allowance" not in spend]


def outputs(world, name="fix"):
    return world("logs", name).out


def waits(status):
    return status["state"], status["attempts"], status["reason"]["code"]
