import os

import pytest

from cyclegate.checks.claims.bundle import check_bundle, write_bundle
from cyclegate.errors import BadInput
from tests.programs import cyclegate


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "artifacts"
    (folder / "runs").mkdir(parents=True)
    for name in ("a.csv", "runs/b.csv", "runs/bundle.json"):
        (folder / name).write_text(name)
    monkeypatch.chdir(tmp_path)
    return folder


def faults():
    return [(finding.basis, finding.item) for finding in check_bundle(None).findings]


def test_a_bundle_verifies_wherever_it_is_moved(folder):
    cyclegate("bundle", "--gap", "No run on macOS", "--cost", "usd=4.20", code=0)
    folder.rename("sent")
    result = cyclegate("check", "bundle", "sent/bundle.json", "--json", code=0).json
    assert (result["counts"], result["findings"]) == ({"files": 3}, [])
    assert (result["gaps"], result["costs"]) == (["No run on macOS"], {"usd": 4.2})


def test_what_is_missing_changed_or_extra_is_named(folder):
    write_bundle(None, [], {})
    (folder / "a.csv").unlink()
    (folder / "runs/b.csv").write_text("runs/B.csv")
    (folder / ".hidden").touch()
    assert faults() == [("extra", ".hidden"), ("missing", "a.csv"), ("changed", "runs/b.csv")]
    assert cyclegate("check", "bundle", code=1).out.startswith("fail: 3 findings")


def test_bundling_again_keeps_the_gaps_and_says_what_changed(folder):
    write_bundle(None, ["one"], {"usd": 1, "hours": 2})
    (folder / "a.csv").write_text("new")
    again = write_bundle(None, ["two", "one"], {"usd": 3})
    assert (again.gaps, again.costs) == (["one", "two"], {"usd": 3, "hours": 2})
    assert [change.item for change in again.changes] == ["a.csv"] and faults() == []


def test_odd_names_stay_apart(folder):
    for name in (os.fsdecode(b"\xe9"), "\\xe9", "two\nlines"):
        (folder / name).touch()
    assert len(write_bundle(None, [], {}).files) == 6 and faults() == []


def test_links_and_pipes_are_never_opened(folder):
    write_bundle(None, [], {})
    (folder / "a.csv").rename("a.csv")
    (folder / "a.csv").symlink_to("../a.csv")
    os.mkfifo(folder / "pipe")
    assert faults() == [("changed", "a.csv"), ("extra", "pipe")]
    with pytest.raises(BadInput, match="isn't a plain file"):
        write_bundle(None, [], {})


@pytest.mark.parametrize(
    ("text", "cause"), [('{"name": "app"}', "isn't a bundle's"), ('{"format": 2}', "has format 2")]
)
def test_another_file_of_that_name_is_never_overwritten(folder, text, cause):
    (folder / "bundle.json").write_text(text)
    with pytest.raises(BadInput, match=cause):
        write_bundle(None, [], {})
    assert (folder / "bundle.json").read_text() == text


def test_nothing_checked_is_not_a_pass(tmp_path):
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(BadInput, match="Nothing to bundle"):
        write_bundle(empty, [], {})
    with pytest.raises(BadInput, match="There is no"):
        check_bundle(empty)
    (empty / "bundle.json").write_text('{"format": 1, "files": []}')
    assert check_bundle(empty).verdict == "unscorable"


def test_a_cost_needs_a_name_and_an_amount(folder):
    cyclegate("bundle", "--cost", "usd=nan", code=2)
    assert not (folder / "bundle.json").exists()
