import os

from cyclegate.files import remove
from cyclegate.git.repository import Repository
from cyclegate.workspace.outputs import read_reports


def test_old_output_and_what_killed_jobs_left_go_at_the_next_cycle(world):
    state = Repository.find(world.root).state
    for name in ("output/old", "output/recent"):
        (state / name / "inside").mkdir(parents=True)
        if name.endswith("old"):
            os.utime(state / name, (0, 0))
    world.draft()
    assert sorted(os.listdir(state / "output")) == ["fix", "recent"]


def test_a_report_is_found_however_deep_its_folder_is(tmp_path):
    folder = tmp_path
    for _ in range(1100):
        (folder := folder / "d").mkdir()
    (folder / "report.xml").write_text("found")
    try:
        assert read_reports(tmp_path, ()) == (b"found",)
    finally:
        remove(tmp_path / "d")


def test_a_report_whose_folder_was_replaced_is_unreadable(tmp_path):
    (tmp_path / "exchange").symlink_to("exchange")
    assert read_reports(tmp_path / "exchange/report", ()) == (b"(not readable)",)


def test_a_secret_that_contains_another_is_masked_whole(tmp_path):
    (tmp_path / "report").write_text("account:password")
    assert read_reports(tmp_path / "report", ("account", "account:password")) == (b"*" * 16,)
