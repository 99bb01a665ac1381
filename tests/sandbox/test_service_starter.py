import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox.job import Service
from cyclegate.sandbox.process import ServiceFailed
from tests.sandbox.levels import under
from tests.sandbox.world import processes


def service(run, ready, timeout=20):
    return Service("db", ("sh", "-c", run), ("sh", "-c", ready), timeout)


@under("bubblewrap")
def test_the_command_waits_for_a_service_which_is_silent_and_ends_with_it(world):
    nap = f"19.{id(world)}"
    slow = service(f"echo noise; sleep 0.2; echo up >/tmp/up; sleep {nap}", "cat /tmp/up")
    assert world.says("cat /tmp/up", services=(slow,)) == "up"
    assert processes(nap) == []


@under("bubblewrap")
@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (service("echo no room; exit 4", "false"), "exited 4. It printed: no room"),
        (service("sleep 19", "sleep 19", timeout=0.2), "wasn't ready"),
        (Service("db", ("no-such-server",), (), 20), "couldn't run no-such-server"),
    ],
)
def test_the_command_is_not_run_without_its_service(world, broken, cause):
    with pytest.raises(ServiceFailed, match=cause):
        world.run("touch ran", services=(broken,))
    assert not (world.files / "ran").exists()


@under("landlock", "none", "wrapper")
def test_services_need_a_private_loopback(world):
    with pytest.raises(SetupError, match="loopback"):
        world.run("touch ran", services=(service("touch ran", "true"),))
    assert not (world.files / "ran").exists()
