import json

import pytest

from tests.world import FIX


def test_all_four_kinds_of_record(world):
    world.commit({"CHANGES": b"old\r\nlast", "list.json": '[\n    {"id": "a", "n": 1}\n]\n'})
    records = [
        {"path": "CHANGES", "append": "new\n"},
        {"path": "docs/new/v.txt", "write": "2\n"},
        {"path": "docs/out.txt", "run": "cat src/a.py docs/new/v.txt; echo noise >&2; touch stray"},
        {"path": "list.json", "upsert": {"id": "a", "n": 2}},
        {"path": "list.json", "upsert": "src/b.json"},
    ]
    world.draft(build=f"""{FIX}; echo '{{"id": "b"}}' > src/b.json""", records=records)
    landed = world.approve()["landed"]["commit"]
    assert (world.root / "CHANGES").read_bytes() == b"old\r\nlast\r\nnew\r\n"
    assert world.read("docs/out.txt") == "VALUE = 2\n2\n"
    assert json.loads(world.read("list.json")) == [{"id": "a", "n": 2}, {"id": "b"}]
    assert "stray" not in world.changed(landed)


@pytest.mark.parametrize(
    "record",
    [
        {"path": "docs", "write": "a folder is here"},
        {"path": "docs/x.md/y", "write": "a file is above"},
        {"path": "docs/x.md", "upsert": {"id": "not a list"}},
        {"path": "list.json", "upsert": "src/never-written.json"},
        {"path": "out", "run": "echo half; exit 1"},
        {"path": "out", "run": "yes", "timeout": "20s"},
    ],
)
def test_a_record_that_cannot_be_applied_is_refused(world, record):
    reason = world.refusal(records=[record])
    assert (reason["code"], reason["paths"]) == ("build-failed", [record["path"]])


def test_a_record_cannot_touch_what_the_policy_has_since_protected(world):
    world.register(records=[{"path": "docs/x.md", "append": "x"}])
    world.policy(top='protect = ["docs"]')
    assert world.run(code=1)["reason"]["code"] == "out-of-bounds"


def test_two_drafts_add_to_one_file_under_their_first_digests(world):
    for name in "ab":
        record = {"path": "CHANGES", "append": f"{name}\n"}
        world.draft(name, build=f"touch src/{name}", accept=f"test -f src/{name}", records=[record])
    for name in "ba":
        assert world.approve(name, "--no-wait")["state"] == "approved"
    world("run")
    assert world.read("CHANGES") == "b\na\n"
    world("audit")
