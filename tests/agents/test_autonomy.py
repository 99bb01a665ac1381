import pytest

from cyclegate.agents.autonomy import Containment, compute_ceiling
from cyclegate.agents.sessions import problems
from cyclegate.engine.project import parse_cycle, parse_policy
from cyclegate.errors import BadInput
from tests.world import toml

BUBBLEWRAP, NONE = Containment("bubblewrap", True, True), Containment("none", False, False)
GATE = {"name": "tests", "run": "make"}
CAPS = {"usd_per_cycle": 5, "tokens_per_cycle": 9}


def policy(agent=None, **changes):
    agents = {"bot": agent or {"run": "bot", "network": ["models.example"]}}
    keys = {"owner": "me@example.com", "gates": [GATE], "agents": agents, **changes}
    text = "".join(f"{key} = {toml(value)}\n" for key, value in keys.items() if value)
    return parse_policy(text.encode(), "policy.toml")


def cycle(agent="bot", network=()):
    acceptance = toml({"run": "make", "network": list(network)})
    text = f'title = "T"\nallow = "src"\nacceptance = {acceptance}\nbuild.agent = "{agent}"'
    return parse_cycle(text, "cycle.toml")


@pytest.mark.parametrize(
    ("changes", "sandbox", "rung", "remedy"),
    [
        ({}, BUBBLEWRAP, 7, None),
        ({"limits": CAPS}, BUBBLEWRAP, 9, None),
        ({"owner": None}, BUBBLEWRAP, 6, "set owner"),
        ({}, NONE, 5, "[workspace] sandbox"),
        ({"autonomy": {"private_data": False}}, NONE, 6, "[workspace] sandbox"),
        ({"gates": [GATE | {"network": ["a.example"]}]}, BUBBLEWRAP, 5, "the gate tests"),
        ({"fixers": [{"run": "fmt", "network": ["a.example"]}]}, BUBBLEWRAP, 5, "fixers.network"),
        ({"services": [{"name": "db", "run": "db"}], "limits": CAPS}, BUBBLEWRAP, 9, None),
        ({"agent": {"run": "bot", "network": ["*"]}}, BUBBLEWRAP, 5, "agents.bot.network"),
        (
            {"agent": {"run": "bot", "network": ["*"]}, "autonomy": {"untrusted_content": False}},
            *(BUBBLEWRAP, 7, None),
        ),
        ({"agent": {"preset": "codex", "args": ["-c", "web_search=live"]}}, BUBBLEWRAP, 5, "args"),
        ({"agent": {"preset": "claude", "network": ["gateway.example"]}}, BUBBLEWRAP, 7, None),
        (
            {"agent": {"preset": "claude", "network": ["api.anthropic.com", "notanthropic.com"]}},
            *(BUBBLEWRAP, 5, "agents.bot.network"),
        ),
    ],
)
def test_the_ceiling_is_the_lowest_failed_cap(changes, sandbox, rung, remedy):
    found = compute_ceiling(policy(**changes), "bot", sandbox, cycle())
    assert (found.rung, found.permits) == (rung, remedy is None)
    assert (remedy or "may build") in found.sentence


def test_a_criterion_with_a_network_is_a_way_out():
    assert compute_ceiling(policy(), "bot", BUBBLEWRAP, cycle(network=["a.example"])).rung == 5


@pytest.mark.parametrize(("declared", "permits"), [(7, False), (9, True)])
def test_a_declared_ceiling_must_be_the_real_one_even_with_an_override(declared, permits):
    declaring = policy(limits=CAPS, autonomy={"ceiling": declared, "override": "why"})
    assert compute_ceiling(declaring, "bot", BUBBLEWRAP).permits is permits


def test_a_cycle_must_name_an_agent_of_the_policy():
    assert problems(cycle(), policy()) == []
    assert problems(cycle("other"), policy())[0].startswith("build.agent: ")


@pytest.mark.parametrize(
    "agent",
    [
        {"network": []},
        {"preset": "clod"},
        {"preset": "claude", "run": "claude"},
        {"run": "bot", "model": "big"},
        {"run": "bot", "login": "/etc/shadow"},
        {"run": "bot", "login": "~/../other/key"},
        {"run": "bot", "usd_per_run": 0},
    ],
)
def test_a_malformed_agent_is_refused(agent):
    with pytest.raises(BadInput, match=r"agents\.bot"):
        policy(agent)


@pytest.mark.parametrize(
    ("preset", "hosts", "permits"),
    [
        ("claude", "bedrock-runtime.us-gov-west-1.amazonaws.com sts.amazonaws.com", True),
        ("claude", "gateway.example portal.sso.eu-west-1.amazonaws.com:443", False),
        ("claude", "us-east5-aiplatform.googleapis.com oauth2.googleapis.com", True),
        ("gemini", "cloudcode-pa.googleapis.com oauth2.googleapis.com", True),
        ("gemini", "storage.googleapis.com oauth2.googleapis.com", False),
        ("claude", "sts.s3-us-west-2.amazonaws.com sts.amazonaws.com", False),
        ("claude", "*.amazonaws.com", False),
    ],
)
def test_a_clouds_hosts_for_models_and_credentials_are_no_way_out(preset, hosts, permits):
    agent = {"preset": preset, "network": hosts.split()}
    assert compute_ceiling(policy(agent), "bot", BUBBLEWRAP).permits is permits
