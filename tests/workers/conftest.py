import pytest

from tests.farm import KEY, PASSWORD, Farm


@pytest.fixture(scope="package")
def shared_farm(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("farm")) as farm:
        yield farm


@pytest.fixture
def farm(shared_farm, pinned_environment, monkeypatch):
    """Two workers, `ann` and `bob`. Whatever a test does to them, they must print no secret."""
    for name, value in shared_farm.env.items():
        monkeypatch.setenv(name, value)
    shared_farm.start_workers("ann", "bob")
    yield shared_farm
    for output in map(shared_farm.output, shared_farm.workers):
        assert not any(word in output for word in (KEY, PASSWORD, "127.0.0.1", "Traceback")), output
