"""Which mounts a command would get. This needs no sandbox, so it can run inside one."""

from cyclegate.sandbox.job import View
from cyclegate.sandbox.mounts import Access, Layout


def test_what_is_hidden_stays_hidden_behind_a_link(tmp_path):
    for name in ("work", "owner", "config/login"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "config")
    view = View(
        files=tmp_path / "work", owner=tmp_path / "owner", hidden=(tmp_path / "config/login",)
    )
    mounts = Layout(view, {}, read=(tmp_path / "link",)).mounts
    assert mounts[f"{tmp_path}/link"].access is Access.READ
    assert mounts[f"{tmp_path}/link/login"].access is Access.HIDE
