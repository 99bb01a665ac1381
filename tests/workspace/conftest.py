import pytest

from tests.workspace.owner import Owner, sandbox


@pytest.fixture(params=["reused", "overlaid"])
def newcomer(request, tmp_path):
    """An owner with no repository yet."""
    overlays = request.param == "overlaid"
    if overlays:
        sandbox()
    return Owner(tmp_path / "owner", overlays)


@pytest.fixture
def owner(newcomer):
    return newcomer.start()
