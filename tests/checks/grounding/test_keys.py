import json

import pytest

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.names import check_names
from cyclegate.checks.grounding.numbers import check_numbers

ITEM = Item(
    id="a",
    sources=("Dana runs a freight show in Goleta with 12 guests.\n",),
    output="It is in Goleta, CA. It has 13 guests on the Freight Hour.\n\n"
    "Victor Paz likes **FreightCast Weekly** at 5:30 p.m. on March 5, 2024.\n",
)


def keys(result):
    return {finding.text: finding.key[:16] for finding in result.findings}


def test_findings_keep_the_keys_under_which_the_first_release_stored_rulings():
    assert keys(check_names([ITEM])) == {
        "Freight Hour": "f5504c382c651ab6",
        "Victor Paz": "2eaa8a891f981769",
        "FreightCast Weekly": "d2e44d158673d4d1",
        "March": "99c21a3373c1ae3f",
    }
    released = {
        "13": "b0da861922917d09",
        "5:30 p.m.": "d42e6944911be0ff",
        "March 5, 2024": "b3646dc8fdbe30b7",
    }
    assert keys(check_numbers([ITEM])) == keys(check_numbers([ITEM], owners=True)) == released


@pytest.mark.slow
def test_a_ruling_that_was_stored_for_a_surname_applies_to_the_whole_name(world):
    """The ruling is as d06cb06 wrote it, when the finding's text was "Paz"."""
    key = "315558290afb2eb2c8cfc7258d179527259d43c292f4b11b923da51c5bbf8996"
    ruling = {"key": key, "ruling": "benign", "reason": "Our host"}
    rulings = json.dumps({"format": 1, "rulings": [ruling]})
    world.commit({"docs/brief.md": ITEM.sources[0], "knowledge/adjudications.json": rulings})
    world.policy(gate="cyclegate check names src/mail.md --source docs/brief.md")
    writes = "echo 'Victor Paz likes it.' > src/mail.md"
    world.draft(build=writes, accept="test -f src/mail.md")

    world("withdraw", "fix")
    world.register("other", build=writes.replace("Victor", "Hugo"), accept="test -f src/mail.md")
    assert world.run("other")["state"] == "blocked"
    assert ">>Hugo Paz<<" in world("adjudicate", "other").out
