import csv
import io
import json
from datetime import time

import pytest

from cyclegate.audit.query import moment
from tests.audit import scene


def steps(world, *args):
    return [(each["cycle"], each["step"]) for each in world("log", *args, "--json").json["events"]]


def test_a_commit_tells_who_registered_judged_and_approved(past):
    lines = scene.clone(past, "--bare")("log", "main", "--format", "jsonl").out.splitlines()
    events = {event["step"]: event for event in map(json.loads, lines)}
    assert {event["cycle"] for event in events.values()} == {"two"}
    assert events["register"]["actor"] == events["approve"]["actor"] == "owner@example.com"
    assert events["baseline"]["result"]["verdict"] == "fail"
    assert [result["verdict"] for result in events["verify"]["results"]] == ["pass", "pass"]


def test_trailers_alone_come_with_a_warning(past):
    past.commit({"src/evil.py": "x\n"}, scene.message(past, "HEAD~"))
    ran = past("log", "HEAD")
    assert ran.err and len(ran.out.splitlines()) == 1 + len(past.events("one"))


def test_filters(past):
    assert steps(past, "--path", "src/t*", "--actor", "Owner@example.com") == [
        ("two", "register"),
        ("two", "approve"),
    ]
    day = past.events("pr")[-1]["at"][:10]
    states = ("--state", "landed", "--state", "drafted")
    assert steps(past, "pr", *states, "--until", day) == [("pr", "draft"), ("pr", "land")]
    assert steps(past, "--since", "2999-01-01") == steps(past, "--until", "2001-01-01") == []


def test_no_cell_is_a_formula(past):
    rows = list(csv.DictReader(io.StringIO(past("log", "--format", "csv").out)))
    assert (len(rows), rows[0]["detail"]) == (len(past.events()), "'=1+1")


@pytest.mark.parametrize(
    ("args", "code"), [(["start"], 1), (["nothing"], 2), (["--since", "01/02/2026"], 2)]
)
def test_a_question_without_an_answer(past, args, code):
    assert "error" in past("log", *args, "--json", code=code).json


def test_a_day_is_whole_and_an_offset_counts():
    assert moment("2026-03-01", day_at=time.max) == "2026-03-01T23:59:59Z"
    assert moment("2026-03-01T00:30+01:00", day_at=time.max) == "2026-02-28T23:30:00Z"
