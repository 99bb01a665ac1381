import pytest

from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.reproductions import has_new_failure, only_adds, runnable, silenced

PYTHON = """\
from shop import total

CASES = [1, 2]


@pytest.mark.parametrize(
    "n", CASES
)
def test_one(n):
    cents = total(n)
    assert cents


class TestShop:
    def test_two(self):
        assert total(2)
"""
JAVASCRIPT = """\
const { total } = require("../shop");
describe("shop", () => {
  it("adds", () => {
    expect(total(1)).toBe(1);
  });
});
"""
NEW = "def test_new():\n    assert total(3)\n\n"
METHOD = "    def test_two(self):\n"


@pytest.mark.parametrize(
    ("old", "find", "replace"),
    [
        (PYTHON, "class ", f"{NEW}class "),
        (PYTHON, "@pytest", f"@pytest.mark.parametrize(\n    'm', [3]\n)\n{NEW}@pytest"),
        (PYTHON, "total(2)\n", f"total(2)\n{NEW}"),
        (PYTHON, METHOD, f"    def test_three(self):\n        assert total(3)\n{METHOD}"),
        (PYTHON, "import total", "import (\n    tax,\n    total,\n)\nimport re"),
        (PYTHON, "\n", "\r\n"),
        (JAVASCRIPT, "  });\n", '  });\n  it("subtracts", () => {\n    expect(0);\n  });\n'),
        (JAVASCRIPT, "{ total }", "{ tax, total }"),
        ("1,2\n3,4", "3,4", "3,4\n5,6\n"),
        ("", "", NEW),
    ],
)
def test_new_tests_and_imports_may_be_added(old, find, replace):
    assert find in old and only_adds(old, old.replace(find, replace))


@pytest.mark.parametrize(
    ("old", "find", "replace"),
    [
        (PYTHON, "    assert cents\n", ""),
        (PYTHON, "assert cents", "assert cents or True"),
        (PYTHON, "    assert cents", "    return\n    assert cents"),
        (PYTHON, "    assert cents", "def unused(cents):\n    assert cents"),
        (PYTHON, "def test_one", "@pytest.mark.skip\ndef test_one"),
        (PYTHON, "def test_one", f"{NEW}def test_one"),
        (PYTHON, "class ", "@pytest.mark.xfail\nclass "),
        (PYTHON, METHOD, f"{METHOD}        return\n"),
        (PYTHON, METHOD, f"    @unittest.skip('')\n{METHOD}"),
        (PYTHON, "total(2)\n", f"total(2)\n{METHOD}        pass\n"),
        (PYTHON, "total(2)\n", "total(2)\ndef test_one():\n    pass\n"),
        (PYTHON, "total(2)\n", "total(2)\ntest_one = None\n"),
        (PYTHON, "[1, 2]\n", "[1, 2]\nCASES = []\n"),
        (PYTHON, "from shop", "from fake"),
        (JAVASCRIPT, "    expect", "    return;\n    expect"),
        (JAVASCRIPT, "  it(", "  it.skip("),
    ],
)
def test_an_existing_test_may_not_change_even_by_added_lines(old, find, replace):
    assert find in old and not only_adds(old, old.replace(find, replace))


@pytest.mark.parametrize(
    ("paths", "given"),
    [
        ("tests/__init__.py tests/data/test_x.json tests/test_x.py", "tests/test_x.py"),
        ("tests/cases.txt tests/rounding.rs", "tests/rounding.rs"),
        ("tests/cases.txt", "tests/cases.txt"),
    ],
)
def test_the_runner_is_given_tests_and_not_their_data(paths, given):
    assert runnable(paths.split()) == [given]


def listing(**marks):
    return Listing(tuple(Case(label=name, name=name, mark=mark) for name, mark in marks.items()))


def test_only_a_new_failure_reproduces_a_report():
    before = listing(red=Mark.FAILED, green=Mark.PASSED)
    assert has_new_failure(before, listing(red=Mark.FAILED, new=Mark.FAILED))
    assert not has_new_failure(before, listing(red=Mark.FAILED, green=Mark.FAILED, new=Mark.PASSED))


def test_a_test_that_turns_skipped_is_named():
    after = listing(a=Mark.SKIPPED, b=Mark.SKIPPED, c=Mark.SKIPPED)
    assert [case.name for case in silenced(listing(a=Mark.PASSED, b=Mark.SKIPPED), after)] == ["a"]
