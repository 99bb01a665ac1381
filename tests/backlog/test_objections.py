import pytest

from cyclegate.backlog.proposals import objections
from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import Layout
from cyclegate.config.parsing import parse
from cyclegate.config.policy import Policy
from cyclegate.errors import BadInput
from cyclegate.trust.bounds import OffLimits

RULES = {"gates": [{"name": "t", "run": "true"}], "agents": {"bot": {"run": "bot"}}}
OPEN = {"allow": ["src/**", "README.md"], "acceptance": [["pytest", "-q"]], "agents": ["bot"]}
CONTROL = {"name": "c", "path": "src/a", "find": "a", "replace": "b"}


def objected(proposals=OPEN, frozen=(), acceptance=None, **keys):
    criterion = {"run": "pytest -q src/t.py", **(acceptance or {})}
    cycle = Cycle(**{"title": "T", "allow": ["src/a/*.py"], "acceptance": criterion, **keys})
    policy = Policy(**RULES, proposals=proposals)
    found = objections(cycle, frozen, policy, OffLimits(Layout("")))
    return [each.partition(":")[0] for each in found]


def test_by_default_nothing_is_pre_approved():
    assert objected({}, build={"agent": "bot"}) == ["acceptance.run", "allow", "build.agent"]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"allow": ["src/**", "README.md"], "build": {"agent": "bot"}, "frozen": ["src/t.py"]},
        {"acceptance": {"run": ["pytest", "-q", "-k", "a or (b)"], "before": "pass"}},
        {"records": [{"path": "README.md", "append": "x"}], "controls": [CONTROL]},
    ],
)
def test_what_is_covered_has_no_objection(keys):
    assert objected(**keys) == []


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        ("allow", {"allow": ["**"]}),
        ("allow", {"allow": ["src/**", "srcs/a"]}),
        ("allow", {"allow": ["src*/a"]}),
        ("allow", {"allow": ["src/.gitattributes"]}),
        ("acceptance.run", {"acceptance": {"run": "pytest -q; id"}}),
        ("acceptance.run", {"acceptance": {"run": "pytest -q $(id)"}}),
        ("acceptance.run", {"acceptance": {"run": "pytest -q\nid"}}),
        ("acceptance.run", {"acceptance": {"run": "A=1 pytest -q"}}),
        ("acceptance.run", {"acceptance": {"run": "pytest -qq"}}),
        ("acceptance.run", {"acceptance": {"run": ["pytest"]}}),
        ("acceptance.files", {"frozen": ["setup.py"]}),
        ("acceptance.written", {"acceptance": {"written": ["setup.py"]}}),
        ("acceptance.network", {"acceptance": {"network": ["example.com"]}}),
        ("acceptance.pass_env", {"acceptance": {"pass_env": ["TOKEN"]}}),
        ("acceptance.drops", {"acceptance": {"drops": ["*"]}}),
        ("acceptance.timeout", {"acceptance": {"timeout": "11m"}}),
        ("build.timeout", {"build": {"agent": "bot", "timeout": "2h"}}),
        ("build.agent", {"build": {"agent": "other"}}),
        ("build.run", {"build": {"run": "pytest -q"}}),
        ("every", {"build": {"agent": "bot"}, "every": "1d"}),
        ("records", {"records": [{"path": "setup.py", "write": ""}]}),
        ("records", {"records": [{"path": "src/.gitignore", "append": "*"}]}),
        ("records.upsert", {"records": [{"path": "src/a.json", "upsert": "b.json"}]}),
        ("records[0].run", {"records": [{"path": "src/a", "run": "pytest -q"}]}),
        ("controls[0].run", {"controls": [{**CONTROL, "run": "id"}]}),
        ("controls[0].change", {"controls": [{"name": "c", "change": "id"}]}),
        ("controls[0].timeout", {"controls": [{**CONTROL, "timeout": "1d"}]}),
        ("mutants.file", {"mutants": {"file": "mutants.toml"}}),
    ],
)
def test_one_thing_outside_gives_one_objection(key, keys):
    assert objected(**keys) == [key]


@pytest.mark.parametrize("acceptance", ['["python3", "-m", "pytest"]', '["make && true"]', "[[]]"])
def test_a_start_that_would_admit_too_much_or_nothing_is_refused(acceptance):
    text = f'gates = [{{name = "t", run = "true"}}]\nproposals.acceptance = {acceptance}'
    with pytest.raises(BadInput, match=r"proposals\.acceptance\["):
        parse(Policy, text, "policy.toml")
