import pytest
from msgspec.structs import replace

from cyclegate.cli.sheet import sheet
from cyclegate.cli.terminal import render
from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.lifecycle.spending import Spend
from cyclegate.review.review import review
from tests.terminal import terminal
from tests.world import FIX, World


def concerns(document):
    return {concern["kind"]: concern["paths"] for concern in document["second_look"]}


def test_a_draft_shows_its_verdicts_its_risks_and_the_work_first(world, tmp_path, monkeypatch):
    world.commit(
        {
            "accept.sh": "echo not yet; exit 1\n",
            "package.json": '{"name": "a"}',
            "tests/t.py": "1\n",
        }
    )
    world.write({"tests/gate.sh": "true\n"})
    build = (
        f"{FIX}; echo true > accept.sh; echo attrs > requirements.txt; rm tests/t.py; "
        """echo '{"name": "b"}' > package.json; touch src/own.txt"""
    )
    draft = world.draft(
        goal="Two is better.",
        allow=["**"],
        build=build,
        accept="sh accept.sh",
        acceptance={
            "files": ["tests/gate.sh"],
            "written": ["src/own.txt"],
            "before_matches": "^not y.t",
        },
        records=[{"path": "CHANGES", "append": "- Two.\n"}],
    )
    before = world.owners_things(), world.events()

    document, text = world("review", "fix", "--json").json, world("review", "fix").out

    assert (world.owners_things(), world.events()) == before
    [status] = world("status", "--json").json["cycles"]
    assert {key: document[key] for key in status} == status | {"summary": text.split("\n")[0]}
    assert [document["criterion"][when]["verdict"] for when in ("before", "after")] == [
        "fail",
        "pass",
    ]
    assert document["criterion"]["before_matches"] == "^not y.t"
    [baseline] = [line for line in text.splitlines() if "before:" in line]
    assert baseline.endswith("matching ^not y.t")
    assert [(gate["name"], gate["verdict"]) for gate in document["gates"]] == [("tests", "pass")]
    assert concerns(document) == {
        "written": ["src/own.txt"],
        "criterion": ["accept.sh"],
        "off-limits": ["tests/gate.sh"],
        "dependencies": ["requirements.txt"],
        "settings": ["package.json"],
        "tests": ["tests/t.py", "tests/gate.sh"],
    }
    roles = [(file["role"], file["path"]) for file in document["diff"]]
    assert {path for _, path in roles} == world.changed(draft["commit"])
    assert [role for role, _ in roles] == [*["work"] * 6, "frozen", "record"]
    assert text.startswith(document["summary"] + "\n")
    order = ["Two is better.", "the work wrote its own criterion", "+VALUE = 2"]
    assert sorted(order, key=text.index) == order
    assert f"cyclegate approve fix --digest {draft['digest']}" in text

    monkeypatch.setattr(limits, "REVIEW_DIFF_BYTES", 50)
    shown = review(Project.find(world.root), "fix")
    spending = (Spend(agent="a", usd=1.5), Spend(agent="a"))
    attempts = replace(shown.status.attempts, override="a laptop")
    status = replace(shown.status, spending=spending, attempts=attempts)
    cut = list(render(sheet(replace(shown, status=status)), None))
    assert cut[1] == cut[-1] and cut[1].startswith("!! THE DIFF IS CUT")
    assert any(line.startswith("Cost") and "unknown (at least $1.50)" in line for line in cut)
    assert any(line.startswith("Autonomy") and "a laptop" in line for line in cut)

    world.git("clone", "-q", "--no-local", ".", tmp_path / "clone")
    unseen = World(tmp_path / "clone")("review", "fix", "--json", code=0).json
    assert (unseen["diff"], len(unseen["warnings"])) == (None, 1)


def test_nothing_in_a_draft_forges_the_screen(world):
    world.commit({".gitattributes": "* -diff\n"})
    world.write({"src/a\nGates        x: pass": b"evil()\r\x1b[2K\xe2\x80\xae\0 [red]ok[/]\n"})
    world.register(
        build=None,
        accept="ls src/a?Gates*",
        title="Fine\x1b[8m [bold]",
        goal="Nothing.\nDigest       0000\x9b2J",
    )
    world("submit", "fix", code=0)
    assert world.run()["state"] == "drafted"

    plain = world("review", "fix", code=0).out
    with terminal(world, "review", "fix", lines=10, PAGER="sed s/^/paged:/") as screen:
        coloured = screen.end()

    assert "+evil()\\r\\x1b[2K\\u202e\\x00 [red]ok[/]\n" in plain
    assert all(line.isprintable() for line in plain.split("\n"))
    starts = [line.split(" ")[0] for line in plain.split("\n")]
    assert (starts.count("Gates"), starts.count("Digest")) == (1, 1)
    assert "paged:" in coloured and "\x1b[32mevil()\\r\\x1b[2K" in coloured
    assert not any(raw in coloured for raw in ("\x1b[2K", "\x1b[8m", "\x9b", "\u202e"))


def test_a_failed_cycle_shows_its_refusal_output_and_diff(world):
    world.refusal(build="echo 'VALUE = 3' > src/a.py", accept="echo expected two; false")

    document = world("review", "fix", "--json", code=0).json

    assert document["reason"]["code"] == "acceptance-failed"
    assert document["failing_output"] == "expected two"
    assert document["diff"][0]["hunks"][0]["lines"] == ["-VALUE = 1", "+VALUE = 3"]
    assert document["reason"]["message"] in world("review", code=0).out
    assert world("review", "fox", "--json", code=2).json["error"]["code"] == "unknown-id"


def test_a_proposal_shows_every_command_and_what_it_froze(world):
    world.write({"tests/new.sh": "frozen text\n"})
    file = world.describe(
        acceptance={"files": ["tests/new.sh", "docs/x.md"]},
        build={"run": ["fetch", "a b"], "network": ["example.com"], "pass_env": ["KEY"]},
        records=[{"path": "out", "run": "date"}],
        controls=[{"name": "c", "change": "plant", "run": "notice"}],
    )
    world("propose", file, code=0)
    world.write({"tests/new.sh": "changed since\n"})

    document, text = world("review", "fix", "--json").json, world("review", "fix").out

    runs = [call["run"] for call in document["commands"]]
    assert runs[1:] == ["fetch 'a b'", "date", "notice", "plant"]
    assert all(each in text for each in (*runs, *document["objections"]))
    assert "network: example.com; pass_env: KEY" in text
    assert "+frozen text" in text and "  # X" in text and "changed since" not in text
    assert world("review", "--json").json["cycles"] == world("status", "--json").json["cycles"]
    assert "fix: Do fix (proposed)" in world("review").out


def test_unwitnessed_lines_are_marked_in_the_diff(world):
    world.commit({"src/a.py": "VALUE = 1\nkeep\nOTHER = 1\n"})
    world.draft(build="printf 'VALUE = 2\\nkeep\\nOTHER = 2\\n' > src/a.py")

    text = world("review", "fix").out.split("\n")

    assert [line[13:] for line in text if line.startswith("?")] == ["-OTHER = 1", "+OTHER = 2"]
    assert any(line.startswith("Controls") for line in text)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_an_empty_inbox_is_not_an_error(world, flags):
    out = world("review", *flags, code=0).out
    assert ('"cycles": []' if flags else "Nothing is waiting") in out
