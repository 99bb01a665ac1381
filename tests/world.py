"""A real repository, and one helper that plays the agent, cron and the owner against it."""

import json
import os
import subprocess
from pathlib import Path

from tests.programs import cyclegate

POLICY = """\
format = 1
{top}
[[gates]]
name = "tests"
run = {gate}
{more}
"""
FILES = {
    "src/a.py": "VALUE = 1\n",
    "tests/gate.sh": "! grep -rq BROKEN src\n",
    "docs/x.md": "# X\n",
    ".gitignore": "build/\n.venv/\n.env\n",
}
COMMIT_RECORDS = "[records]\ncommit = true"
HOLD_OVERLAPS = '[landing]\noverlap = "hold"'
NO_CONTROLS = '[controls]\ndo_nothing = false\nunwitnessed = "off"'
FIX = "echo 'VALUE = 2' > src/a.py"
FIXED = "grep -q 'VALUE = 2' src/a.py"


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class World:
    """Starts valid: `src/a.py` has `VALUE = 1`, and the gate fails if `src` says BROKEN."""

    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, *init_options):
        world = cls(root)
        world.root.mkdir(parents=True)
        world.git("init", "-q", *init_options)
        world.write(FILES)
        world.policy()
        return world

    # Files and git

    def git(self, *args, stdin=None, check=True):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=self.root, input=stdin, capture_output=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.decode(errors="surrogateescape").removesuffix("\n")

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, files=None, message="A change of the owner's"):
        """Commit these files alone, or with none given, everything."""
        self.write(files or {})
        self.git("add", *(["-f", "--", *files] if files else ["-A"]))
        self.git("commit", "-q", "--allow-empty", "-m", message, *(files or ()))
        return self.head

    def policy(self, more="", *, top="", gate="sh tests/gate.sh"):
        """Commit a policy. `more` follows the gate, and `top` comes before it."""
        is_first = not (self.root / "gates").exists()
        files = {"gates/policy.toml": POLICY.format(top=top, gate=toml(gate), more=more)}
        self.write(files)
        self.commit(None if is_first else files, "Set the policy")

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def changed(self, commit):
        """The paths that a commit changes."""
        options = ("-r", "-z", "--name-only", "--no-renames", "--no-commit-id")
        return set(self.git("diff-tree", *options, commit).split("\0")[:-1])

    def uncommitted(self, *flags):
        """What `git status` lists, apart from cycle files, which don't land."""
        return self.git("status", "--porcelain", *flags, "--", ":!cycles")

    def owners_things(self):
        """Every byte that is the owner's: files, index, HEAD, branches, stash and config."""
        found = {}
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (Path(folder, name) for name in names):
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(self.root))] = (path.lstat().st_mode, content)
        for name in ("index", "HEAD", "config"):
            path = self.root / self.git("rev-parse", "--git-path", name)
            found[f".git/{name}"] = path.read_bytes()
        refs = self.git("for-each-ref").splitlines()
        return found | {"refs": [line for line in refs if "cyclegate/" not in line]}

    # The driver

    def __call__(self, *args, code=0, **options):
        return cyclegate(*args, **{"cwd": self.root, "code": code, **options})

    def describe(self, name="fix", *, build=FIX, accept=FIXED, acceptance=None, **keys):
        """Write a cycle file. `build` is a command, a table, or None for submitted work."""
        cycle = {"title": f"Do {name}", "allow": ["src/**"], **keys}
        cycle["acceptance"] = {"run": accept, **(acceptance or {})}
        if build is not None:
            cycle["build"] = build if isinstance(build, dict) else {"run": build}
        text = "".join(f"{key} = {toml(value)}\n" for key, value in cycle.items())
        self.write({f"cycles/{name}.toml": text})
        return f"cycles/{name}.toml"

    def register(self, name="fix", **keys):
        return self("register", self.describe(name, **keys), "--json").json

    def run(self, name="fix", code=0, **options):
        return self("run", name, "--json", code=code, **options).json

    def status(self, name="fix"):
        return self("status", name, "--json").json

    def draft(self, name="fix", **keys):
        self.register(name, **keys)
        status = self.run(name)
        assert status["state"] == "drafted", status
        return status["draft"]

    def refusal(self, name="fix", **keys):
        """Drive a cycle that must fail at its only attempt, and give the reason."""
        self.register(name, **{"attempts": 1, **keys})
        status = self.run(name, code=1)
        assert (status["state"], status["draft"]) == ("failed", None)
        return status["reason"]

    def approve(self, name="fix", *flags, code=0, **options):
        digest = self.status(name)["draft"]["digest"]
        return self(
            "approve", name, "--digest", digest, "--json", *flags, code=code, **options
        ).json

    def events(self, name=None):
        """The log, read with git alone."""
        bodies = self.git("log", "--reverse", "--format=%b", "cyclegate/log", "--")
        found = [json.loads(line) for line in bodies.split("\n") if line]
        return [event for event in found if name in (None, event.get("cycle"))]

    def record(self, name="fix"):
        """The latest record.json, which the log has whether or not it is committed."""
        stages = [event for event in self.events(name) if event["step"] == "stage"]
        return json.loads(stages[-1]["record"])

    def steps(self, name="fix"):
        return [event["step"] for event in self.events(name)]
