"""Protected manifests that the owner grants to one cycle."""

import pytest

from cyclegate.config.layout import Layout
from cyclegate.trust.bounds import OffLimits, grants
from tests.world import FIX

PROTECT = ["**/deps.txt", "conftest.py"]
TOP = 'protect = ["**/deps.txt"]\ngrantable = ["**/deps.txt"]'
BUMP = f"{FIX}; echo 2 > src/deps.txt"


@pytest.mark.parametrize(
    ("allow", "grantable", "path", "is_open"),
    [
        ("a/deps.txt", "**/deps.txt", "a/deps.txt", True),
        ("a/deps.txt", "**/deps.txt", "b/deps.txt", False),
        ("**/deps.txt", "**/deps.txt", "a/deps.txt", False),
        ("a", "**", "a/deps.txt", False),
        ("conftest.py", "**/deps.txt", "conftest.py", False),
        ("gates/deps.txt", "**", "gates/deps.txt", False),
    ],
)
def test_a_grant_needs_an_exact_path_that_the_policy_offers(allow, grantable, path, is_open):
    closed = OffLimits(Layout(""), PROTECT, granted=grants([allow], PROTECT, [grantable]))
    assert (closed.why(path) is None) is is_open


def test_a_granted_manifest_is_drafted_and_flagged(world):
    world.policy(top=TOP)
    draft = world.draft(build=BUMP, allow=["src/**", "src/deps.txt"])
    assert "src/deps.txt" in world.changed(draft["commit"])
    flagged = world("review", "fix", "--json").json["second_look"]
    assert [each["paths"] for each in flagged if each["kind"] == "granted"] == [["src/deps.txt"]]


def test_a_proposal_cannot_grant_itself_a_manifest(world):
    proposals = '[proposals]\nallow = ["src/**"]\nacceptance = [["grep"]]'
    keys = {"build": None, "accept": ["grep", "2", "src/a.py"], "allow": ["src/**", "src/deps.txt"]}
    world.policy(proposals, top='protect = ["**/deps.txt"]')
    assert world("propose", world.describe(**keys), "--json").json["state"] == "registered"
    world.policy(proposals, top=TOP)
    later = world("propose", world.describe("later", **keys), "--json", code=None).json
    assert later["state"] == "proposed"
    world.write({"src/a.py": "VALUE = 2\n", "src/deps.txt": "2\n"})
    world("submit", "fix")
    reason = world.run(code=None)["reason"]
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/deps.txt"])
