"""Seeded sequences of the owner's decisions, commits and kills, on a stack and on other drafts."""

import random

import pytest

from tests.engine.test_line import POLICY
from tests.engine.test_queue import Gate, landed, states
from tests.engine.test_stacks import edit, step
from tests.test_crashes import run_until

UNDER = {"x": None, "a": None, "b": "a", "c": "b", "d": "a"}


class Owner:
    """Does things at random, and remembers which text of each cycle's file was approved."""

    def __init__(self, world, dice):
        self.world, self.dice = world, dice
        self.approved = set()
        self.kills = 0
        self.to_do = dice.sample([self.approve, self.revise, self.reject], 6, counts=[3, 2, 1])

    def drafts(self):
        cycles = self.world("status", "--json").json["cycles"]
        return {each["id"]: each["draft"] for each in cycles if each["state"] == "drafted"}

    def text(self, name, draft):
        return self.world.git("show", f"{draft['commit']}:src/{name}")

    def approve(self, name, draft):
        self.approved.add((name, self.text(name, draft)))
        flags = self.dice.choice([[], ["--no-wait"]])
        self.world("approve", name, "--digest", draft["digest"], *flags)

    def revise(self, name, draft):
        old = self.text(name, draft)
        self.approved.discard((name, old))
        edit(self.world, name, f"src/{name}", old, f"{old}+")

    def reject(self, name, draft):
        self.approved.discard((name, self.text(name, draft)))
        self.world("reject", name, "--reason", "No")

    def retry_rejected(self):
        for name, state in states(self.world).items():
            if state == "rejected":
                self.world("retry", name)
        self.world("run")

    def act(self):
        if not self.drafts():
            self.retry_rejected()
        drafts = self.drafts()
        name = self.dice.choice(sorted(drafts))
        self.to_do.pop()(name, drafts[name])
        if self.dice.random() < 0.25 and "approved" not in states(self.world).values():
            self.world.commit({"mine": str(self.dice.random())})
        run = ["run", "--jobs", self.dice.choice("13")]
        if self.dice.random() < 0.5:
            point = f"before update-ref #{self.dice.randint(1, 8)}"
            self.kills += len(run_until(self.world, run, point))
        elif self.dice.random() < 0.5:
            self.world(*run)


def assert_sound(world, gate, owner, runs):
    runs.update(gate.take())
    names = [name for name, _ in landed(world)]
    assert len(set(names)) == len(names)
    for place, (name, commit) in enumerate(landed(world)):
        assert set(gate.passes(commit)) <= runs
        assert world.changed(commit) == {f"src/{name}"}
        assert (name, world.git("show", f"{commit}:src/{name}")) in owner.approved
        assert UNDER[name] in (None, *names[:place])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_whatever_happens_each_step_lands_once_in_order_as_approved_and_verified(
    world, tmp_path, seed
):
    gate, owner, runs = Gate(world, tmp_path), Owner(world, random.Random(seed)), set()
    world.policy(POLICY)
    for name, under in UNDER.items():
        world.register(name, **step(name, under, attempts=3))
    world("run")
    while owner.to_do:
        owner.act()
        assert_sound(world, gate, owner, runs)
    assert owner.kills

    # Nothing is stuck: once the owner says yes to everything, it all lands.
    owner.retry_rejected()
    for name, draft in owner.drafts().items():
        owner.approve(name, draft)
    world("run")
    assert_sound(world, gate, owner, runs)
    assert set(states(world).values()) == {"landed"}
    assert world.git("status", "--porcelain", "-uno") == ""
    world("audit")
