import re

import pytest

from cyclegate.engine.project import parse_policy
from cyclegate.errors import BadInput
from cyclegate.git.repository import Repository
from cyclegate.onboarding import templates
from cyclegate.onboarding.recipes import Survey, recognise
from tests.world import World

NPM = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}}'


@pytest.fixture
def recipes(tmp_path):
    def of(files):
        world = World(tmp_path)
        world.git("init", "-q")
        world.write(files)
        return recognise(Survey(Repository.find(tmp_path)))

    return of


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({"package.json": '{"scripts": {"test": "echo \\"no test\\" && exit 1"}}'}, []),
        ({"package.json": "[]"}, []),
        ({"package.json": NPM.encode("utf-16")}, ["npm test"]),
        ({"package.json": NPM, "tools/test_release.py": ""}, ["npm test"]),
        ({"Makefile": "test := 1\nlatest:\n\tcc a.c\n.PHONY: test\n"}, []),
        ({"Makefile": "test:\n\t@echo TODO\n"}, []),
        ({"Makefile": "all check: a.out\r\n\t./a.out\r\n"}, ["make check"]),
        ({"Makefile": "test:\n\t$(GO) test ./...\n", "go.mod": ""}, ["go test ./..."]),
        ({"Makefile": "test:\n\t./e2e\n", "go.mod": ""}, ["make test", "go test ./..."]),
    ],
)
def test_the_gates_are_those_that_would_run_tests(recipes, files, gates):
    assert [recipe.gate.run for recipe in recipes(files)] == gates


def test_a_manifest_that_cannot_be_read_is_named(recipes):
    with pytest.raises(BadInput, match=r"^package\.json can't be read"):
        recipes({"package.json": "{"})


def test_pins_are_protected_where_nothing_would_install_them(recipes):
    [recipe] = recipes({"test_a.py": "", "requirements.txt": "", "poetry.lock": ""})
    assert (recipe.share, recipe.setup) == ((), "")
    assert {"requirements.txt", "poetry.lock"} <= set(recipe.manifests)


def test_the_commented_examples_are_a_valid_policy_for_every_ecosystem_at_once(recipes):
    files = dict.fromkeys(["test_a.py", "uv.lock", "Cargo.toml", "go.mod", "go.sum"], "")
    found = recipes(files | {"package.json": NPM})
    text = templates.policy(found, [recipe.gate for recipe in found], owner=None)
    policy = parse_policy(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text).encode(), "the policy")
    assert [gate.name for gate in policy.gates] == ["pytest", "npm", "cargo", "go"]
    assert not any(gate.network for gate in policy.gates)
    assert policy.controls.do_nothing and policy.limits.usd_per_day and policy.owner
    assert list(policy.agents) == list(policy.proposals.agents) == ["claude"]
