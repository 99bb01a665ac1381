import json

import pytest

from tests.programs import cyclegate

ARMS = ("--baseline", "old", "--candidate", "new")
ROWS = [
    {"arm": arm, "task": "t", "trial": trial, "score": trial < wins, "cost": 0.5}
    for arm, wins in (("old", 4), ("new", 9))
    for trial in range(10)
]


@pytest.fixture
def trials(tmp_path):
    path = tmp_path / "trials.jsonl"
    path.write_text("\n".join(map(json.dumps, ROWS)))
    return path


def test_the_report_is_the_json_result(trials, tmp_path):
    env = {"CYCLEGATE_REPORT": str(tmp_path / "report"), "CYCLEGATE_ATTEMPT": "0"}
    result = cyclegate("check", "gain", trials, *ARMS, "--json", env=env, code=0).json
    assert result == json.loads((tmp_path / "report").read_text())
    assert (result["verdict"], result["findings"], result["k"]) == ("pass", [], 1)
    assert (round(result["p_value"], 4), result["counts"]["candidate"]["cost"]) == (0.0286, 5)


def test_a_second_attempt_must_clear_a_higher_bar(trials):
    ran = cyclegate("check", "gain", trials, *ARMS, env={"CYCLEGATE_ATTEMPT": "2"}, code=1)
    assert ran.out.startswith("fail") and "K = 2" in ran.out and "this task only" in ran.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheet_gives_the_same_result(trials, encoding):
    rows = [f"{r['arm']};t;{r['trial']};{str(r['score']).upper()};0,50 €" for r in ROWS]
    sheet = "\r\n".join(["Résultats", "", "Arm;Task;Trial;Score;Cost", *rows, ";;;;"])
    exported = cyclegate("check", "gain", "-", *ARMS, stdin=sheet.encode(encoding), code=0)
    assert exported.out == cyclegate("check", "gain", trials, *ARMS).out


@pytest.mark.parametrize(("candidate", "attempt"), [("best", "1"), ("old", "1"), ("new", "x")])
def test_bad_usage_exits_2(trials, candidate, attempt):
    options = ("--baseline", "old", "--candidate", candidate, "--json")
    ran = cyclegate("check", "gain", trials, *options, env={"CYCLEGATE_ATTEMPT": attempt}, code=2)
    assert ran.json["error"]["code"] == "bad-input"
