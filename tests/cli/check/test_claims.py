import hashlib
import json
import subprocess

import pytest

from cyclegate.checks.claims.evidence import check_claims
from cyclegate.errors import BadInput
from tests.programs import cyclegate

BENCH = {"path": "bench.csv", "sha256": hashlib.sha256(b"4 ms\n").hexdigest()}
CLAIM = {"id": "speed", "text": "A read takes 4 ms.", "evidence": [BENCH]}
CORRECTION = {"date": "2026-03-31", "old_text": "A read takes 1 ms.", "conclusion_stands": True}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    (root / "knowledge").mkdir(parents=True)
    (root / "bench.csv").write_text("4 ms\n")
    (root / "test_a.py").write_text("class TestA:\n    def test_x(self): ...\n# def test_y():\n")
    (root / "a.test.js").write_text("test('reads fast', () => {})\n")
    monkeypatch.chdir(root)
    return root


def write(*claims):
    with open("knowledge/claims.json", "w") as file:
        json.dump(claims, file)


def outcome(**fields):
    write(CLAIM | fields)
    result = check_claims(None)
    return result.verdict, *(finding.basis for finding in result.findings)


def git(*args):
    return subprocess.run(["git", *args], check=True, capture_output=True, text=True).stdout.strip()


def commit():
    git("init")
    git("commit", "--allow-empty", "-m", "Measure")
    return git("rev-parse", "HEAD")


def test_the_message_gives_the_digest_to_paste(project):
    write(CLAIM | {"evidence": [{"path": "bench.csv"}]})
    assert f'"sha256": "{BENCH["sha256"]}"' in cyclegate("check", "claims", code=1).out
    write(CLAIM)
    assert cyclegate("check", "claims", "--json", code=0).json["findings"] == []
    (project / "bench.csv").write_text("9 ms\n")
    [finding] = cyclegate("check", "claims", "--json", code=1).json["findings"]
    assert (finding["basis"], finding["item"]) == ("changed", "speed")
    assert hashlib.sha256(b"9 ms\n").hexdigest() in finding["text"]


@pytest.mark.parametrize(
    "test", ["test_a.py", "test_a.py::TestA::test_x[a::b]", "a.test.js::reads fast"]
)
def test_a_test_that_is_defined_resolves(test):
    assert outcome(evidence=[{"test": test}]) == ("pass",)


@pytest.mark.parametrize(
    ("fields", "basis"),
    [
        ({"evidence": []}, "no-evidence"),
        ({"evidence": [BENCH | {"path": "gone.csv"}]}, "missing"),
        ({"evidence": [BENCH | {"path": "knowledge"}]}, "missing"),
        ({"evidence": [{"test": "test_a.py::test_y"}]}, "missing"),
        ({"evidence": [{"test": "test_a.py::test_x"}]}, "missing"),
        ({"evidence": [{"test": "a.test.js::reads"}]}, "missing"),
        ({"status": "narrowed"}, "no-correction"),
        ({"corrections": [CORRECTION | {"old_text": CLAIM["text"]}]}, "uncorrected"),
        (
            {"status": "superseded", "superseded_by": "speed", "corrections": [CORRECTION]},
            "bad-successor",
        ),
    ],
)
def test_a_broken_claim_fails(fields, basis):
    assert outcome(**fields) == ("fail", basis)


def test_a_link_out_of_the_project_is_no_evidence(project):
    (project / "bench.csv").rename(project.parent / "bench.csv")
    (project / "bench.csv").symlink_to("../bench.csv")
    assert outcome() == ("fail", "missing")


def test_nothing_checked_is_not_a_pass():
    write()
    assert check_claims(None).verdict == "unscorable"
    assert outcome(status="withdrawn", evidence=[], corrections=[CORRECTION])[0] == "unscorable"


def test_a_commit_resolves_by_its_id_alone():
    head = commit()
    git("branch", "abcdef123")
    assert outcome(evidence=[{"commit": head[:8].upper()}]) == ("pass",)
    for other in ("abcdef123", "0" * 40, git("rev-parse", "HEAD^{tree}")):
        assert outcome(evidence=[{"commit": other}]) == ("fail", "missing")


def test_a_commit_resolves_in_a_checkout_that_only_borrows_objects(project):
    head = commit()
    (project / ".git").rename(project.parent / "owner.git")
    git("init")
    (project / ".git/objects/info/alternates").write_text(f"{project.parent}/owner.git/objects\n")
    assert outcome(evidence=[{"commit": head}]) == ("pass",)


def test_a_commit_that_cannot_be_looked_for_is_an_error(project, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.parent))
    assert outcome(evidence=[{"commit": "a" * 40}]) == ("error", "unreadable")
    first, _ = commit(), commit()
    git("clone", "--depth=1", project.as_uri(), "../shallow")
    (project / "knowledge").rename("../shallow/knowledge")
    monkeypatch.chdir("../shallow")
    assert outcome(evidence=[{"commit": first}]) == ("error", "unreadable")


def test_the_file_is_found_under_dot_cyclegate_and_from_below(project, monkeypatch):
    write(CLAIM)
    (project / ".cyclegate").mkdir()
    (project / "knowledge").rename(project / ".cyclegate/knowledge")
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    assert check_claims(None).verdict == "pass"
    monkeypatch.chdir(project.parent)
    assert check_claims(project / ".cyclegate/knowledge/claims.json").verdict == "pass"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format": 2, "novel": 1}, "has format 2"),
        ({"stated": []}, "`stated` isn't a key; the keys are .*stated_in"),
        ({"status": "true"}, "`status` should be 'standing'"),
        ({"text": "..."}, "`text` must have a word"),
        ({"text": "a\ud800"}, "`text`"),
        ({"figure": "5 ms"}, "isn't in its text"),
        ({"stated_in": "README.md"}, "must be a list"),
        ({"stated_in": ["file:///notes.txt"]}, "stay inside"),
        ({"evidence": [{"path": "../bench.csv"}]}, "stay inside"),
        ({"evidence": [{"commit": "main"}]}, "can move"),
        ({"evidence": [{}]}, r"`evidence\[0\]` must have just one"),
        ({"corrections": [CORRECTION | {"date": "31/03/26"}]}, "must be a date"),
        ({"corrections": [{"date": "2026-03-31"}]}, "conclusion_stands` is missing"),
    ],
)
def test_a_malformed_claim_is_refused_by_name(fields, cause):
    with pytest.raises(BadInput, match=f'claim 1 \\("speed"\\).*{cause}'):
        outcome(**fields)


@pytest.mark.parametrize(
    "text",
    [None, "", "{}", "[1]", json.dumps([CLAIM, CLAIM]), '[{"id": "a", "text": "b", "text": "c"}]'],
)
def test_a_malformed_file_is_refused(project, text):
    if text is not None:
        (project / "knowledge/claims.json").write_text(text)
    with pytest.raises(BadInput):
        check_claims(None)
