import pytest

from cyclegate.checks.trials.gain import Amount, Comparison, judge
from cyclegate.checks.trials.readers import Trial, read_trials
from cyclegate.errors import BadInput


def one_task(old, new, trials=10, task="t", **fields):
    return [
        Trial(arm, task, float(trial < wins), **fields)
        for arm, wins in (("old", old), ("new", new))
        for trial in range(trials)
    ]


def tasks(count, old=2, new=8, prefix="t", **fields):
    return [t for n in range(count) for t in one_task(old, new, task=f"{prefix}{n}", **fields)]


def ask(trials, **options):
    return judge(trials, Comparison(baseline="old", candidate="new", **options))


def outcome(trials, **options):
    result = ask(trials, **options)
    return result.verdict, result.reason


def test_one_task_passes_for_this_task_only():
    result = ask(one_task(4, 9))
    assert (result.verdict, result.test, result.scope) == ("pass", "fisher", "this task only")
    assert result.effect == pytest.approx(0.5) and result.interval.low < 0.5 < result.interval.high


@pytest.mark.parametrize(("old", "new"), [(4, 5), (5, 9), (9, 4), (0, 0), (10, 10)])
def test_a_gain_within_chance_fails(old, new):
    assert outcome(one_task(old, new)) == ("fail", "not-significant")


def test_several_tasks_count_once_each_however_many_trials_one_has():
    result = ask(one_task(0, 500, trials=500) + tasks(5, old=5, new=4))
    assert (result.verdict, result.test, result.p_value) == ("fail", "sign-flip", 0.5)


@pytest.mark.parametrize(
    ("candidates", "attempt", "k"), [(1, 0, 1), (1, 1, 1), (1, 3, 3), (2, 0, 2), (4, 2, 8)]
)
def test_k_counts_candidates_and_attempts(candidates, attempt, k):
    result = ask(one_task(4, 9), candidates=candidates, attempt=attempt)
    assert (result.k, result.level, result.verdict.clear) == (k, 0.05 / k, k == 1)


@pytest.mark.parametrize("task_count", [1, 6])
def test_lower_is_better_turns_the_test_round(task_count):
    timings = [
        Trial(arm, str(task), seconds + trial / 10)
        for arm, seconds in (("old", 12), ("new", 10))
        for task in range(task_count)
        for trial in range(5)
    ]
    faster = ask(timings, lower_is_better=True)
    assert (faster.verdict, faster.effect) == ("pass", pytest.approx(2))
    assert ask(timings).verdict == "fail"
    assert ask(one_task(9, 4), lower_is_better=True).p_value == ask(one_task(4, 9)).p_value


def test_a_task_in_two_splits_is_unscorable_whichever_is_asked_for():
    trials = tasks(6, split="test") + tasks(1, split="train")
    assert outcome(trials) == outcome(trials, split="test") == ("unscorable", "split-overlap")
    assert ask(trials).p_value is None


def test_only_the_named_split_is_tested():
    trials = tasks(9, split="train") + tasks(6, old=5, new=5, prefix="held", split="test")
    assert (ask(trials, split="train").verdict, ask(trials, split="test").verdict) == (
        "pass",
        "fail",
    )
    with pytest.raises(BadInput, match="test, train"):
        ask(trials, split="dev")


def test_two_inputs_under_one_label_are_unscorable():
    trials = [*tasks(6, input_sha256="aa"), Trial("new", "t3", 1, input_sha256="bb")]
    assert outcome(trials) == ("unscorable", "mislabelled")
    assert [finding.item for finding in ask(trials).findings] == ["t3"]


def test_errors_are_not_zeros():
    errors = [Trial("old", "t", None)] * 2
    result = ask(one_task(9, 18, trials=18) + errors)
    baseline = result.counts.baseline
    assert (result.verdict, baseline.errored, baseline.mean) == ("pass", 2, 0.5)
    assert outcome(one_task(0, 10) + errors) == ("unscorable", "errored-trials")
    assert outcome(one_task(0, 10) + errors, error_share=0.2) == ("pass", None)


def test_an_arm_that_never_ran_is_unscorable_at_any_share():
    trials = [Trial("old", "t", None), Trial("new", "t", 1)]
    assert outcome(trials, error_share=1) == ("unscorable", "too-few")


@pytest.mark.parametrize(
    ("few", "enough", "k", "advice"),
    [
        (tasks(4), tasks(5), 1, "at least 5 tasks"),
        (tasks(6), tasks(7), 4, "at least 7 tasks"),
        (one_task(0, 2, trials=2), one_task(0, 3, trials=3), 1, "at least 3 trials"),
        (one_task(0, 4, trials=4), one_task(0, 5, trials=5), 4, "at least 5 trials"),
    ],
)
def test_too_few_says_how_many_would_do(few, enough, k, advice):
    assert outcome(few, candidates=k) == ("unscorable", "too-few")
    assert advice in ask(few, candidates=k).findings[0].text
    assert outcome(enough, candidates=k) == ("pass", None)


def test_a_candidate_cannot_win_by_skipping_tasks():
    skipped = [Trial("old", f"hard{n}", 1) for n in range(3)]
    assert outcome(tasks(9) + skipped) == ("unscorable", "unpaired-tasks")
    result = ask(tasks(9) + skipped[:1])
    assert (result.verdict, result.counts.tasks, result.counts.tasks_left_out) == ("pass", 9, 1)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"alpha": 5}, {"alpha": float("nan")}, {"candidates": 0}, {"error_share": 10}],
)
def test_an_invalid_setting_is_refused(options):
    with pytest.raises(BadInput):
        ask(tasks(6), **options)


def timings(*pairs, trials=5):
    return [
        Trial(arm, f"t{task}", seconds * (1 + trial / 100))
        for task, pair in enumerate(pairs)
        for arm, seconds in zip(("old", "new"), pair, strict=True)
        for trial in range(trials)
    ]


@pytest.mark.parametrize(("attempt", "tries", "k"), [(1, 4, 8), (3, 2, 6), (0, 0, 2)])
def test_k_counts_every_try(attempt, tries, k):
    result = ask(tasks(9), candidates=2, attempt=attempt, tries=tries)
    assert (result.k, result.measurement.k) == (k, k)


@pytest.mark.parametrize(
    ("new", "least", "reason"),
    [
        (99.9999, "0", None),
        (99.9999, "1%", "too-small"),
        (99.9999, "0.01", "too-small"),
        (95, "5%", None),
        (95, "5.1%", "too-small"),
        (95, "5", None),
    ],
)
def test_a_gain_can_be_too_small(new, least, reason):
    trials = timings(*[(100, new)] * 6)
    assert ask(trials, lower_is_better=True, min_gain=Amount.parse(least, "")).reason == reason


@pytest.mark.parametrize("text", ["", "%", "-1", "nan", "inf%", "5 s", "0,5"])
def test_an_invalid_amount_is_refused(text):
    with pytest.raises(BadInput, match="--min-gain"):
        Amount.parse(text, "--min-gain")


@pytest.mark.parametrize(
    ("most", "regressed"),
    [(None, []), ("0", ["t0", "t1"]), ("10%", ["t0"]), ("3000%", []), ("4", ["t1"])],
)
def test_one_tasks_regression_is_shown_and_can_be_capped(most, regressed):
    trials = timings((0.1, 3.1), (100, 105), *[(100, 50)] * 10)
    result = ask(trials, lower_is_better=True, max_regression=most and Amount.parse(most, ""))
    assert [(f.basis, f.item) for f in result.findings] == [
        ("task-regressed", t) for t in regressed
    ]
    assert (result.worst_task.task, result.verdict.clear) == ("t0", not regressed)


def test_the_candidates_errors_can_count_against_it():
    def errors(arm, count):
        return [Trial(arm, "t", None)] * count

    trials = one_task(2, 18, trials=18) + errors("new", 2)
    assert outcome(trials) == ("pass", None)
    assert outcome(trials, count_errors=True) == ("fail", "more-errors")
    assert outcome(trials + errors("new", 9), count_errors=True) == ("fail", "more-errors")
    assert outcome(trials + errors("old", 2), count_errors=True) == ("pass", None)


def test_a_few_tasks_can_be_tested_for_themselves():
    trials = timings(*[(9 * n, n) for n in range(1, 5)], trials=30)
    assert outcome(trials, lower_is_better=True) == ("unscorable", "too-few")
    result = ask(trials, lower_is_better=True, these_tasks_only=True)
    assert (result.verdict, result.scope) == ("pass", "these tasks only")
    assert 0 < result.interval.low < result.effect < result.interval.high
    assert outcome(timings((1, 2), (1, 2), trials=1), these_tasks_only=True)[1] == "too-few"


def test_tasks_of_unlike_sizes_are_shuffled_separately():
    # Of the 3 x 6 ways to shuffle the two tasks, only the observed one is as good.
    first = [Trial("old", "a", 1), Trial("old", "a", 2), Trial("new", "a", 3)]
    second = [Trial(arm, "b", 900 + n) for n, arm in enumerate(["old", "old", "new", "new"])]
    result = ask(first + second, these_tasks_only=True, alpha=0.1)
    assert result.p_value == pytest.approx(1 / 18, abs=0.007)


@pytest.mark.parametrize(("ran", "reason"), [(6, "wrong-count"), (20, None), (21, "wrong-count")])
def test_the_count_of_trials_must_be_the_expected_one(ran, reason):
    assert ask(tasks(ran), expected_trials=200).reason == reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("arm\ttask\tscore\nold\tt\t900\nnew\tt\t1.200", "line 3: .* or a thousands mark"),
        ("arm,task,score,errors\nold,t,1,0\nnew,t,0,timeout", "line 3: the column `errors`"),
        ("arm,task,score\nold,t,1\nnew,t,2\nold,Total,7", 'line 4: the task "Total"'),
        ("arm,task,score\nold,a,1\nold,b,2\nnew,a,2\nold,Mean,1.5", 'line 5: the task "Mean"'),
        ("arm,task,score\nold,parse,1\nnew,Parse,2", 'line 3: the task "Parse" looks like'),
        ("arm,task,score,error\nold,t,900,\nnew,t,9", "line 3: the last row is cut short"),
    ],
)
def test_a_misleading_table_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        read_trials(text, "trials.csv", ("old", "new"), 1)


def test_an_honest_table_may_resemble_a_misleading_one():
    text = "arm\ttask\tscore\terrors\nold\tsort\t0.125\t0\nold\tsum\t1.200\nnew\tsum\t1"
    assert [t.score for t in read_trials(text, "t", ("old", "new"), 1)] == [0.125, 1.2, 1]


def read(last_row, candidates=1):
    text = f"arm,task,trial,score,error\nold,t,1,0,\nnew,t,1,1,\n{last_row}"
    return read_trials(text, "trials.csv", ("old", "new"), candidates)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("new,t,2,NaN,", 'score "NaN"'),
        ("new,t,2,,", "it has no score"),
        ("old,t,1,1,", "it is a duplicate of line 2"),
        ("nwe,t,2,1,", 'the arm "nwe" is unknown'),
    ],
)
def test_a_bad_trial_is_refused_with_its_row(row, cause):
    with pytest.raises(BadInput, match=f"line 4: {cause}"):
        read(row)


def test_another_candidate_may_be_in_the_file_once_k_counts_it():
    assert read("other,t,1,1,", candidates=2)[-1].arm == "other"


@pytest.mark.parametrize("score", ["0", "", "NaN"])
def test_an_errored_trial_has_no_score_whatever_its_cell_says(score):
    assert read(f"new,t,2,{score},timeout")[-1].score is None
