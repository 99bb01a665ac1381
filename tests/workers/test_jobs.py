import os

import msgspec
import pytest

from cyclegate.config.policy import Workers, WorkspaceSettings
from cyclegate.engine.checking import Copy, Undelivered
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.workers.client import make_pack, write_job
from cyclegate.workspace.gitdirs import History
from cyclegate.workspace.workspace import Task, WorkspaceFactory
from tests.world import World


def job(world, **settings):
    factory = WorkspaceFactory(
        Repository.find(world.root), WorkspaceSettings(**settings), "fix", world.head, 1
    )
    check = Task(name="tests", command="true", timeout=1)
    return write_job(factory, Workers(url="/origin"), Copy(label="", tree=world.head, check=check))


def test_a_job_names_variables_and_holds_no_value(world, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "the-token")
    monkeypatch.setenv("CYCLEGATE_WORKER_KEY", "the-key")
    written = job(world, pass_env=["API_TOKEN", "UNSET", "CYCLEGATE_WORKER_KEY"])
    assert written.variables == ("API_TOKEN",)
    assert b"the-" not in msgspec.json.encode(written)


def test_a_share_cannot_travel_unless_a_set_up_makes_it(world):
    job(world, share=[".venv", ".env"])
    world.write({".venv/pyvenv.cfg": "", ".env": ""})
    with pytest.raises(Undelivered, match=r"shared \.venv, \.env "):
        job(world, share=[".venv", ".env"])
    with pytest.raises(Undelivered, match=r"shared \.env "):
        job(world, share=[".venv", ".env"], setup={"run": "true"})


def test_filtered_files_and_submodules_cannot_travel(world, tmp_path):
    world.commit({"a/.gitattributes": "# *.bin filter=lfs\n*.key filter=crypt\n"})
    job(world)
    world.git("config", "filter.crypt.smudge", "cat")
    world.commit({"b/.gitattributes": "*.bin\tfilter=lfs -text\r\n"})
    module = World.create(tmp_path / "module")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", module.root, "lib")
    world.commit()
    with pytest.raises(Undelivered, match=r"submodule lib and .* filter crypt, lfs\."):
        job(world)


@pytest.mark.parametrize(
    "url", ["https://example.com/a.git", "git@example.com:a.git", "ssh://git@h:22/a", "/srv/a.git"]
)
def test_a_url_is_one_that_another_machine_can_fetch(url):
    assert Workers(url=url).url == url


@pytest.mark.parametrize(
    "url", ["origin", "../a", "--upload-pack=x:y", "ext::x", "redis://h", "https://token@h/a"]
)
def test_other_urls_are_refused(url):
    with pytest.raises(ValueError, match=r"credentials|where workers fetch"):
        Workers(url=url)


def test_a_pack_holds_only_what_the_other_side_lacks(world):
    pushed = world.commit({"large": os.urandom(100_000)})
    base = world.commit({"src/a.py": "VALUE = 2\n"})
    world.commit({"src/a.py": "VALUE = 3\n"})
    git, tree = Git(world.root), world.git("rev-parse", "HEAD^{tree}")

    def objects(*theirs):
        pack = make_pack(git, History(base), tree, theirs, max_bytes=50_000)
        return pack and int.from_bytes(pack[8:12])

    assert objects(base) == 3  # The file, and the two folders above it.
    assert objects("f" * 40, pushed) == 7
    assert objects() is None
