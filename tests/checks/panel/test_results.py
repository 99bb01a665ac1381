import json
import random

import pytest

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.panel.results import cohens_kappa, fleiss_kappa, judge
from cyclegate.checks.panel.verdicts import read_verdicts
from cyclegate.errors import BadInput

STEADY, FLIP = ("new", "new"), ("new", "old")


def pairs(name, winners, **fields):
    """A judge's rows, given the winners of each item in both orders."""
    return [
        {"item": item, "judge": name, "first": first, "second": second, "winner": winner, **fields}
        for item, both in enumerate(winners)
        for (first, second), winner in zip([("new", "old"), ("old", "new")], both, strict=False)
    ]


def result(rows, **disclosure):
    verdicts = read_verdicts("\n".join(map(json.dumps, rows)), "verdicts")
    return judge(verdicts, 0.2, Disclosure(**{k: frozenset(v) for k, v in disclosure.items()}))


def scores(panel):
    return {each.arm: each.score for each in panel.arms}


@pytest.mark.parametrize(
    ("winners", "expected"),
    [
        ([STEADY] * 4 + [FLIP], (5, 1, None)),
        ([STEADY] * 3 + [FLIP], (4, 1, "flips")),
        ([("tie", "tie"), ("tie", "new")], (2, 1, "flips")),
        ([STEADY, ("new", None), (None, None)], (1, 0, None)),
        ([(None, None)], (0, 0, "no-answers")),
        ([("new",), ("new",)], (0, 0, "one-order")),
    ],
)
def test_a_judge_that_flips_too_often_loses_its_seat(winners, expected):
    panel = result(pairs("x", winners))
    [seat] = panel.judges
    assert (seat.pairs, seat.flips, seat.reason) == expected
    assert (seat.dropped, panel.reason) == ((True, "no-judge") if seat.reason else (False, None))


def test_only_seated_judges_and_complete_pairs_count():
    rows = pairs("fair", [STEADY, STEADY, ("old", None)]) + pairs("first", [FLIP] * 3)
    assert scores(result(rows)) == {"new": 1, "old": 0}


def test_scores_give_a_median_and_an_unreadable_one_is_no_score():
    given = {"x": 1, "y": 4, "z": 5, "mute": None}
    panel = result([{"item": 1, "judge": j, "arm": "new", "score": s} for j, s in given.items()])
    assert (scores(panel), [seat.errors for seat in panel.judges]) == ({"new": 4}, [0, 0, 0, 1])


@pytest.mark.parametrize(
    ("second", "questions", "reason"),
    [
        (STEADY, 2, None),
        (("new", None), 2, "withheld"),
        ((), 2, "withheld"),
        (STEADY, 4, "withheld"),
    ],
)
def test_a_result_is_withheld_until_enough_raters_have_answered(second, questions, reason):
    panel = result(pairs("x", [STEADY], raters=2, questions=questions) + pairs("y", [second]))
    assert (panel.reason, bool(panel.arms), bool(panel.items)) == (reason, not reason, not reason)


def test_an_excluded_arm_leaves_the_flips_and_a_pooled_one_loses_its_name():
    rows = pairs("x", [STEADY])
    rows += json.loads(json.dumps(pairs("x", [FLIP])).replace("old", "cheat"))
    assert result(rows).reason == "no-judge"
    panel = result(rows, excluded=["cheat"], pooled=["old"])
    assert scores(panel) == {"new": 1, "(pooled)": 0} and "old" not in repr(panel)


def test_agreement_is_between_seated_judges_and_between_one_judges_runs():
    same, other = [STEADY] * 4, [STEADY] * 3 + [("old", "old")]
    rows = pairs("x", same) + pairs("x", other, run=2) + pairs("y", same) + pairs("z", [FLIP] * 4)
    panel = result(rows)
    assert (panel.agreement.method, panel.agreement.kappa) == ("cohen", 1)
    assert [seat.self_agreement and seat.self_agreement.kappa for seat in panel.judges] == [
        0.5,
        None,
        None,
    ]
    assert result(rows + pairs("w", other)).agreement.method == "fleiss"


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"item": 2, "winner": "newer"},
        {"item": 2, "second": "new"},
        {"item": 2, "judge": "X"},
        {"item": 2, "rubric_sha256": "b"},
        {"item": 2, "format": 2},
    ],
)
def test_a_repeated_or_stray_row_is_refused(change):
    rows = pairs("x", [STEADY], rubric_sha256="a")
    with pytest.raises(BadInput):
        result([*rows, rows[0] | change])


def test_kappa_agrees_with_statsmodels():
    from statsmodels.stats import inter_rater

    draw = random.Random(1)
    for raters in (2, 2, 2, 3, 4, 7):
        truths = [draw.randrange(5) for _ in range(40)]
        ratings = [
            [draw.choice([t, t, draw.randrange(2 + r % 4)]) for r in range(raters)] for t in truths
        ]
        counts, _ = inter_rater.aggregate_raters(ratings)
        assert fleiss_kappa(ratings) == pytest.approx(inter_rater.fleiss_kappa(counts))
        if raters == 2:
            table, _ = inter_rater.to_table(ratings)
            assert cohens_kappa(ratings) == pytest.approx(inter_rater.cohens_kappa(table).kappa)
    assert cohens_kappa([[1, 1]] * 3) is fleiss_kappa([[1, 1, 1]] * 3) is None
