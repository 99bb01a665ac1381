import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.agents.model import Model
from tests.agents.scripted import AGENT, OWNER, costs, waits
from tests.programs import need, need_isolation
from tests.world import FIX, toml

MANUAL = (Path(__file__).parents[2] / "docs/scoring.md").read_text()
MACHINE = dict(os.environ)
OUTPUTS = {"zephyr": "Paris is the capital.", "vicuna": "Lyon is the capital."}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def commit_panel(world, agents, limits="", **keys):
    """Commit a panel of these agents on one pair of outputs."""
    need_isolation()
    rows = [{"id": 1, "arm": arm, "source": "France?", "output": t} for arm, t in OUTPUTS.items()]
    panel = {"outputs": "outputs.jsonl", "rubric": "Be right.", "judges": list(agents)}
    panel |= {"arms": {"zephyr": "Zeta", "vicuna": "llama"}, **keys}
    world.commit(
        {
            "outputs.jsonl": "\n".join(map(json.dumps, rows)),
            "panel.toml": "".join(f"{key} = {toml(value)}\n" for key, value in panel.items()),
        }
    )
    tables = "".join(f"[agents.{name}]\n{text}\n" for name, text in agents.items())
    world.policy(f"{tables}[limits]\n{limits}", top=OWNER)


def script(run, family="other"):
    return f"run = {toml(run)}\nfamily = {toml(family)}"


def recipe(host, model):
    """The manual's recipe, pointed at a local server."""
    need("llm")
    text = re.search(r"\[agents.mistral\]\n(.*?)```", MANUAL, re.DOTALL)[1]
    text = text.replace("https://", "http://").replace("api.mistral.ai", host)
    return text.replace("mistral-small-latest", model)


def light_client(host, model):
    """A judge that sends what the recipe does, without the seconds that `llm` takes to start."""
    program = f"""if True:
        import http.client, json, os, sys
        server = http.client.HTTPConnection("{host}")
        body = json.dumps(dict(model="{model}", prompt=sys.stdin.read()))
        key = dict(Authorization="Bearer " + os.environ["JUDGE_KEY"])
        server.request("POST", "/v1/chat/completions", body, key)
        print(json.load(server.getresponse())["choices"][0]["message"]["content"])"""
    return f'{script(["python3", "-c", program])}\nnetwork = ["{host}"]\npass_env = "JUDGE_KEY"'


def record(world):
    return [json.loads(line) for line in world.read("panel.verdicts.jsonl").splitlines()]


class Biased(Model):
    """The model `fair` picks the right answer, and any other picks the first."""

    def reply(self, request):
        self.requests.append(request)
        is_fair = json.loads(request)["model"] == "fair"
        is_second = is_fair and request.index("Lyon") < request.index("Paris")
        return f"I read both.\nVerdict: {'B' if is_second else 'A'}"


def test_the_llm_recipe_finds_a_planted_bias_and_pays_once(world):
    with Biased() as server:
        judges = {"fair": recipe(server.host, "fair"), "first": light_client(server.host, "first")}
        commit_panel(world, judges)
        for added in (4, 0):
            ran = world("panel", "panel.toml", "--json", env={"JUDGE_KEY": "made-up-key"})
            assert ran.json["added"] == added
        server.shutdown()
    assert (len(server.requests), server.credentials) == (4, {"Bearer made-up-key"})
    assert not re.search("zephyr|vicuna", "".join(server.requests))
    assert "made-up-key" not in world.read("panel.verdicts.jsonl")
    assert all(row["comment"].startswith("I read both.") for row in record(world))

    result = world("check", "panel", "panel.verdicts.jsonl", "--json").json
    seats = [(j["judge"], j["pairs"], j["flips"], j["dropped"]) for j in result["judges"]]
    assert seats == [("fair", 1, 0, False), ("first", 1, 1, True)]
    assert [(arm["arm"], arm["score"]) for arm in result["arms"]] == [("zephyr", 1), ("vicuna", 0)]


def test_a_judge_of_a_contestants_family_is_refused_before_anyone_is_asked(world):
    commit_panel(world, {"fine": script("echo A"), "kin": script("echo A", family="zeta")})
    assert world("panel", "panel.toml", "--json", code=1).json["error"]["code"] == "same-family"
    assert not (world.root / "panel.verdicts.jsonl").exists()


def test_a_judge_has_its_script_but_not_the_owners_files_or_objects(world):
    looks = f"ls; cat {world.root}/outputs.jsonl; git cat-file --batch-all-objects --batch"
    world.commit({"judge.sh": f"({looks}) 2>/dev/null | tr -cd '[:print:]'; echo; echo tie"})
    commit_panel(world, {"curious": script("sh judge.sh")})
    world("panel", "panel.toml")
    for row in record(world):
        assert "judge.sh" in row["comment"] and "zephyr" not in row["comment"]


def test_a_panel_stops_at_a_budget_resumes_and_shares_the_day_with_cycles(world):
    agents = {"judge": script(f"{costs(1)}; echo 'Score: 4'"), "bot": script(f"{costs(1)}; {FIX}")}
    keys = {"mode": "scores", "runs": 2, "judges": ["judge"]}
    commit_panel(world, agents, "usd_per_cycle = 3", **keys)
    stopped = world("panel", "panel.toml", "--json", code=1).json
    assert (stopped["added"], stopped["missing"], stopped["stops"][0]["code"]) == (3, 1, "budget")

    commit_panel(world, agents, "usd_per_day = 4", **keys)
    resumed = world("panel", "panel.toml", "--json").json
    assert (resumed["added"], resumed["cost"]["usd"], len(record(world))) == (1, 4, 4)
    world.register(build=AGENT)
    assert waits(world.run(code=None))[1:] == (0, "budget")


def test_a_failed_run_is_asked_again_and_an_unreadable_one_only_on_request(world):
    agent = script('test -n "$SAY" && echo "$SAY"') + '\npass_env = "SAY"'
    commit_panel(world, {"judge": agent})

    def errors(say, *options, code=0):
        world("panel", "panel.toml", *options, env={"SAY": say}, code=code)
        return [row["error"] for row in record(world)[::2]]

    assert errors("", code=3) == ["failed"]
    assert errors("Hmm.") == errors("tie") == ["failed", "unreadable"]
    world("check", "panel", "panel.verdicts.jsonl", code=1)
    assert errors("tie", "--retry") == ["failed", "unreadable", None]
    world("check", "panel", "panel.verdicts.jsonl")

    commit_panel(world, {"judge": script("echo another model")})
    world("panel", "panel.toml", code=2)


@pytest.fixture
def small_model():
    """Serve a real model on loopback, and return its host."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [need("transformers"), "serve", SMALL_MODEL, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen([*command, "--device=cpu", "--dtype=float32"], env=MACHINE) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.mark.model
def test_a_small_real_model_answers_through_the_recipe(world, small_model):
    commit_panel(world, {"small": recipe(small_model, f"{SMALL_MODEL} -o max_tokens 60")})
    ran = world("panel", "panel.toml", "--json", env={"JUDGE_KEY": "made-up-key"}).json
    rows = record(world)
    print(*(row["comment"] for row in rows), sep="\n---\n")
    assert (ran["added"], ran["missing"]) == (2, 0) and all(row["comment"] for row in rows)
    # So small a model may not give a verdict at all. If so, it must not get a say.
    result = world("check", "panel", "panel.verdicts.jsonl", "--json", code=None).json
    winners = {row["winner"] for row in rows}
    assert result["judges"][0]["errors"] == ran["unreadable"]
    assert (result["verdict"] == "pass") == (len(winners) == 1 and None not in winners)
