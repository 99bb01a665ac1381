"""The quick tier catches most of the mutants."""

import re
import subprocess
import sys

import pytest

from tests import quick


def collect(*arguments):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments]
    done = subprocess.run(command, cwd=quick.ROOT, capture_output=True, text=True, check=True)
    return done.stdout


def test_every_mutant_has_its_text_and_its_test_files():
    """This finds in a moment what `cyclegate check controls` would take half an hour to."""
    stale = []
    for mutant in quick.mutants():
        source = (quick.ROOT / mutant["path"]).read_text()
        files = re.findall(r"tests/\S+\.py", mutant["run"])
        if source.count(mutant["find"]) != 1 or not all((quick.ROOT / f).exists() for f in files):
            stale.append(mutant["name"])
    assert stale == []


@pytest.mark.slow
def test_the_quick_tier_has_the_tests_of_four_mutants_in_five():
    """`cyclegate check controls` shows that the tests which a mutant names do catch it."""
    caught = re.search(r"These tests catch (\d+) of", collect("--quick"))[1]
    assert int(caught) >= 0.8 * len(quick.mutants())


@pytest.mark.slow
def test_a_mutants_tests_are_those_that_pytest_selects(request):
    mine = [item for item in request.session.items if item.path == request.path]
    expression = "(Pytest_Selects or four_mutants) and not tier"
    named = quick.named_by({"run": f"pytest -xq tests/test_quick.py -k '{expression}'"}, mine)
    listed = collect("tests/test_quick.py", "-k", expression).split()
    assert [item.nodeid for item in named] == [word for word in listed if "::" in word]
    assert named == [request.node]
