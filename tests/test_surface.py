"""A program that was written against a release keeps working.

`fixtures/format-1/surface.json` lists what that release offered. These tests look at today's
program from outside, as a user's program would. They allow additions, and fail when something is
removed or renamed. Never edit the stored lists to make them pass.
"""

import asyncio
import hashlib
import json
import os
import re
import subprocess
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from tests.agents.scripted import AGENT, costs, hire
from tests.programs import CYCLEGATE, cyclegate, lacking
from tests.world import FIX, FIXED, World, toml

RELEASE = Path(__file__).with_name("fixtures") / "format-1"
SURFACE = json.loads((RELEASE / "surface.json").read_text())
KINDS = {dict: "object", list: "list", str: "text", bool: "flag", int: "number", float: "number"}


def keeps(section, found):
    missing = sorted(set(SURFACE[section]) - set(found))
    assert not missing, f"The release had these {section}:\n" + "\n".join(missing)


def fields(value, path):
    """Yield the path and type of every field in a JSON document, and the value of each code."""
    yield path
    if value is not None:
        yield f"{path}: {KINDS[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            key = re.sub(r"^cyclegate-[0-9a-f]{16}", "cyclegate-ID", key)  # A unit of systemd.
            yield from fields(item, f"{path}.{key}")
            if key in ("code", "state", "step", "verdict") and isinstance(item, str):
                yield f"{path}.{key} = {item}"
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")


def keys(schema, path, root=None):
    """Yield every key, type and choice that a JSON Schema accepts."""
    root = root or schema
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    yield path
    types = schema.get("type", [])
    yield from (f"{path}: {name}" for name in ([types] if isinstance(types, str) else types))
    yield from (f"{path} = {choice}" for choice in schema.get("enum", []))
    if "const" in schema:
        yield f"{path} = {schema['const']}"
    for key, inner in schema.get("properties", {}).items():
        yield from keys(inner, f"{path}.{key}", root)
        if key not in schema.get("required", []):
            yield f"{path}.{key} is optional"
    for inner in (*schema.get("anyOf", []), *schema.get("oneOf", [])):
        yield from keys(inner, path, root)
    for word, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(word), dict):
            yield from keys(schema[word], path + suffix, root)


class Answers(set):
    """Runs commands with `--json`, and collects their exit codes and fields."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, line, *more):
        ran = cyclegate(*line.split(), "--json", *more, cwd=self.folder)
        self.update([f"{line} exits {ran.code}", *fields(ran.json, f"{line} $")])
        return ran.json


@pytest.fixture
def stored(tmp_path):
    """The repository that the release left, with cycles in many states."""
    world = World(tmp_path / "stored")
    world.root.mkdir()
    world.git("init", "-q")
    world.git("fetch", "-qu", RELEASE / "repository.bundle", "refs/*:refs/*")
    world.git("reset", "-q", "--hard")
    return world


def usage(command):
    """Yield the flags that a command's help lists, and its arguments by position."""
    text = cyclegate(*command.split()[1:], "--help", env={"COLUMNS": "120"}, code=0).out
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    yield command
    for flags in re.findall(r"^[│ *]+((?:--?\w[\w-]*[ ,/]+)+)", text, re.MULTILINE):
        yield from (f"{command} {flag}" for flag in re.findall(r"-[\w-]+", flags))
    arguments = re.search(r"Usage:.*\[OPTIONS\](.*)", text)[1].split()
    for number, argument in enumerate(arguments, 1):
        yield f"{command} <{number}>"
        if argument.startswith("["):
            yield f"{command} <{number}> is optional"
        if "..." in argument:
            yield f"{command} <{number}> repeats"


@pytest.mark.slow
def test_commands_flags_and_arguments():
    keeps("flags", [each for command in SURFACE["commands"] for each in usage(command)])


def test_policy_and_cycle_keys():
    schemas = {name: cyclegate("schema", name, code=0).json for name in ("policy", "cycle")}
    found = [key for name, schema in schemas.items() for key in keys(schema, name)]
    keeps("keys", [*found, *cyclegate("schema", "--json", code=0).json])


def test_the_variables_that_an_agent_receives(world):
    names = "CYCLE ATTEMPT MAX_USD MAX_TOKENS"
    script = f"""{FIX}; for name in {names}; do printenv CYCLEGATE_$name; done > src/given
    printenv CYCLEGATE_FEEDBACK && {costs(1)}"""
    hire(world, script, limits={"usd_per_cycle": 2.5, "tokens_per_cycle": 1000})
    given = world.git("show", f"{world.draft(build=AGENT)['commit']}:src/given")
    assert given.split() == ["fix", "1", "2.5", "1000"]
    assert world.status()["spending"]["usd"] == 1


def test_diagnostics_go_to_stderr_when_they_are_asked_for(world):
    assert world("status").err == ""
    assert "event=git" in world("status", env={"CYCLEGATE_DEBUG": "1"}).err


def test_answers_about_stored_cycles(stored):
    ask = Answers(stored.root)
    for line in ("status", "log", "log ruled", "audit", "adjudicate blocked"):
        ask(line)
    for name in ("by-agent", "ruled", "failed", "proposed", "blocked", "drafted", "nightly"):
        ask(f"review {name}")
    for line in ("review", "status nightly", "status failed", "schedule", "schedule --systemd"):
        ask(line)
    ask("audit --attest ruled")
    ask("audit --rerun ruled")
    stored.commit({"docs/y.md": "Not through a cycle.\n"})
    ask("audit --require HEAD~1..HEAD")
    keeps("answers about stored cycles", ask)


def test_answers_in_the_life_of_a_cycle(world):
    ask = Answers(world.root)
    ask("register", world.describe(build=None, attempts=1))
    world.write({"src/a.py": "VALUE = 2 # BROKEN\n"})
    for line in ("submit fix", "run", "logs fix", "retry fix"):
        ask(line)
    world.write({"src/a.py": "VALUE = 2\n"})
    world("submit", "fix")
    world.git("checkout", "src")
    digest = ask("run fix")["draft"]["digest"]
    ask("approve fix --digest 000000000000")
    ask("approve fix", "--digest", digest)
    ask("propose", world.describe("other"))
    for line in ("reject other --reason no", "withdraw other", "pause", "status", "resume"):
        ask(line)
    for line in ("retry fix", "status nobody", "status --no-such-flag", "register no.toml", "init"):
        ask(line)
    world.write({"cycles/newer.toml": "format = 999\n"})
    ask("register cycles/newer.toml")
    keeps("answers in the life of a cycle", ask)


def test_answers_while_setting_up(tmp_path):
    world = World(tmp_path)
    ask = Answers(tmp_path)
    ask("status")
    world.git("init", "-q")
    world.commit({"Makefile": "test:\n\ttrue\n"})
    for line in ("audit", "register x --title X --allow src --accept true", "init"):
        ask(line)
    world.policy(gate="true")
    for line in ("doctor", "demo demo"):
        ask(line)
    keeps("answers while setting up", ask)


def test_answers_of_the_checks_and_the_keys_of_their_files(world):
    """These files have no schema to print, so between them they use every key."""
    change = {"path": "src/a.py", "find": "1", "replace": "BROKEN"}
    judged = {"timeout": "1m", "expect": "fail", "matches": ".*"}
    patch = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-VALUE = 1\n+BROKEN\n"
    controls = [
        {"name": "a", "kind": "control", "check": "tests", **change, **judged},
        {"name": "b", "kind": "leave-alone", "run": "true", "change": FIX},
    ]
    mutants = [{"name": "c", "patch": patch}]
    evidence = [
        {"path": "brief.md", "sha256": "0" * 64},
        {"commit": world.head},
        {"test": "tests/test_a.py::test_a"},
    ]
    correction = {"date": "2026-03-31", "old_text": "It has 9 rooms.", "old_figure": "9 rooms"}
    claim = {"format": 1, "text": "It has 4 rooms.", "figure": "4 rooms", "evidence": evidence}
    claim["corrections"] = [{**correction, "conclusion_stands": True, "note": "Miscounted."}]
    claims = [
        {"id": "new", "status": "narrowed", "stated_in": ["mail.md"], **claim},
        {"id": "old", "status": "superseded", "superseded_by": "new", **claim},
    ]
    arms = [(arm, score, n) for score, arm in enumerate(("old", "new")) for n in range(8)]
    world.commit(
        {
            "checks/a.toml": 'format = 1\ncheck = "tests"\ntimeout = "1m"\n'
            f"controls = {toml(controls)}\nmutants = {toml(mutants)}\n",
            "knowledge/claims.json": json.dumps(claims),
            "brief.md": "The house has 4 rooms.\n",
            "mail.md": "Hello\n\nAsk Maria Jensen about its 9 rooms.\n",
            "trials.csv": "arm,task,score,split,cost\n"
            + "".join(f"{arm},t{n},{score},test,1\n" for arm, score, n in arms),
            "scores.csv": "arm,axis,check,score\n"
            + "".join(f"{arm},speed,c{n},{score}\n" for arm, score, n in arms),
        }
    )
    ask = Answers(world.root)
    ask("bundle docs --gap none --cost usd=1")
    world.write({"docs/extra.md": ""})
    for check in (
        "controls",
        "bundle docs",
        "claims",
        "published",
        "names mail.md --source brief.md",
        "numbers mail.md --source brief.md",
        "format mail.md --ban rooms",
        "gain trials.csv --baseline old --candidate new --split test",
        "scores scores.csv --control old",
    ):
        ask(f"check {check}")
    keeps("answers of the checks", ask)


def test_mcp_tools(world):
    if not find_spec("mcp"):
        lacking("the mcp extra")
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=CYCLEGATE, args=["-C", str(world.root), "mcp"], env=dict(os.environ)
    )
    world.register(build=None)
    world.write({"src/a.py": "VALUE = 2\n"})
    cycle = f'title = "Other"\nallow = ["docs/**"]\nacceptance.run = "{FIXED}"'
    calls = [
        ("policy", {}),
        ("propose", {"id": "other", "cycle": cycle}),
        ("dry_run", {"id": "fix", "only_allowed": True}),
        ("submit", {"id": "fix", "only_allowed": True}),
        ("status", {}),
        ("status", {"id": "fix"}),
        ("status", {"id": "nobody"}),
    ]

    async def session():
        found = []
        async with Client(server) as client:
            for tool in (await client.list_tools()).tools:
                found += keys(tool.input_schema, tool.name)
            for name, arguments in calls:
                answer = (await client.call_tool(name, arguments)).structured_content
                if "cycle_schema" in answer:
                    found += keys(answer.pop("cycle_schema"), "cycle_schema")
                found += fields(answer, f"{name} $")
        return found

    keeps("MCP tools", asyncio.run(session()))


@pytest.fixture
def page(stored):
    """Send a request to `serve`, and give the status and the body."""
    if not find_spec("flask"):
        lacking("the web extra")
    command = [CYCLEGATE, "serve", "--json"]
    with subprocess.Popen(command, cwd=stored.root, stdout=subprocess.PIPE, text=True) as server:

        def request(method, route, **form):
            headers = {
                "Origin": f"http://{url.netloc}",
                "Content-Type": "application/x-www-form-urlencoded",
            }
            connection = HTTPConnection(url.netloc, timeout=60)
            connection.request(method, url.path + route[1:], urlencode(form), headers)
            response = connection.getresponse()
            answer = response.status, response.read()
            connection.close()
            return answer

        try:
            announced = ""
            for line in server.stdout:
                announced += line
                if line.rstrip().endswith("}"):
                    break
            url = urlsplit(json.loads(announced)["url"])
            yield request
        finally:
            server.terminate()


def test_web_routes(stored, page):
    found = list(fields(json.loads(page("GET", "/cycles/drafted/live")[1]), "live $"))
    for line, form in (
        ("GET /", {}),
        ("HEAD /", {}),
        ("GET /cycles/drafted", {}),
        ("GET /cycles/drafted/live", {}),
        ("GET /cycles/nobody", {}),
        ("POST /cycles/proposed/accept", {}),
        ("POST /cycles/landed/reject", {"note": "No."}),
        ("POST /cycles/blocked/findings/9/benign", {"reason": "A colleague."}),
        ("POST /cycles/blocked/findings/1/real", {"reason": "A stranger."}),
        ("POST /cycles/drafted/approve", {"digest": "0" * 64}),
        ("POST /cycles/drafted/reject", {"note": "No."}),
    ):
        found.append(f"{line} answers {page(*line.split(), **form)[0]}")
    keeps("web routes", found)
    assert stored.status("proposed")["state"] == "registered"
    assert stored.status("drafted")["state"] == "rejected"


@pytest.fixture
def installed(world, tmp_path, monkeypatch):
    """The release's schedule for this repository, with stand-ins for crontab and systemctl."""
    stand_ins = {
        "crontab": 'if [ "$1" = -l ]; then cat "$HOME/crontab"; else cat > "$HOME/crontab"; fi',
        "systemctl": 'echo "$@" >> "$HOME/systemctl"',
    }
    (tmp_path / "bin").mkdir()
    for program, script in stand_ins.items():
        (tmp_path / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    root = world.root.resolve()
    name = "cyclegate-" + hashlib.sha256(bytes(root / ".git")).hexdigest()[:16]
    values = {"path": os.environ["PATH"], "home": os.environ["CYCLEGATE_HOME"], "root": root}
    texts = {
        kind: text.format(name=name, program=CYCLEGATE, **values)
        for kind, text in SURFACE["schedule"].items()
    }
    return name, texts


def assert_ticks(world, script):
    world.register()
    subprocess.run(
        ["/bin/sh", "-c", script], cwd=Path.home(), env={"HOME": Path.home()}, check=True
    )
    assert world.status()["state"] == "drafted"


def test_an_installed_crontab_line_ticks_and_can_be_replaced_or_removed(world, installed):
    line, crontab, other = installed[1]["crontab"], Path.home() / "crontab", "@yearly true"
    assert_ticks(world, line.split(maxsplit=5)[5])

    crontab.write_text(f"{line}\n{other}\n")
    new = world("schedule", "--install", "--every", "10m", "--json").json["crontab"]
    assert crontab.read_text().splitlines() == [new, other]

    crontab.write_text(f"{line}\n{other}\n")
    world("schedule", "--remove")
    assert crontab.read_text().splitlines() == [other]


def test_an_installed_timer_ticks_and_can_be_replaced_or_removed(world, installed):
    name, texts = installed
    assert_ticks(world, re.search(r'ExecStart=/bin/sh -c "(.*)"', texts["service"])[1])

    folder = World(Path.home() / ".config/systemd/user")
    units = {f"{name}.{kind}": texts[kind] for kind in ("service", "timer")}
    folder.write(units)
    world("schedule", "--systemd", "--install", "--every", "10m")
    assert sorted(os.listdir(folder.root)) == sorted(units)
    assert "0/10" in folder.read(f"{name}.timer")

    folder.write(units)
    world("schedule", "--systemd", "--remove")
    assert os.listdir(folder.root) == []
    assert f"disable --now {name}.timer" in (Path.home() / "systemctl").read_text()
