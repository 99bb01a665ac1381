"""Policies whose gates go to workers."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.farm import Background, eventually
from tests.world import toml


def publish(world):
    """Return a URL that has the commits so far, and will get no later ones."""
    url = world.root.with_name("origin.git")
    if not url.exists():
        world.git("clone", "-q", "--bare", ".", url)
    return str(url)


def use_workers(world, gate="sh tests/gate.sh", *, more="", patience=10, **workspace):
    workers = {"url": publish(world), "patience": patience}
    top = f"workers = {toml(workers)}\nworkspace = {toml(workspace)}"
    world.policy(f"parallel = true\n{more}", top=top, gate=gate)


class Held:
    """A gate that says who runs it, and passes once the test lets it."""

    def __init__(self, world, patience):
        self.world, self.folder = world, world.root.with_name("signals")
        self.folder.mkdir()
        gate = f"echo held by $WHO.; until test -e {self.folder}/go; do sleep 0.05; done"
        use_workers(world, gate, patience=patience, read=[str(self.folder)], pass_env=["WHO"])
        world.register()

    @contextmanager
    def driver(self):
        output = self.world.root.with_name("driver-output")
        args = ("run", "fix", "--json")
        process = Background(*args, cwd=self.world.root, env=os.environ, output=output)
        try:
            yield process
        finally:
            process.stop()

    def holder(self, turn):
        """Return the worker that ran the gate on this turn, counting from 0."""

        def holders():
            files = sorted(Path(os.environ["CYCLEGATE_HOME"]).glob("*/output/fix/*.log"))
            return [text[8:-2] for text in map(Path.read_text, files) if text[-2:] == ".\n"][turn:]

        return eventually(holders)[0]

    def release(self):
        (self.folder / "go").touch()
