import unicodedata

import pytest

from cyclegate.config import limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.parsing import parse, text_of
from cyclegate.config.policy import Policy
from cyclegate.errors import BadInput

CYCLE = '''title = "Mend the caf\u00e9"
goal = """Two
lines."""
allow = ["src/caf\u00e9/**"]

[acceptance]
run = "make test"
files = ["tests/a.py"]
'''
POLICY = 'format = 1\n[[gates]]\nname = "tests"\nrun = "make test"\n'


def read(data, model=Cycle):
    return parse(
        model, text_of(data if isinstance(data, bytes) else data.encode(), "f.toml"), "f.toml"
    )


@pytest.mark.parametrize(
    "saved",
    [
        *(CYCLE.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CYCLE.replace("\n", "\r\n"),
        CYCLE.replace('["src/caf\u00e9/**"]', '"./src/caf\u00e9/"'),
        CYCLE.replace('["tests/a.py"]', "'.\\tests\\a.py'"),
        CYCLE.replace("src/caf\u00e9", unicodedata.normalize("NFD", "src/caf\u00e9")),
    ],
    ids=range(8),
)
def test_a_file_is_the_same_however_it_was_saved(saved):
    assert read(saved) == read(CYCLE)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("allow", "alow", ["'alow'", "'allow'"]),
        ("files", "flies", ["acceptance", "'files'"]),
        ('["src/caf\u00e9/**"]', "[]", ["allow", "empty"]),
        ('["src/caf\u00e9/**"]', '["../x"]', ["allow[0]", "'../x'"]),
        ('"tests/a.py"', '"tests\\table.py"', ["acceptance.files[0]", "backslash"]),
        ('"tests/a.py"', '"src\\a.py"', ["line 8", "single quotes"]),
        ('run = "make test"', 'run = " "', ["acceptance.run", "empty"]),
        ('run = "make test"', "", ["acceptance.run", "missing"]),
        ("files", 'timeout = "soon"\nfiles', ["acceptance.timeout", "90s"]),
        ("files", 'before_matches = "("\nfiles', ["acceptance.before_matches"]),
        ("files", 'before = "red"\nfiles', ["acceptance.before", "'fail'"]),
        ("title = ", "title =\xa0", ["line 1", "no-break space"]),
        ("allow", "attempts = true\nallow", ["attempts", "whole number"]),
        ("allow", "attempts = 0\nallow", ["attempts", "1"]),
        ("allow", "format = 2\nallow", ["format 2", "Upgrade"]),
        ("allow", 'records = [{path = "a"}]\nallow', ["records[0]", "append"]),
        ("allow", 'records = [{path = "a", upsert = {x = 1}}]\nallow', ["upsert", "id"]),
        ("allow", "x = " + "[" * 5000 + "]" * 5000 + "\nallow", ["nested"]),
        ("allow", "x" + ".x" * 100_000 + " = 1\nallow", ["nested"]),
        ("allow", "#" * limits.CONFIG_BYTES + "\nallow", ["too large"]),
    ],
    ids=range(20),
)
def test_a_bad_file_is_refused_with_its_key_and_the_fix(old, new, named):
    with pytest.raises(BadInput) as caught:
        read(CYCLE.replace(old, new))
    assert all(word in caught.value.message for word in ["f.toml", *named]), caught.value.message


@pytest.mark.parametrize(
    "text",
    [
        "format = 1\n",
        "gates = []\n",
        POLICY + POLICY.partition("\n")[2],
        POLICY + 'protect = ["x"]\n',
        POLICY + '[workspace]\nsandbox = "bwrap"\n',
        POLICY.replace("format = 1", "format = 0"),
    ],
)
def test_a_policy_that_would_check_less_than_it_says_is_refused(text):
    assert read(POLICY, Policy).gates[0].timeout == 600
    with pytest.raises(BadInput):
        read(text, Policy)
