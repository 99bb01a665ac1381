"""A forge's tokens reach no command, unless the policy's `allow_tokens` names them."""

from pathlib import Path

import pytest

from tests.agents.scripted import AGENT, hire, outputs
from tests.sandbox.levels import need_level
from tests.sandbox.world import link, write
from tests.world import FIX, toml

TOKEN = "made-up-forge-token"
HOSTS = "~/.config/gh/hosts.yml"


@pytest.fixture(autouse=True)
def tokens(monkeypatch, pinned_environment):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    monkeypatch.setenv("REMOTE", f"https://me:{TOKEN}@example.com/x")
    monkeypatch.setenv("READ_ONLY_TOKEN", "another-made-up-token")
    write(Path(HOSTS).expanduser(), TOKEN)
    write(Path("~/.config/ruff/ruff.toml").expanduser(), "harmless")


def test_no_agent_gate_or_setup_gets_a_token_under_any_name(world):
    check = f'test -z "$GH_TOKEN$REMOTE" && test -n "$READ_ONLY_TOKEN" && ! test -e {HOSTS}'
    more = (
        f'[[gates]]\nname = "look"\nrun = {toml(check)}\npass_env = "GH_TOKEN"\n'
        f'[workspace]\npass_env = ["REMOTE", "READ_ONLY_TOKEN"]\n'
        f'[workspace.setup]\nrun = {toml(check)}\npass_env = "GH_TOKEN"\n'
    )
    hire(world, f"{check} && {FIX}", more=more, pass_env="GH_TOKEN", login=HOSTS)
    world.draft(build=AGENT, attempts=1)


def test_a_command_that_fails_without_its_token_says_how_to_allow_it(world):
    build = {"run": f'test -n "$GH_TOKEN" && {FIX}', "pass_env": "GH_TOKEN"}
    assert "allow_tokens" in world.refusal("withheld", build=build)["message"]

    world.policy(f'[workspace]\nallow_tokens = ["GH_TOKEN", "{HOSTS}"]\nread = "~/.config"')
    build["run"] = f"cat {HOSTS} && {build['run']}"
    world.draft(build=build)
    assert TOKEN not in outputs(world)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_readable_folder_shows_no_login_and_no_checkout_even_through_a_link(
    world, tmp_path_factory, sandbox
):
    need_level(sandbox)
    key = write(Path("~/.config/cyclegate/worker-key").expanduser(), TOKEN)
    links = tmp_path_factory.mktemp("links")
    config, above = link(links / "config", key.parents[1]), link(links / "up", world.root.parent)
    world.write({"unsaved": TOKEN, ".git/private": TOKEN})
    read = ["~/.config", HOSTS, str(config), str(above)]
    world.policy(f"[workspace]\nsandbox = {toml(sandbox)}\nread = {toml(read)}")
    places = [
        HOSTS,
        key,
        f"{config}/gh/hosts.yml",
        f"{above}/repo/unsaved",
        f"{above}/repo/.git/p*e",
    ]
    look = f"cat {' '.join(map(str, places))} ~/.config/ruff/ruff.toml > src/seen; {FIX}"
    assert world.git("show", f"{world.draft(build=look)['commit']}:src/seen") == "harmless"
