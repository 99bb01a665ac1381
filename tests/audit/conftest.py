import pytest

from tests.audit import scene


@pytest.fixture
def past(tmp_path_factory, pinned_environment):
    return scene.copy_of(scene.past, tmp_path_factory)
