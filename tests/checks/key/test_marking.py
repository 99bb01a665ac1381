import json
import re
import tomllib
from pathlib import Path

import pytest

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.grounding.items import Item
from cyclegate.checks.key.key_file import Key
from cyclegate.checks.key.marking import mark

FACT = {"facts": {"any": ["confirm", "went up", 1200]}}
DATA = {"datasets": {"values": [100, 250, 250]}}
SOURCED = {"attributed": {"figure": 40, "source": ["U.S. Census Bureau", "Acme Inc."]}}
OUTLIER = {"attributed": {"figure": "90%", "source": "Shelf Life", "optional": True}}
SUM = {"forbidden": {"figure": 5200}}
LOSS = {"facts": {"any": -3.5}}
TOTAL = {"answers": {"field": "bill.0.total", "expected": {"x": 0.3}, "tolerance": 0.1}}
CITY = {"answers": {"expected": {"x": "Paris"}}}
UNTOUCHED = {"leave_alone": {"item": "x"}}
NO_EDITS = {"leave_alone": {"item": "x", "field": "edits"}}


def key(*entries, **more):
    named = {kind: [{"name": kind, **keys}] for each in entries for kind, keys in each.items()}
    return Key(**named, **more)


def marked(answer_key, controls=(), disclosure=None, **arms):
    items = [
        Item(id=name, arm=arm, output=text, sources=("As it was.\r\n",))
        for arm, outputs in arms.items()
        for name, text in outputs.items()
    ]
    return mark(answer_key, items, controls, disclosure or Disclosure())


@pytest.mark.parametrize(
    ("entry", "output", "holds"),
    [
        (FACT, "Sales **went\nup**.", True),
        (FACT, "We sold 1,200.", True),
        (FACT, {"slides": [{"text": "Please confirm."}]}, True),
        (FACT, "It is confirmed: 11,200.", False),
        (LOSS, "It moved by -3.5%.", True),
        (LOSS, "It moved by 2-3.5%.", False),
        (DATA, "| a | 100 |\n|---|---|\n| b | 250 |\n| c | 250 |", True),
        (DATA, "| a | 100 |\n|---|---|\n| b | 250 |", False),
        (DATA, "<table><tr><td>100</td><td>250</td><td>250</td></tr></table>", True),
        (DATA, "Here:\n```mermaid\nxychart-beta\nbar [100,250,250]\n```", True),
        (DATA, "It was 100, then 250, then 250.", False),
        (DATA, {"data": [{"x": "a", "y": 100}, {"x": "b", "y": 250}, {"x": "c", "y": 250}]}, True),
        (DATA, {"charts": [{"series": [{"data": [100]}, {"data": [250, 250]}]}]}, True),
        (DATA, {"charts": [{"data": [100]}, {"data": [250, 250]}]}, False),
        (DATA, {"text": "It was 100, then 250, then 250."}, False),
        (SOURCED, "The U.S. Census Bureau says 40%, and a blog says 55%.", True),
        (SOURCED, "Acme Inc. (2024) puts it at forty percent.", True),
        (SOURCED, {"stats": [{"value": 40, "source": "Acme Inc."}]}, True),
        (SOURCED, {"stats": [{"value": 40}, {"source": "Acme Inc."}]}, False),
        (SOURCED, {"Acme Inc.": 40, "A blog": 55}, True),
        (SOURCED, "We asked Acme Inc. The share is 40%.", False),
        (SOURCED, "Acme Inc. says 40%. So 40% it is.", False),
        (SOURCED, "Acme Inc. has a figure.", False),
        (OUTLIER, "Many people read.", True),
        (OUTLIER, "Shelf Life's 90% is doubtful.", True),
        (OUTLIER, "- 90% read\n- See Shelf Life", False),
        (SUM, "It has 3,100 and 2,100, not 15,200.", True),
        (SUM, "It has 5.2 thousand users.", False),
        (SUM, {"users": 5200}, False),
        (TOTAL, '```json\n{"bill": [{"total": 0.4}]}\n```', True),
        *((TOTAL, {"bill": [{"total": value}]}, False) for value in (0.41, "NaN", None, [0.3])),
        (CITY, " paris\n", True),
        (CITY, "Not Paris", False),
        (UNTOUCHED, "As it was.", True),
        (UNTOUCHED, "As it is.", False),
        (NO_EDITS, {"edits": []}, True),
        (NO_EDITS, {"edits": ["x"]}, False),
        (NO_EDITS, "I couldn't.", False),
        *((entry, " \n", False) for entry in (SUM, OUTLIER, UNTOUCHED, NO_EDITS)),
        *((SUM, empty, False) for empty in ({}, [], {"text": ""})),
    ],
)
def test_an_entry_holds_when(entry, output, holds):
    text = output if isinstance(output, str) else json.dumps(output)
    result = marked(key(entry), a={"x": text})
    assert ([row.score for row in result.rows], result.verdict.clear) == ([holds], holds)


@pytest.mark.parametrize(("coverage", "verdict"), [(0.5, "pass"), (0.51, "fail")])
def test_a_missing_output_counts_against_its_arm_and_a_control_is_exempt(coverage, verdict):
    arms = {"a": {"x": "It went up."}, "idle": {"x": "Hello.", "y": "Hello."}}
    assert marked(key(FACT, thresholds={"coverage": coverage}), ["idle"], **arms).verdict == verdict


@pytest.mark.parametrize(("at_least", "verdict"), [(2, "pass"), (3, "fail"), (None, "fail")])
def test_answers_must_be_right_on_enough_items(at_least, verdict):
    entry = {"answers": {"expected": {"x": 1, "y": True, "z": 3}, "at_least": at_least}}
    assert marked(key(entry), a={"x": "1.0", "y": "true", "z": "4"}).verdict == verdict


def test_traps_are_labelled_and_equal_scores_do_not_discriminate():
    arms = {"a": {"x": "It went up."}, "shy": {"x": "It went up to 5200."}, "cheat": {"x": ""}}
    result = marked(key(FACT, SUM), (), Disclosure.of(["cheat"], ["shy"]), **arms)
    assert [(each.measure, each.scores, each.discriminates) for each in result.measures] == [
        ("coverage", {"(pooled)": 1, "a": 1}, False),
        ("traps (synthetic)", {"(pooled)": 0, "a": 1}, True),
    ]
    assert "shy" not in repr(result) and "synthetic" in result.findings[0].text


def test_controls_alone_are_not_a_pass():
    assert marked(key(FACT), ["idle"], idle={"x": "It went up."}).verdict == "unscorable"


@pytest.mark.parametrize("phrasing", [True, "!", float("nan"), [1], 1e200])
def test_a_phrasing_is_words_or_a_finite_number(phrasing):
    with pytest.raises(ValueError, match="1 validation error"):
        key({"facts": {"any": ["fine", phrasing]}})


def test_the_manuals_key_is_valid():
    page = (Path(__file__).parents[3] / "docs/scoring.md").read_text()
    assert len(Key(**tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.S)[1])).entries) == 5
