import asyncio
import os
from importlib.util import find_spec

from tests import forks
from tests.programs import CYCLEGATE, lacking
from tests.world import FIXED

POLICY = """
[[gates]]
name = "review"
agent = "bot"
[agents.bot]
run = "echo '{\\"verdict\\": \\"pass\\"}' > $CYCLEGATE_REPORT"
[proposals]
allow = ["src/**", "tests/**"]
acceptance = [["sh"]]
"""
CYCLE = """
title = "Raise the value"
allow = ["src/**"]
acceptance = { run = "sh tests/t.sh", files = ["tests/t.sh"] }
"""


def test_a_client_takes_a_cycle_to_its_draft(world):
    if not find_spec("mcp"):
        lacking("the mcp extra")
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=CYCLEGATE, args=["-C", str(world.root), "mcp"], env=dict(os.environ)
    )

    async def session():
        async with Client(server) as client:
            await agent(client)

    async def agent(client):
        async def call(name, fails=False, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error == fails, result
            return result.structured_content

        async def refusal():
            tried = await call("dry_run", id="fix")
            assert tried["verdict"] == "fail"
            return tried["reason"]["code"]

        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools == {"policy", "propose", "dry_run", "submit", "status"}
        world.write({"tests/t.sh": f"{FIXED} || {{ echo not two; exit 1; }}"})
        assert (await call("propose", id="early", cycle=CYCLE))["state"] == "proposed"
        assert (await call("dry_run", fails=True, id="early"))["error"]["code"] == "wrong-state"
        for name, text in (("../x", CYCLE), ("bad", "title = ")):
            answer = await call("propose", fails=True, id=name, cycle=text)
            assert answer["error"]["code"] == "bad-input"

        world.policy(POLICY, top='owner = "owner@example.com"')
        assert (await call("policy"))["policy"]["proposals"]["acceptance"] == [["sh"]]
        assert (await call("propose", id="fix", cycle=CYCLE))["state"] == "registered"
        assert await refusal() == "no-change"
        world.write({"src/a.py": "VALUE = 2 # BROKEN\n"})
        assert await refusal() == "gate-failed"
        world.write({"src/a.py": "VALUE = 2\n", "docs/y.md": ""})
        assert await refusal() == "out-of-bounds"
        before = world.owners_things()
        tried = await call("dry_run", id="fix", only_allowed=True)
        assert (tried["verdict"], tried["paths"]) == ("pass", ["src/a.py"])
        assert [each["name"] for each in tried["results"]] == ["criterion", "tests"]
        assert (world.steps(), world.owners_things()) == (["register"], before)

        world.write({"src/a.py": "VALUE = 3\n"})
        assert (await call("dry_run", id="fix", only_allowed=True))["output"] == "not two\n"
        await call("submit", id="fix", only_allowed=True)
        world("run")
        status = await call("status", id="fix")
        assert (status["reason"]["code"], status["output"]) == ("acceptance-failed", "not two\n")

        world.write({"src/a.py": "VALUE = 2\n"})
        await call("submit", id="fix", only_allowed=True)
        world("run", code=0)
        states = {each["id"]: each["state"] for each in (await call("status"))["cycles"]}
        assert states == {"early": "proposed", "fix": "drafted"}

    asyncio.run(session())


def test_without_the_sdk_it_names_the_extra(world):
    hide_sdk = ("builtins", "exec", "import sys; sys.modules['mcp'] = None")
    done = forks.run(["mcp"], cwd=world.root, env=dict(os.environ), before=hide_sdk)
    assert (done.returncode, done.stdout) == (3, b"")
    assert b"pip install '.[mcp]'" in done.stderr
