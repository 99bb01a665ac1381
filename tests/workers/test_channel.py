"""The test plays an untrusted broker: it reads, drops, repeats and makes up messages in Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cyclegate.workers import authentication
from cyclegate.workers.authentication import Credentials
from cyclegate.workers.broker import Broker, Lost, job_id
from cyclegate.workers.channel import Channel, claim, submit
from tests.farm import KEY, Farm, eventually

JOB = b'{"nonce": "1", "tree": "a", "command": "true"}'


@pytest.fixture
def farm(tmp_path):
    with Farm(tmp_path) as farm:
        yield farm


@pytest.fixture
def broker(farm):
    return Broker(Credentials(farm.address, KEY))


def connect(broker, job):
    broker.announce()
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(submit, broker, job, 3, 30)
        worker = eventually(lambda: claim(broker, job, 3))
        return calling.result(), worker


def intercept(farm, worker, message):
    """Return the mailbox, and the signed message that never reached it."""
    worker.send(message)
    [mailbox] = farm.redis.keys("*:driver")
    return mailbox, farm.redis.lpop(mailbox)


def test_forged_replayed_and_late_results_are_dropped(farm, broker):
    others = [JOB.replace(b'"1"', b'"0"'), JOB.replace(b'"a"', b'"b"'), JOB.replace(b"true", b":")]
    elsewhere = [intercept(farm, connect(broker, job)[1], b'"pass"')[1] for job in others]
    driver, worker = connect(broker, JOB)
    mailbox, real = intercept(farm, worker, b'"fail"')
    address = mailbox.decode().partition(":")[2]
    passing = real[64:].replace(b"fail", b"pass")
    driver.send(b'"pass"')
    reflected = farm.redis.lpop(*farm.redis.keys("*:worker"))
    forged = [
        b"",
        passing,
        real[:64] + passing,
        authentication.sign(b"another key", address, passing),
    ]
    farm.redis.rpush(mailbox, *forged, *elsewhere, reflected, real, real)
    worker.send(b'"end"')
    with driver:
        assert [eventually(driver.receive), eventually(driver.receive)] == [b'"fail"', b'"end"']


def test_a_message_that_goes_missing_breaks_the_channel(farm, broker):
    driver, worker = connect(broker, JOB)
    intercept(farm, worker, b'"output"')
    worker.send(b'"pass"')
    with driver, pytest.raises(Lost, match="lost a message"):
        eventually(driver.receive)


def test_a_replayed_job_is_never_told_to_begin(farm, broker):
    driver, _ = connect(broker, JOB)
    assert claim(broker, JOB, 1) is None
    driver.send(b'"begin"')
    [first] = farm.redis.keys("*:worker")
    begin = farm.redis.lpop(first)
    broker.mark_wanted(job_id(JOB), 60)
    again = claim(broker, JOB, 0.5)
    nonce = broker.collect(job_id(JOB), 1)
    farm.redis.rpush(b":".join([*first.split(b":")[:2], nonce, b"worker"]), begin)
    with again, pytest.raises(Lost, match="stopped responding"):
        eventually(again.receive)


def test_heartbeats_keep_a_quiet_channel_open_until_one_side_leaves(broker):
    with Channel(broker, "job", "driver", "worker", 1.5) as driver:
        with Channel(broker, "job", "worker", "driver", 1.5):
            assert not driver.lost.wait(2)
        with pytest.raises(Lost, match="was stopped"):
            eventually(driver.receive)


def test_a_job_that_vanishes_from_the_queue_is_lost(farm, broker):
    broker.announce()
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(submit, broker, JOB, 0.5, 30)
        farm.redis.delete(*eventually(lambda: farm.redis.keys("cyclegate-" + "?" * 16)))
        with pytest.raises(Lost, match="left the queue"):
            calling.result()
