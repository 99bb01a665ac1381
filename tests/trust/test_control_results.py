import msgspec
import pytest

from cyclegate.config.expectations import Expectations
from cyclegate.config.parsing import parse
from cyclegate.errors import BadInput
from cyclegate.trust.control_results import (
    ControlResult,
    Controls,
    Count,
    Hunk,
    Kind,
    Part,
    Search,
    count,
)
from cyclegate.trust.verdicts import Verdict


def outcome(kind, **fields):
    return ControlResult(name="n", kind=kind, check="c", verdict=Verdict.FAIL, met=True, **fields)


def test_what_a_review_is_told():
    outcomes = (outcome(Kind.BLIND_SPOT), outcome(Kind.MUTANT), outcome(Kind.MUTANT, supplied=True))
    parts = (Part("a"), Part("b", Hunk(3, 0, 4, 2)), Part("c", Hunk(7, 1, 6, 0)))
    search = Search(witnessed=1, unwitnessed=parts, untried=2)
    controls = Controls(counts=count(outcomes), outcomes=outcomes, search=search)
    assert msgspec.json.decode(msgspec.json.encode(controls), type=Controls) == controls
    assert controls.sentences() == [
        "2 of 2 mutants caught, 1 of 1 known blind spot still missed.",
        "The work wrote 1 of the mutants itself.",
        "The checks are known to miss: n.",
        "No test covers a, b:4-5, c:7 (removed): every check still passes without each.",
        "The search for untested changes ran out of time, with 2 parts of the work still to try.",
    ]


@pytest.mark.parametrize(
    ("met", "sentence"),
    [(1, "The criterion fails if nothing is changed."), (0, "0 of 1 do-nothing control caught.")],
)
def test_a_built_in_control_is_only_reported_as_working_if_it_was_met(met, sentence):
    assert Controls(counts=(Count(Kind.DO_NOTHING, met, 1),)).sentences() == [sentence]


def test_a_files_check_is_a_default_that_either_key_overrides():
    text = """run = "all"
    timeout = 5
    mutants = [
        {name = "a", change = "x"},
        {name = "b", change = "x", run = "one", timeout = 9},
        {name = "c", change = "x", check = "lint"},
    ]"""
    found = [(each.run, each.check, each.timeout) for each in parse(Expectations, text, "f").each()]
    assert found == [("all", None, 5), ("one", None, 9), (None, "lint", 5)]


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "change = 'x'\npatch = 'y'",
        "path = 'a'\nfind = 'x'",
        "path = 'a'\nfind = ''\nreplace = 'x'",
        "path = '../a'\nfind = 'x'\nreplace = ''",
        "change = 'x'\nrun = 'y'\ncheck = 'z'",
        "change = 'x'\nexpect = 'error'",
        "change = 'x'\nkind = 'leave-alone'\nexpect = 'fail'",
        "change = 'x'\nnetwork = ['*']",
    ],
)
def test_an_expectation_that_makes_no_sense(keys):
    with pytest.raises(BadInput, match=r"^f: controls\[0\]"):
        parse(Expectations, f"[[controls]]\nname = 'n'\n{keys}", "f")
