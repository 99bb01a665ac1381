"""Workers, the broker and the driver die in the middle of a job."""

import json
import signal
import subprocess
import sys

from cyclegate.config.limits import JOB_SENDS
from tests.farm import KEY, PASSWORD, Farm, eventually
from tests.workers.scenes import Held, use_workers


def ending(driver):
    code, output = driver.wait(), driver.output.read_text()
    return json.loads(output[output.index("{") :]), code


def test_a_job_outlives_its_worker_and_a_restart_of_the_broker(world, farm):
    held = Held(world, patience=3)
    with held.driver() as driver:
        killed = held.holder(0)
        farm.workers[killed].stop()
        assert held.holder(1) != killed
        farm.kill_broker()
        farm.start_broker()
        assert held.holder(2) != killed
        held.release()
        status, code = ending(driver)
    assert (status["state"], status["attempts"], code) == ("drafted", 1, 0)


def test_a_job_that_loses_its_worker_every_time_is_a_setup_error(world, farm):
    held = Held(world, patience=10)
    with held.driver() as driver:
        for turn in range(JOB_SENDS):
            worker = farm.workers[held.holder(turn)]
            assert worker.stop(signal.SIGINT if turn else signal.SIGTERM) == 0
            if turn == 0:
                farm.start_workers("ann", "bob")
        status, code = ending(driver)
    assert (status["state"], status["reason"]["code"], code) == ("bounded", "setup-error", 3)
    assert f"sent {JOB_SENDS} times" in status["reason"]["message"]


def test_a_worker_ends_the_job_of_a_driver_that_has_gone(world, farm):
    held = Held(world, patience=3)
    for turn, (how, code) in enumerate([(signal.SIGINT, 130), (signal.SIGKILL, -9)]):
        before = {name: len(farm.output(name)) for name in farm.workers}
        with held.driver() as driver:
            name = held.holder(turn)
            assert driver.stop(how) == code
        eventually(lambda name=name, at=before[name]: "was dropped" in farm.output(name)[at:])
    assert world.status()["state"] == "bounded"


def test_no_worker_or_no_broker_is_a_setup_error(world, tmp_path):
    use_workers(world, patience=1)
    world.register()

    def cause(env):
        status = world.run(code=3, env=env)
        assert (status["state"], status["attempts"]) == ("bounded", 1)
        return status["reason"]["message"]

    assert "$CYCLEGATE_BROKER" in cause({})
    with Farm(tmp_path) as empty:
        assert "no worker took it" in cause(empty.env)
        wrong = empty.env | {"CYCLEGATE_BROKER": empty.address.replace(PASSWORD, "another")}
        assert "refuses the password" in world("worker", code=3, env=wrong).err
    assert "the broker doesn't answer" in cause(empty.env)
    assert not any(word in str(world.events()) for word in (KEY, PASSWORD, "127.0.0.1"))


def test_celery_is_needed_only_by_workers(tmp_path):
    program = (
        "import sys; sys.modules['celery'] = sys.modules['redis'] = None;"
        "import cyclegate.engine.driver;"
        "from cyclegate.cli.main import main; sys.exit(main(['worker']))"
    )
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "pip install '.[workers]'" in done.stderr) == (3, True), done.stderr
