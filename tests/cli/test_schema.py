import functools
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from cyclegate.config.cycle import Cycle
from cyclegate.config.parsing import json_schema
from cyclegate.config.policy import Policy
from tests.programs import cyclegate

ROOT = Path(__file__).parents[2]
MINIMAL = {
    Policy: {"gates": [{"name": "t", "run": "true"}]},
    Cycle: {"title": "T", "allow": ["src"], "acceptance": {"run": "true"}},
}


@functools.cache
def validator(model):
    return jsonschema.Draft202012Validator(json_schema(model))


def verdicts(model, data):
    """Return whether the parser accepts the data, and whether the schema does."""
    try:
        parsed = bool(model.model_validate(data))
    except ValueError:
        parsed = False
    return parsed, validator(model).is_valid(data)


def test_the_command_prints_valid_schemas():
    both = cyclegate("schema", code=0).json
    assert cyclegate("schema", "cycle", "--json", code=0).json == both["cycle"]
    for name in ("policy", "cycle"):
        jsonschema.Draft202012Validator.check_schema(both[name])
    cyclegate("schema", "other", code=2)


@pytest.mark.parametrize(
    ("model", "keys", "is_valid"),
    [
        (Cycle, {"allow": "src", "after": "a", "every": 60, "build": {"run": ["make"]}}, True),
        (Cycle, {"records": {"path": "a.json", "upsert": {"id": 1}}}, True),
        (Policy, {"gates": {"name": "t", "run": "true", "timeout": "1h30m"}}, True),
        (Policy, {"workspace": {"sandbox": ["srt", "--"], "env": {"A": 1, "B": "b"}}}, True),
        (Policy, {"limits": {"usd_per_day": 5}, "proposals": {"acceptance": [["a", "b"]]}}, True),
        (Cycle, {"allow": []}, False),
        (Cycle, {"alow": ["src"]}, False),
        (Cycle, {"attempts": 0}, False),
        (Cycle, {"acceptance": {"run": "true", "before": "maybe"}}, False),
        (Policy, {"gates": []}, False),
        (Policy, {"format": 2}, False),
    ],
)
def test_the_schema_agrees_with_the_parser(model, keys, is_valid):
    assert verdicts(model, MINIMAL[model] | keys) == (is_valid, is_valid)


def test_the_schemas_accept_every_example_that_the_parser_does():
    pages = (path.read_text() for path in (ROOT / "docs").glob("*.md"))
    texts = [text for page in pages for text in re.findall(r"(?ms)^```toml\n(.*?)^```", page)]
    texts += [path.read_text() for path in (ROOT / "examples").rglob("*.toml")]
    found = [verdicts(model, MINIMAL[model] | tomllib.loads(t)) for t in texts for model in MINIMAL]
    assert (True, True) in found
    assert (True, False) not in found
