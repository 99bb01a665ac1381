import pytest

from tests.audit.scene import clone, codes, commit, cut_log, message, report, rewrite_log


def test_an_amended_tree(past):
    past.write({"src/two.txt": "other\n"})
    past.git("commit", "-qa", "--amend", "--no-edit")
    [fault] = past("audit", "--json", code=1).json["faults"]
    assert (fault["code"], fault["commit"], fault["cycle"]) == ("altered-commit", past.head, "two")


@pytest.mark.parametrize(
    "reword", [lambda text: f"Never {text}", lambda text: text.partition("\n")[0]]
)
def test_an_amended_message(past, reword):
    past.git("commit", "-q", "--amend", "-m", reword(message(past, "HEAD")))
    assert codes(past)[0] == "altered-commit"


@pytest.mark.parametrize(
    ("trailers", "code"),
    [
        ("Cyclegate-Cycle: one", "forged-trailer"),
        ("Cyclegate-Log: {log}", "forged-trailer"),
        ("Cyclegate-Cycle: nobody\nCyclegate-Log: {log}", "forged-trailer"),
        (f"Cyclegate-Cycle: one\nCyclegate-Log: {'1' * 40}", "unanchored"),
        ("Cyclegate-Cycle: one\nCyclegate-Log: {log}", "unapproved"),
        ("{copied}", "altered-commit"),
    ],
)
def test_a_forged_trailer(past, trailers, code):
    real = {"log": past.git("rev-parse", "cyclegate/log"), "copied": message(past, "HEAD~")}
    past.commit({"src/evil.py": "x\n"}, f"Look harmless\n\n{trailers.format(**real)}")
    assert codes(past) == codes(past, "start..main") == [code]


def test_a_draft_merged_by_hand(past):
    past.git("merge", "-q", "--ff-only", "draft")
    assert codes(clone(past)) == ["unapproved"]


def test_a_landing_that_the_branch_lost(past):
    past.git("reset", "-q", "--hard", "HEAD~")
    assert [(each.code, each.cycle) for each in report(past).faults] == [("lost-landing", "two")]
    assert codes(past, "start..main") == ["out-of-range"]


@pytest.mark.parametrize("part", ["tree", "parent", "message"])
def test_a_log_that_lands_another_commit_than_it_verified(past, part):
    cut_log(past, "two", "land")
    made = {"tree": "HEAD^{tree}", "parent": "HEAD~", "message": message(past, "HEAD")}
    made[part] = {"tree": "draft^{tree}", "parent": "start", "message": f"No{made['message']}"}[
        part
    ]
    forged = commit(past, made["tree"], [made["parent"]], made["message"])
    rewrite_log(past, lambda e: [*e[:-2], *(x | {"commit": forged} for x in e[-2:])], relink=True)
    past.git("reset", "-q", "--hard", forged)
    assert codes(past)[0] == "altered-commit"
