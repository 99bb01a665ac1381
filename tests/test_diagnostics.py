import json
from concurrent.futures import ThreadPoolExecutor

from cyclegate import diagnostics
from cyclegate.engine.project import Project


def log(folder, cycle="fix"):
    diagnostics.log_step(folder, cycle=cycle, step="build", seconds=1.23456, outcome="built")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_step_is_one_json_line_and_goes_to_stderr_on_request(tmp_path, monkeypatch, capsys):
    log(tmp_path)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("CYCLEGATE_LOG", "stderr")
    log(tmp_path, "two\nlines")
    first, second = lines(tmp_path / "steps.jsonl")
    expected = {"cycle": "fix", "step": "build", "seconds": 1.235, "outcome": "built"}
    assert first.items() >= expected.items()
    assert json.loads(capsys.readouterr().err) == second


def test_the_log_is_capped_and_parallel_writers_lose_no_recent_line(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "STEP_LOG_BYTES", 2000)
    files = [tmp_path / "steps.jsonl.1", tmp_path / "steps.jsonl"]
    for _ in range(60):
        log(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: log(tmp_path, str(number)), range(10)))
    assert all(file.stat().st_size <= 2000 for file in files)
    cycles = [line["cycle"] for file in files for line in lines(file)]
    assert sorted(cycles[-10:]) == list("0123456789")
    assert len(cycles) < 40


def test_a_log_that_cannot_be_written_raises_nothing(tmp_path):
    (tmp_path / "file").write_text("kept")
    log(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "kept"


def test_a_run_logs_each_step_without_secrets_and_an_idle_tick_logs_nothing(world):
    world.register("fix", build="echo hunter2; touch src/a", accept="test -e src/a")
    world("run", code=0)
    path = Project.find(world.root).repo.state / "steps.jsonl"
    logged = lines(path)
    assert {line["cycle"] for line in logged} == {"fix"}
    assert ("build", "ok") in [(line["step"], line["outcome"]) for line in logged]
    assert "hunter2" not in path.read_text()
    world("run", code=0)
    assert lines(path) == logged
