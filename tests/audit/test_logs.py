import pytest

from cyclegate.audit import logs
from tests.audit.scene import (
    adds,
    clone,
    codes,
    cut_log,
    editing,
    place,
    report,
    rewrite_log,
)


def test_any_clone_will_do_and_nothing_is_written(past):
    detached = clone(past)
    detached.git("checkout", "-q", "--detach")
    detached.git("branch", "-D", "main")
    for world in (past, clone(past), clone(past, "--bare"), detached):
        before = world.git("for-each-ref"), world.git("count-objects", "-v")
        answer = world("audit", "--json").json
        assert (answer["verdict"], answer["faults"], answer["landings"]) == ("pass", [], 2)
        assert [(note["code"], note["cycle"]) for note in answer["notes"]] == [("not-merged", "pr")]
        assert (world.git("for-each-ref"), world.git("count-objects", "-v")) == before


def test_no_log(world):
    assert world("audit", "--json", code=1).json["error"]["code"] == "no-log"


def test_a_shallow_clone(past):
    without_log = clone(past, "--depth=1")
    assert without_log("audit", "--json", code=1).json["error"]["code"] == "shallow-clone"
    assert codes(clone(past, "--depth=1", "--no-single-branch"))[0] == "shallow-clone"


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(editing("open", "register", actor="other@example.com"), id="edited"),
        pytest.param(lambda events: events[:-3] + events[-2:], id="dropped"),
        pytest.param(lambda events: [*events[:-2], events[-1], events[-2]], id="reordered"),
        pytest.param(editing("open", "draft", state="landed"), id="another state"),
        pytest.param(
            editing("open", "draft", subject="open: land -> landed"), id="another subject"
        ),
    ],
)
def test_a_damaged_event_whatever_the_cache_says(past, change):
    report(past), past("status")
    rewrite_log(past, change)
    assert codes(past) == ["damaged-log"]


def test_a_skipped_step_in_a_relinked_log(past):
    verify = place(past, "open", "verify")
    rewrite_log(past, lambda events: events[:verify] + events[verify + 1 :], relink=True)
    assert codes(past) == ["damaged-log"]


def test_a_wholly_rewritten_log_loses_its_anchors(past):
    rewrite_log(past, editing("one", "register", actor="other@example.com"), relink=True)
    assert codes(past)[:2] == ["unanchored", "unanchored"]


def test_a_truncated_log_loses_its_anchors(past):
    cut_log(past, "two", "approve")
    assert codes(past) == ["truncated-log"]
    cut_log(past, "one", "land")
    assert codes(past) == ["unanchored"]


def test_past_the_last_anchor_a_remote_copy_tells(past):
    past.git("update-ref", "refs/remotes/origin/cyclegate/log", "cyclegate/log~2")
    assert codes(past) == []
    past.git("update-ref", "refs/remotes/origin/cyclegate/log", "cyclegate/log")
    rewrite_log(past, editing("open", "register", actor="other@example.com"), relink=True)
    assert codes(past) == ["rewritten-log"]
    past.git("update-ref", "refs/heads/cyclegate/log", "origin/cyclegate/log~1")
    assert codes(past) == ["truncated-log"]


def test_a_driver_killed_before_it_logged_the_landing(past):
    cut_log(past, "two", "intend")
    assert codes(past) == ["interrupted"]


def test_each_clone_has_its_own_log(past):
    other = clone(past)
    other.git("config", "cyclegate.log", "laptop")
    other.draft("open", **adds("open"))
    other.approve("open")
    found = report(other)
    assert [log.tip.name for log in found.logs] == [
        "origin/cyclegate/log",
        "cyclegate/log-laptop",
    ]
    assert (found.faults, len(found.matches)) == ([], 3)
    events = other("log", "HEAD", "--json").json["events"]
    assert {event["log"] for event in events} == {"cyclegate/log-laptop"}


def test_a_branch_that_only_begins_like_the_log_is_none(past):
    past.git("branch", "cyclegate/logging-fix")
    assert codes(past) == []


@pytest.mark.parametrize("size", [7, 49])
def test_pages_join_up(past, monkeypatch, size):
    monkeypatch.setattr(logs, "PAGE_EVENTS", size)
    found = report(past)
    assert (found.faults, found.events) == ([], len(past.events()))
