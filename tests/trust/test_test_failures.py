"""How a new test fails, read from what the real runners write."""

import subprocess
import sys

import pytest

from cyclegate.trust.reports import parse_report
from cyclegate.trust.test_edits import lost_lines, weakened
from cyclegate.trust.test_failures import HowItFailed, Manner, how_they_failed
from tests.programs import need

REPORT = "ratio(1, 0) raises ZeroDivisionError. Also, 2 plus 3 is 5. Please add a function halve."
SHOP = """\
import json
class Oops(Exception): pass
def ratio(a, b): return a / b
def load(): return json.loads("{")
def oops(): raise Oops()
"""
PYTHON = {
    "assertion": ("def test_it(): assert shop.ratio(4, 2) == 3", Manner.ASSERTION, ""),
    "unraised": (
        "def test_it():\n  with pytest.raises(ValueError): shop.ratio(1, 1)",
        Manner.ASSERTION,
        "",
    ),
    "named": ("def test_it(): shop.ratio(1, 0)", Manner.NAMED_ERROR, "ZeroDivisionError"),
    "library": ("def test_it(): shop.load()", Manner.UNNAMED_ERROR, "JSONDecodeError"),
    "custom": ("def test_it(): shop.oops()", Manner.UNNAMED_ERROR, "Oops"),
    "own": ("def test_it(): 1 / 0", Manner.OWN_ERROR, "ZeroDivisionError"),
    "argument": ("def test_it(): shop.ratio(1, 2, 3)", Manner.OWN_ERROR, "TypeError"),
    "syntax": ("def test_it(:", Manner.NEVER_RAN, ""),
    "fixture": ("def test_it(missing): pass", Manner.NEVER_RAN, ""),
    "typo": ("from shop import plus", Manner.NEVER_RAN, ""),
    "request": ("from shop import halve", Manner.MISSING_FEATURE, "halve"),
    "option": ("shop.ratio(4, 2, halve=True)", Manner.MISSING_FEATURE, "halve"),
    "importing": ("shop.ratio(1, 0)", Manner.NAMED_ERROR, "ZeroDivisionError"),
}
SCRIPT = {
    "assertion": ("assert.equal(shop.ratio(4, 2), 3)", Manner.ASSERTION, ""),
    "own": ("shop.rati(4, 2)", Manner.OWN_ERROR, "TypeError"),
    "project": ("shop.load()", Manner.UNNAMED_ERROR, "SyntaxError"),
}


def manners(folder, names):
    cases = parse_report((folder / "report.xml").read_bytes(), roots=[str(folder)]).tests
    paths = [path.name for path in folder.iterdir()]
    found = {}
    for name in names:
        own = [case for case in cases if case.failed and f"test_{name}" in case.label]
        assert own, name
        found[name] = how_they_failed(own, REPORT, paths, lambda path: "test" in path)
    return found


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_pytest(tmp_path, monkeypatch, style):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "shop.py").write_text(SHOP)
    for name, (code, _, _) in PYTHON.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest, shop\n{code}\n")
    options = ["--junitxml=report.xml", "--continue-on-collection-errors", f"--tb={style}"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True)
    assert manners(tmp_path, PYTHON) == {n: HowItFailed(*each[1:]) for n, each in PYTHON.items()}


def test_node(tmp_path):
    shop = "exports.ratio = (a, b) => a / b;\nexports.load = () => JSON.parse('{');\n"
    lines = ["const { test } = require('node:test'), assert = require('node:assert');"]
    lines.append("const shop = require('./shop.js');")
    lines += [f"test('test_{name}', () => {{ {code} }});" for name, (code, _, _) in SCRIPT.items()]
    (tmp_path / "shop.js").write_text(shop)
    (tmp_path / "shop.test.js").write_text("\n".join(lines))
    options = ["--test", "--test-reporter=junit", "--test-reporter-destination=report.xml"]
    subprocess.run([need("node"), *options], cwd=tmp_path, capture_output=True)
    assert manners(tmp_path, SCRIPT) == {n: HowItFailed(*each[1:]) for n, each in SCRIPT.items()}


OLD = """\
from shop import tax

@cases([(1, 0)])
def test_tax(price, due):
    # Round down.
    assert tax(price) == due

def helper():
    return 1
"""


@pytest.mark.parametrize(
    ("old", "new", "is_weaker"),
    [
        ("import tax", "import add, tax", False),
        ("(1, 0)", "(1, 0), (5, 1)", False),
        ("== due\n", "== due\n    assert tax(0) == 0\n", False),
        ("Round down", "Truncate", False),
        ("return 1", "return 2", False),
        (" == due", "", True),
        ("==", ">=", True),
        ("    assert", "    return\n    assert", True),
        ("def helper", "def test_tax():\n    pass\n\ndef helper", True),
    ],
)
def test_which_edits_weaken_a_test(old, new, is_weaker):
    assert weakened(OLD, OLD.replace(old, new), ["test_tax"]) == (
        {"test_tax"} if is_weaker else set()
    )


def test_only_added_lines_can_be_lost():
    assert lost_lines(b"a\n", b"a\nb\nc\n", b"  b\n") == [b"c"]
