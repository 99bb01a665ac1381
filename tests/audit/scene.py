"""Repositories with a past, driven once and then copied, and ways to tamper with them."""

import json
import shutil

from cyclegate.audit.audit import audit
from cyclegate.engine.project import Project
from tests.world import World

LINES = "".join(f"line {n}\n" for n in range(1, 31))
_BUILT = {}


def copy_of(build, tmp_path_factory):
    if build not in _BUILT:
        _BUILT[build] = World.create(tmp_path_factory.mktemp("past") / "repo")
        build(_BUILT[build])
    root = tmp_path_factory.mktemp("copy") / "repo"
    shutil.copytree(_BUILT[build].root, root)
    world = World(root)
    world.git("update-index", "-q", "--refresh")
    return world


def adds(name):
    """The keys of a cycle that adds one file."""
    return {"build": f"echo {name} > src/{name}.txt", "accept": f"test -f src/{name}.txt"}


def past(world):
    """`one` and `two` are on main, `pr` is on a branch of its own, and `open` is a draft."""
    world.commit({"src/long.txt": LINES})
    world.git("tag", "start")
    quoted = f"As in:\nCyclegate-Cycle: other\nCyclegate-Log: {'0' * 40}"
    for name, keys in (("one", {"title": "=1+1"}), ("two", {"goal": quoted})):
        world.draft(name, **adds(name), **keys)
        world.approve(name)
    insert = "awk '1; NR == 20 { print \"new\" }' src/long.txt > src/x; mv src/x src/long.txt"
    world.draft("pr", build=insert, accept="grep -q new src/long.txt")
    world.approve("pr", "--to-branch", "pr")
    world.git("tag", "draft", world.draft("open", **adds("open"))["commit"])
    world.git("clean", "-fdq")
    world.git("repack", "-dq")  # One pack is quicker to copy than hundreds of loose objects.


def clone(world, *options):
    root = world.root.with_name(f"clone-{len(list(world.root.parent.iterdir()))}")
    world.git("clone", "-q", *options, world.root.as_uri(), root)
    return World(root)


def report(world, require=None):
    return audit(Project.find(world.root), require)


def codes(world, require=None):
    """Return the codes of the faults and then the notes, except the unmerged pull request's."""
    found = report(world, require)
    return [each.code for each in (*found.faults, *found.notes) if each.code != "not-merged"]


def message(world, commit):
    return world.git("log", "-1", "--format=%B", commit)


def commit(world, tree, parents, text):
    options = [word for parent in parents for word in ("-p", parent)]
    return world.git("commit-tree", *options, tree, stdin=text.encode())


def rewrite_log(world, change, *, relink=False):
    """Rebuild the log from `change(events)`. A careful forger also relinks the chain."""
    old = world.git("rev-list", "--reverse", "cyclegate/log").split()
    tree, parent, events = world.git("rev-parse", f"{old[0]}^{{tree}}"), None, world.events()
    for seq, (event, was) in enumerate(
        zip(change(world.events()), [*zip(old, events, strict=True), *[None] * 9], strict=False), 1
    ):
        if was and event == was[1] and parent == event.get("parent"):
            parent = was[0]
            continue
        if relink:
            event |= {"seq": seq, "parent": parent}
        subject = event.pop("subject", f"{event['cycle']}: {event['step']} -> {event['state']}")
        parent = commit(world, tree, filter(None, [parent]), f"{subject}\n\n{json.dumps(event)}\n")
    world.git("update-ref", "refs/heads/cyclegate/log", parent)
    return parent


def editing(cycle, step, **fields):
    return lambda events: [
        event | fields if (event["cycle"], event["step"]) == (cycle, step) else event
        for event in events
    ]


def place(world, cycle, step):
    return [(event["cycle"], event["step"]) for event in world.events()].index((cycle, step))


def cut_log(world, cycle, step):
    """Leave this event as the last."""
    commits = world.git("rev-list", "--reverse", "cyclegate/log").split()
    world.git("update-ref", "refs/heads/cyclegate/log", commits[place(world, cycle, step)])
