import pytest

from cyclegate.checks.trials.readers import Mark, read_marks
from cyclegate.checks.trials.scores import Agreement, judge
from cyclegate.errors import BadInput


def arm(name, scores, axis="repair", **fields):
    return [Mark(name, axis, f"c{n}", score, **fields) for n, score in enumerate(scores)]


def card(marks, controls=("idle",), excluded=()):
    return judge(marks, controls, excluded)


def field(axis, name):
    return {standing.arm: getattr(standing, name) for standing in axis.arms}


@pytest.mark.parametrize(
    ("marks", "options", "reason"),
    [
        (arm("a", [1]), {"controls": ()}, "no-control"),
        (arm("a", [1]) + arm("idle", [0]), {"excluded": ["idle"]}, "no-control"),
        (arm("a", [1]) + arm("idle", [0]) + arm("a", [1], axis="harm"), {}, "no-floor"),
        (arm("a", [1]) + arm("idle", [None]), {}, "no-floor"),
        (arm("a", [None]) + arm("idle", [None]), {}, "nothing-scored"),
        (arm("idle", [1]), {}, "nothing-scored"),
    ],
)
def test_a_score_needs_a_floor(marks, options, reason):
    result = card(marks, **options)
    assert (result.verdict, result.reason) == ("unscorable", reason)


def test_a_high_score_that_doing_nothing_gets_is_shown_at_the_floor():
    [axis] = card(arm("a", [1] * 10 + [0]) + arm("idle", [1] * 10 + [0])).axes
    assert field(axis, "score")["a"] == field(axis, "floor")["a"] == pytest.approx(0.909, abs=1e-3)
    assert not field(axis, "above_floor")["a"]


def test_the_floor_is_the_best_control_on_each_axis():
    scores = {"harm": {"idle": 0.9, "boast": 0.2}, "repair": {"idle": 0, "boast": 0.4}}
    marks = [
        m for x in scores for a, s in (scores[x] | {"a": 0.5}).items() for m in arm(a, [s] * 6, x)
    ]
    axes = card(marks, controls=("idle", "boast")).axes
    assert [(x.floor_arm, field(x, "above_floor")["a"]) for x in axes] == [
        ("idle", False),
        ("boast", True),
    ]


def test_not_applicable_leaves_the_denominator():
    [axis] = card(arm("a", [1, 0, None, None]) + arm("idle", [0] * 4)).axes
    assert [field(axis, name)["a"] for name in ("score", "checks", "not_applicable")] == [0.5, 2, 2]


def test_an_axis_with_every_arm_at_the_top_is_a_gate():
    [axis] = card(arm("a", [1] * 8) + arm("idle", [1] * 8)).axes
    assert (axis.kind, field(axis, "rank")) == ("gate", {"a": None, "idle": None})


def test_an_order_that_the_sample_cannot_resolve_is_a_tie():
    [axis] = card(arm("a", [1] * 8) + arm("b", [1] * 7 + [0]) + arm("idle", [0] * 8)).axes
    assert field(axis, "rank") == {"a": 1, "b": 1, "idle": 3}
    assert field(axis, "tied") == {"a": True, "b": True, "idle": False}


def test_an_arm_that_ties_with_both_ends_joins_them():
    [axis] = card(arm("a", [1] * 8) + arm("b", [1, 0] * 4) + arm("idle", [0] * 8)).axes
    assert set(field(axis, "rank").values()) == {1}
    assert field(axis, "above_floor") == {"a": True, "b": False, "idle": False}


def test_judges_give_a_median_and_their_agreement():
    marks = [m for j, s in (("x", 1), ("y", 1), ("z", 0.25)) for m in arm("a", [s], judge=j)]
    [axis] = card(marks + arm("idle", [0])).axes
    assert (field(axis, "score")["a"], axis.agreement) == (1, Agreement(1, 1 / 3, 0.5))


def test_graders_are_never_merged():
    marks = [
        m for g, s in (("x", 1), ("y", 0.5)) for a in ("a", "idle") for m in arm(a, [s], grader=g)
    ]
    assert [(axis.grader, axis.floor) for axis in card(marks).axes] == [("x", 1), ("y", 0.5)]


def test_an_excluded_arm_leaves_every_count():
    marks = arm("a", [1, 1], cost=0.25) + arm("idle", [1, 1])
    whole, less = card(marks), card(marks + arm("cheat", [9, 0], cost=5), excluded=["cheat"])
    assert (less.axes, less.rows, less.costs) == (whole.axes, 4, {"a": 0.5})


@pytest.mark.parametrize("row", ["Idle,harm,c2,1,1", "idle,harm.,c2,1,1", "idle,harm,c1,1,0"])
def test_a_stray_spelling_or_a_repeated_trial_is_refused_with_its_row(row):
    with pytest.raises(BadInput, match=r"line 3: .*(looks like|duplicate)"):
        read_marks(f"arm,axis,check,trial,score\nidle,harm,c1,1,1\n{row}", "scores", ["idle"])


def test_a_lenient_judge_of_one_arm_gives_it_no_lead():
    marks = [m for a in ("a", "idle") for m in arm(a, [2] * 8, judge="strict")]
    [axis] = card(marks + arm("a", [5] * 8, judge="lenient")).axes
    assert field(axis, "rank") == {"a": 1, "idle": 1}
    assert not field(axis, "above_floor")["a"] and not axis.same_judges


def test_a_lead_with_the_judges_that_two_arms_share_still_counts():
    marks = arm("a", [4] * 8, judge="x") + arm("idle", [2] * 8, judge="x")
    [axis] = card(marks + arm("a", [5] * 8, judge="y")).axes
    assert field(axis, "rank") == {"a": 1, "idle": 2} and axis.discriminates


@pytest.mark.parametrize(
    ("score", "top", "kind"),
    [(2, None, "ranking"), (5, None, "gate"), (1, 5, "ranking"), (3, 3, "gate")],
)
def test_equal_scores_below_the_top_are_a_tie(score, top, kind):
    [axis] = judge(arm("a", [score] * 8) + arm("idle", [score] * 8), ["idle"], [], top).axes
    assert (axis.kind, axis.discriminates) == (kind, False)
    assert field(axis, "tied")["a"] == (kind == "ranking")
