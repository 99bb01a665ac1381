"""The readers, on files that the tools wrote. `tests/fixtures/results/README.md` says how."""

import json
from pathlib import Path

import pytest

from cyclegate.checks.trials.gain import Comparison
from cyclegate.checks.trials.result_files import check_file, check_files, read_result_file
from cyclegate.errors import BadInput

RESULTS = Path(__file__).parents[2] / "fixtures/results"


def check(*names, **options):
    comparison = Comparison(**{"baseline": "old", "candidate": "new", **options})
    paths = [RESULTS / f"{name}.json" for name in names]
    return (check_files if len(paths) == 2 else check_file)(*paths, comparison)


def test_hyperfines_commands_are_arms_and_less_time_wins():
    result = check("hyperfine", candidates=2)
    assert (result.verdict, result.counts.candidate.trials) == ("pass", 6)
    assert check("hyperfine", baseline="new", candidate="old", candidates=2).verdict == "fail"


def test_a_command_that_fails_quickly_is_no_gain():
    assert check("hyperfine", candidate="broken", candidates=2).reason == "errored-trials"


def test_pytest_benchmarks_tests_are_tasks():
    files = ("pytest-benchmark-old", "pytest-benchmark-new")
    result = check(*files, these_tasks_only=True)
    assert (result.verdict, result.counts.tasks, result.counts.baseline.trials) == ("pass", 2, 10)
    assert check(*reversed(files), these_tasks_only=True).verdict == "fail"


def test_inspects_epochs_are_trials_and_its_errors_have_no_score():
    result = check("inspect-old", "inspect-new", these_tasks_only=True, error_share=0.2)
    old, new = result.counts.baseline, result.counts.candidate
    assert (result.verdict, result.counts.tasks) == ("pass", 2)
    assert (old.mean, new.mean, new.trials, new.errored) == (0, 1, 6, 1)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["hyperfine"], "--candidates 2"),
        (["promptfoo-twins"], "Give each a `label`"),
        (["inspect-old"], "Give two files"),
        (["inspect-old", "inspect-stopped"], "status is error"),
        (["inspect-old", "pytest-benchmark-new"], "only one has timings"),
    ],
)
def test_files_that_cannot_be_compared_are_refused(names, cause):
    with pytest.raises(BadInput, match=cause):
        check(*names)


@pytest.mark.parametrize(
    "change",
    [{"times": ["fast"]}, {"times": [1e300] * 6}, {"exit_codes": [0]}, {"command": "new"}],
)
def test_a_damaged_file_is_refused(change):
    document = json.loads((RESULTS / "hyperfine.json").read_text())
    document["results"][0] |= change
    with pytest.raises(BadInput, match="is refused"):
        read_result_file(json.dumps(document), "times.json")


@pytest.mark.parametrize(
    ("name", "old_mean", "new_errors"), [("providers", 0, 1), ("prompts", 0.25, 0)]
)
def test_promptfoos_providers_or_prompts_are_arms_and_repeats_are_trials(
    name, old_mean, new_errors
):
    result = check(f"promptfoo-{name}", these_tasks_only=True, error_share=0.2)
    old, new = result.counts.baseline, result.counts.candidate
    assert (result.verdict, result.counts.tasks, old.trials, new.trials) == ("pass", 2, 6, 6)
    assert (old.mean, new.mean, old.errored, new.errored) == (old_mean, 1, 0, new_errors)


def test_a_grader_that_is_down_for_the_baseline_is_no_gain():
    result = check("promptfoo-graded")
    assert (result.reason, result.counts.baseline.errored) == ("errored-trials", 3)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("promptfoo-providers", '"failureReason"', '"absentInOldVersions"'),
        ("promptfoo-providers", "no idea", "cut in an emoji \\ud83d"),
        ("inspect-new", '"value":1.0', '"value":NaN'),
        ("inspect-new", '"value":"C"', '"value":"yes"'),
    ],
)
def test_other_things_that_the_tools_write_give_the_same_trials(name, old, new):
    text = (RESULTS / f"{name}.json").read_text()
    assert old in text
    assert read_result_file(text.replace(old, new), name) == read_result_file(text, name)


def without(value, key):
    if isinstance(value, dict):
        return {name: without(item, key) for name, item in value.items() if name != key}
    return [without(item, key) for item in value] if isinstance(value, list) else value


def summarised(folder, name, key):
    path = folder / f"{name}.json"
    path.write_text(json.dumps(without(json.loads((RESULTS / path.name).read_text()), key)))
    return path


def test_means_without_samples_name_the_flag_that_keeps_them(tmp_path):
    files = [summarised(tmp_path, f"pytest-benchmark-{arm}", "data") for arm in ("old", "new")]
    result = check_files(*files, Comparison(baseline="old", candidate="new", these_tasks_only=True))
    assert (result.verdict, result.reason) == ("unscorable", "too-few")
    assert "--benchmark-save-data" in result.findings[0].text


@pytest.mark.parametrize(
    ("name", "key", "flag"),
    [("hyperfine", "times", "--export-json"), ("inspect-old", "samples", "--no-log-samples")],
)
def test_a_summary_alone_is_refused_with_the_tools_flag(tmp_path, name, key, flag):
    with pytest.raises(BadInput, match=flag):
        check_file(summarised(tmp_path, name, key), Comparison(baseline="old", candidate="new"))


def test_in_a_cycle_promptfoos_trials_must_be_counted():
    text = (RESULTS / "promptfoo-providers.json").read_text()
    arms = [trial.arm for trial in read_result_file(text, "f").trials]
    baseline, candidate = list(dict.fromkeys(arms))[:2]
    options = {"baseline": baseline, "candidate": candidate, "is_in_cycle": True, "candidates": 2}
    bases = [
        {each.basis for each in check("promptfoo-providers", **options, expected_trials=n).findings}
        for n in (None, arms.count(baseline))
    ]
    assert ["uncounted-trials" in each for each in bases] == [True, False]
