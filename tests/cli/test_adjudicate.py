import json

import pytest

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.review.wording import marked
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Finding
from tests.findings import add_gate, block
from tests.terminal import terminal

RULINGS = "knowledge/adjudications.json"


@pytest.fixture
def world(world):
    add_gate(world)
    return world


def rule(world, *flags, name="mail", code=0):
    return world("adjudicate", name, *flags, "--json", code=code).json


def waiting(world, name="mail"):
    found = rule(world, name=name)["findings"]
    return {each["number"]: each["finding"]["sentence"] for each in found if not each["ruling"]}


def test_benign_rulings_land_with_the_draft_and_hold_until_the_sentence_changes(world):
    block(world, text="Zed met Zed.")
    listing = world("adjudicate", "mail", code=0).out
    assert "1. >>Zed<< met Zed." in listing and "2. Zed met >>Zed<<." in listing

    log = world.events()
    for flags in (
        ("--benign", 1),
        ("--benign", 1, "--reason", " "),
        ("--benign", 1, "--benign", 3, "--reason", "x"),
        ("--benign", 1, "--real", 1, "--reason", "x"),
    ):
        rule(world, *flags, code=2)
    assert world.events() == log

    assert rule(world, "--benign", 2, "--reason", "A friend.")["state"] == "blocked"
    assert rule(world, "--benign", 1, "--reason", "The same.")["state"] == "bounded"
    draft = world.run("mail")["draft"]

    kept = json.loads(world.git("show", f"{draft['commit']}:{RULINGS}"))["rulings"]
    assert [(each["finding"]["place"], each["reason"], each["by"]) for each in kept] == [
        (8, "A friend.", "owner@example.com"),
        (0, "The same.", "owner@example.com"),
    ]
    assert all(each["at"] for each in kept)
    verdicts = [each for each in world.events() if each["step"] != "register"]
    assert "Zed" not in json.dumps(verdicts)
    assert "benign, by owner@example.com: A friend." in world("review", "mail").out

    world.approve("mail")
    world.draft()
    assert "block" not in world.steps()
    world.register("edit", build="printf 'Zed hit Zed.' > src/mail.txt", accept="grep -r hit src")
    world.run("edit")
    assert waiting(world, "edit") == {1: "Zed hit Zed.", 2: "Zed hit Zed."}


def test_one_real_finding_fails_and_a_number_never_means_another_finding(world):
    block(world, build='echo "Zed, Zed $CYCLEGATE_ATTEMPT" > src/mail.txt', attempts=2)
    rule(world, "--benign", 1, "--real", 2, "--reason", "Only one exists.")
    status = world.run("mail")
    assert (status["state"], status["reason"]["code"]) == ("blocked", "gate-failed")
    assert waiting(world) == {3: "Zed, Zed 2", 4: "Zed, Zed 2"}

    rule(world, "--benign", 3, "--real", 4, "--reason", "Still.")
    status = world.run("mail", code=1)
    assert (status["state"], status["reason"]["code"]) == ("failed", "gate-failed")


def test_a_ruling_can_be_corrected_until_the_cycle_lands(world):
    block(world, text="Zed.", attempts=1)
    rule(world, "--benign", 1, "--reason", "A friend.")
    world.run("mail")
    world.approve("mail", "--no-wait")

    assert rule(world, "--real", 1, "--reason", "A stranger.")["draft"] is None
    assert world.run("mail", code=1)["reason"]["code"] == "gate-failed"

    rule(world, "--benign", 1, "--reason", "A friend.")
    assert world.run("mail")["state"] == "drafted"
    assert world.steps("mail").count("attempt") == 1
    world.approve("mail")
    [kept] = json.loads(world.read(RULINGS))["rulings"]
    assert kept["ruling"] == "benign"
    assert rule(world, "--real", 1, "--reason", "x", code=1)["error"]["code"] == "wrong-state"


def test_the_work_cannot_rule_on_itself(world):
    key = Finding(text="Zed", sentence="Zed", place=0, rule="zed/1").key
    forged = {"format": 1, "rulings": [{"key": key, "ruling": "benign", "reason": "Trust me."}]}
    build = f"echo Zed > src/a.txt; mkdir knowledge; echo '{json.dumps(forged)}' > {RULINGS}"
    reason = world.refusal(build=build, accept="test -f src/a.txt", allow=["**", RULINGS])
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", [RULINGS])


def test_findings_that_only_the_staged_tree_has_are_ruled_on_and_land(world):
    block(world, text="Clean.", records=[{"path": "notes/log.txt", "append": "Thank Zed.\n"}])
    assert "+Thank Zed." in world("review", "mail").out
    with terminal(world, "adjudicate", "mail") as screen:
        assert ">>Zed<<" in screen.until("[q] quit")
        screen.type("b")
        screen.until("Why is it benign?")
        screen.type("He helped.\n")
        screen.end()
    assert world.status("mail")["state"] == "staged"
    status = world.run("mail")
    assert (status["state"], status["attempts"]) == ("drafted", 1)
    assert RULINGS in world.changed(status["draft"]["commit"])


def test_a_crash_after_the_last_ruling_leaves_no_cycle_stuck(world):
    block(world)
    log = Project.find(world.root).log
    rulings = (
        Ruling(key=log.read()["mail"].decision.unruled[0], ruling="benign", reason="Known."),
    )
    log.append("mail", ev.Adjudicate(rulings=rulings))
    assert rule(world)["state"] == "bounded"
    assert world.steps("mail")[-3:] == ["block", "adjudicate", "unblock"]


@pytest.mark.parametrize(
    ("sentence", "place", "parts"),
    [
        ("a Z b Z", 6, ("a Z b ", "Z", "")),
        ("a Z b Z", -2, ("a Z b ", "Z", "")),
        ("a Z", 0, ("a ", "Z", "")),
        ("elsewhere", None, ("elsewhere ", "Z", "")),
        ("", -1, ("", "Z", "")),
    ],
)
def test_a_finding_is_marked_whatever_its_check_said_of_its_place(sentence, place, parts):
    assert marked(Finding(text="Z", sentence=sentence, place=place)) == parts
