import os
import shutil
import subprocess
from pathlib import Path

import msgspec

import cyclegate
from tests.sandbox.levels import LEVELS, under
from tests.sandbox.world import script, venv, write


def test_only_the_listed_variables_arrive(world, monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "API_KEY", "TZ", "LC_TIME"):
        monkeypatch.setenv(name, "C")
    found = dict(line.split("=", 1) for line in world.says(["env"], env={"A": "b"}).splitlines())
    assert not found.keys() & {"GIT_DIR", "GIT_INDEX_FILE", "API_KEY", "CYCLEGATE_HOME"}
    wanted = {"TZ": "C", "LC_TIME": "C", "A": "b", "PYTHONDONTWRITEBYTECODE": "1"}
    assert wanted.items() <= found.items()


def test_home_and_tmp_are_new_for_each_job(world):
    command = "! test -e ~/mark && ! test -e $TMPDIR/mark && touch ~/mark $TMPDIR/mark"
    assert [world.run(command).exit for _ in range(2)] == [0, 0]
    assert not (Path.home() / "mark").exists()


def test_a_prepared_home_and_the_exchange_are_written_through(world):
    home = write(world.state / "agent" / "settings", "given").parent
    assert world.says(f"cat ~/settings; touch ~/made {world.exchange}/made", home=home) == "given"
    assert (home / "made").exists()
    assert (world.exchange / "made").exists()


def test_crons_bare_environment_is_enough(world):
    code = "assert world.says('cyclegate --version; id -un; touch ~/x').startswith('cyclegate')"
    assert world.driver(code, env={"PATH": "/usr/bin:/bin"}).wait() == 0


@under(*LEVELS, "srt")
def test_cyclegate_is_the_drivers_and_python_is_the_users(world):
    write(world.files / "cyclegate" / "__init__.py", "raise SystemExit('the work')")
    script(world.root / "tools" / "python3", "echo users")
    script(world.root / "tools" / "cyclegate", "echo another")
    env = {"PYTHONPATH": ".", "PATH": f"{world.root}/tools:/usr/bin:/bin"}
    said = world.says("cyclegate --version; python3", env=env)
    assert said.split() == ["cyclegate", cyclegate.__version__, "users"]


def test_a_driver_installed_in_the_owners_checkout_still_runs_its_own_code(world):
    owners = shutil.copytree(Path(cyclegate.__file__).parent, world.owner / "src/cyclegate")
    works = shutil.copytree(owners, world.files / "src/cyclegate", copy_function=os.link)
    for file, version in ((owners / "__init__.py", "owners"), (works / "__init__.py", "works")):
        text = file.read_text()
        file.unlink()
        file.write_text(f"{text}__version__ = {version!r}\n")
    site, libraries = venv(world.owner / ".venv"), Path(msgspec.__file__).parents[1]
    write(site / "editable.pth", f"{world.owner}/src\n{libraries}\n")
    code = (
        "world.see(share=('.venv',))\n"
        "print(world.says('cyclegate --version'))\n"
        "print(world.says(['.venv/bin/python', '-m', 'cyclegate', '--version'],"
        f" read=(Path('{libraries}'),)))"
    )
    python, env = world.owner / ".venv/bin/python", os.environ | {"PATH": "/usr/bin:/bin"}
    said = world.driver(code, python, stdout=subprocess.PIPE, env=env).communicate()[0]
    assert said.decode().splitlines() == ["cyclegate owners", "cyclegate works"]
