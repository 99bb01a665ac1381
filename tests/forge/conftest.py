import pytest

from tests.forge import gitea, github, gitlab, loopback
from tests.forge.team import Team


@pytest.fixture
def shop(request, tmp_path, monkeypatch):
    """A repository on a forge. It is GitHub, unless a test gives another preset as a parameter."""
    preset = getattr(request, "param", "gh")
    if preset == "tea":
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with gitea.started() as forge:
            yield gitea.Shop(forge)
    else:
        routes = {"gh": github.ROUTES, "glab": gitlab.ROUTES}[preset]
        with loopback.started(preset, routes, tmp_path, monkeypatch) as forge:
            yield forge


@pytest.fixture
def team(world, shop, tmp_path):
    """A team that approves on the forge."""
    return Team(world, shop, tmp_path)


@pytest.fixture
def local_team(world, shop, tmp_path):
    """A team whose owner approves at the terminal."""
    return Team(world, shop, tmp_path, approve="local")
