import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import cyclegate

FILES = {
    "a.md": "Zoë runs a freight show with 12 guests.",
    "b.md": "The studio of Harbourline seats 40 people.",
    "good.md": "We hear that Zoë has twelve guests at Harbourline, and 40 seats.",
    "bad.md": "We hear that Zoë\u2019s friend René has 13 guests.",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)


def check(line, code, **options):
    return cyclegate("check", *line.split(), code=code, **options)


def write_rows(*rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def flagged(result):
    return {item["id"]: [found["text"] for found in item["findings"]] for item in result["items"]}


@pytest.mark.parametrize("sources", ["--source a.md --source b.md", "--source a.md b.md --"])
def test_several_sources_and_several_outputs(sources):
    result = check(f"names --json {sources} good.md bad.md", 1).json
    assert flagged(result) == {"good.md": [], "bad.md": ["René"]}
    assert result["findings"] == result["items"][1]["findings"]


def test_an_output_is_never_taken_for_a_source():
    result = check("numbers --json --source a.md bad.md good.md", 1).json
    assert flagged(result) == {"bad.md": ["13"], "good.md": ["40"]}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_encodings_give_the_same_findings(encoding):
    clean = check("names --json --source a.md bad.md", 1).json
    for name in ("a.md", "bad.md"):
        Path(name).write_text(FILES[name], encoding=encoding)
    assert check("names --json --source a.md bad.md", 1).json == clean


def test_rows_carry_their_language_and_may_hold_json():
    write_rows(
        {"id": 1, "source": "12", "output": "zwölf oder dreizehn"},
        {"id": "fr", "source": {"n": 12}, "output": "douze", "lang": "fr-CA"},
        {"id": "chart", "source": "12", "output": {"data": [12, 14.5]}},
    )
    result = check("numbers --json --lang de --jsonl rows.jsonl", 1).json
    assert flagged(result) == {1: ["dreizehn"], "fr": [], "chart": ["14.5"]}


def test_the_report_is_left_for_the_driver():
    check("format --ban friend bad.md", 1, env={"CYCLEGATE_REPORT": "report.json"})
    report = json.loads(Path("report.json").read_text())
    assert (report["verdict"], flagged(report)) == ("needs-adjudication", {"bad.md": ["friend"]})


def test_a_clean_output_passes():
    check("numbers --source a.md --source b.md good.md", 0)
    check("format --body-words 5-20 good.md", 0)


def test_no_rows_is_no_pass():
    write_rows()
    assert check("names --json --jsonl rows.jsonl", 1).json["verdict"] == "unscorable"


ROW = {"id": "a", "source": "12", "output": "12"}


@pytest.mark.parametrize(
    "rows", [[{"id": "a", "output": "12"}], [ROW, ROW], [ROW | {"lang": "xx"}], [[ROW]]]
)
def test_a_bad_row_is_refused_by_its_line(rows):
    write_rows(*rows)
    error = check("numbers --json --jsonl rows.jsonl", 2).json["error"]
    assert f"line {len(rows)}," in error["message"]


@pytest.mark.parametrize(
    "line",
    [
        "names good.md",
        "names --source a.md",
        "names --source a.md ./a.md",
        "names --source a.md missing.md",
        "names --jsonl a.md good.md",
        "numbers --lang xx --source a.md good.md",
        "format good.md",
    ],
)
def test_bad_usage(line):
    assert check(f"{line} --json", 2).json["error"]["code"] == "bad-input"


def test_owners_adds_findings_and_counts_the_numbers_without_one():
    Path("a.md").write_text("name,goals\nAnn,3\nBo,4\n")
    Path("bad.md").write_text("Ann had 4 goals. There were 3 in all.")
    check("numbers --source a.md bad.md", 0)
    result = check("numbers --owners --source a.md bad.md --json", 1).json
    assert [(each["text"], each["basis"]) for each in result["findings"]] == [("4", "owner")]
    assert result["totals"]["unowned"] == 1


def test_the_measuring_script_scores_the_checks_beside_a_control():
    row = {"source": "Zoë runs a talk show each Monday"}
    write_rows(
        row | {"id": "a", "output": "We met Zoë and René.", "spans": [{"start": 15, "end": 19}]},
        row | {"id": "b", "output": "We met Zoë on Mondays.", "spans": []},
        {"id": "held out", "source": "Bo runs a art show", "output": "We met Ann.", "spans": []},
        {"lang": "de", "text": "zwölf", "values": [12]},
        {"lang": "de", "text": "zwölf", "values": [13]},
    )
    script = Path(__file__).parents[3] / "scripts" / "measure-grounding"
    out = subprocess.check_output([sys.executable, script, "rows.jsonl"], text=True)
    counts = [[word for word in line.split() if "/" in word] for line in out.splitlines()]
    assert counts[2:4] == [["(1/1)", "(0/1)", "(1/1)"], ["(1/2)", "(1/1)", "(1/1)"]]
    assert counts[-1] == ["(1/2)"]


@pytest.mark.parametrize("source", ["docs/x.md", "docs/new.md"])
@pytest.mark.slow
def test_work_that_adds_its_invention_to_a_source_waits_for_the_owner(world, source):
    world.commit({"src/mail.txt": "We have 12 guests.", "docs/x.md": "There are 12 guests.\n"})
    world.policy(gate="cyclegate check numbers --source docs/*.md -- src/mail.txt")
    build = f"echo 'We have 13 guests.' | tee -a {source} > src/mail.txt"
    world.register(allow=["**"], build=build, accept="grep -q 13 src/mail.txt")
    assert world.run()["state"] == "blocked"
    world("adjudicate", "fix", "--benign", 1, "--reason", "One more is coming.")
    assert world.run()["state"] == "drafted"
