import shutil

import pytest

from tests.programs import lacking, need
from tests.workspace.owner import Owner, sandbox


@pytest.fixture(params=["reused", "overlaid"])
def newcomer(request, tmp_path):
    """An owner with no repository yet."""
    overlays = request.param == "overlaid"
    if overlays and not (need("bwrap") and sandbox().overlays):
        lacking("overlays in bubblewrap")
    return Owner(tmp_path / "owner", overlays)


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture
def from_template(newcomer, templates):
    """Gives the newcomer a copy of a repository that a function builds, once for all tests."""

    def copy(build):
        template = templates / build.__name__ / "owner"
        if not template.exists():
            template.parent.mkdir()
            build(Owner(template, overlays=False))
        shutil.copytree(template, newcomer.root, ignore=shutil.ignore_patterns("*.sample"))
        return newcomer

    return copy


@pytest.fixture
def owner(from_template):
    return from_template(Owner.start)
