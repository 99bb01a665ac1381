import pytest

from tests.audit.scene import clone


def test_a_bare_clone_runs_the_checks_and_logs_nothing(past):
    past.commit({"src/later.py": "BROKEN\n"})
    bare = clone(past, "--bare")
    refs = bare.git("for-each-ref")
    ran = bare("audit", "--rerun", "one", "--json").json
    assert (ran["verdict"], ran["commit"]) == ("pass", past.git("rev-parse", "HEAD~2"))
    assert [result["name"] for result in ran["results"]] == ["criterion", "tests"]
    assert bare.git("for-each-ref") == refs


def test_a_check_that_no_longer_passes(world):
    world.policy('[workspace]\npass_env = ["STATUS"]', gate="exit ${STATUS:-0}")
    world.draft()
    world.approve()
    for status, code, verdict in (("1", 1, "fail"), ("137", 3, "error")):
        ran = world("audit", "--rerun", "fix", "--json", code=code, env={"STATUS": status}).json
        assert ran["verdict"] == verdict
        assert [each["verdict"] for each in ran["results"]] == ["pass", verdict]


def test_no_landed_tree(past):
    assert past("audit", "--rerun", "open", "--json", code=1).json["error"]["code"] == "wrong-state"
    assert past("audit", "--rerun", "on", "--json", code=2).json["error"]["code"] == "unknown-id"


@pytest.mark.parametrize("setting", ['sandbox = "none"', 'pass_env = ["DECOY"]'])
@pytest.mark.slow
def test_a_strangers_policy_gets_nothing_unless_it_is_trusted(world, setting):
    world.policy(f"[workspace]\n{setting}")
    world.draft()
    world.approve()
    auditor, command = clone(world, "--mirror"), ("audit", "--rerun", "fix", "--json")
    assert auditor(*command, env={"DECOY": "x"}, code=1).json["error"]["code"] == "untrusted-policy"
    assert auditor(*command, "--trust-policy", env={"DECOY": "x"}).json["verdict"] == "pass"
