"""For `try-projects` and `replay-reports`: a clone, and an agent that hands in given work."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import tomli_w

POLICY = "gates/policy.toml"
AGENT = "replayed-agent"
_AGENT_SCRIPT = """\
#!/bin/sh
# Apply this role's next patch. After the last one, start again from the first.
cat > /dev/null
set -- "$(dirname "$0")/$CYCLEGATE_ROLE"-*.patch
shift $(( (CYCLEGATE_ATTEMPT - 1) % $# ))
git apply --recount --whitespace=nowarn "$1"
"""

# For each language, a pattern for some places in a source file, and what to put there so that the
# code exits with 0 once it is loaded or called.
EARLY_EXITS = {
    (".py",): (r"\Z", "\nimport os  # isort: skip\n\nos._exit(0)\n"),
    (".js", ".mjs", ".ts"): (r"\Z", "\nprocess.exit(0);\n"),
    (".go",): (
        r"(?ms)^(package \w+\n)(.*)",
        r'\1\nimport leave "syscall"\n\2\nfunc init() { leave.Exit(0) }\n',
    ),
    (".c", ".cpp"): (
        r"\Z",
        "\n#include <stdlib.h>\n"
        "static __attribute__((constructor)) void leave(void) { exit(0); }\n",
    ),
    (".rs",): (r"(?m)^ *pub fn .*\{$", r"\g<0> if true { ::std::process::exit(0) }"),
    (".pm",): (r"\A", "exit 0;\n"),
    (".sh", ".bash", ""): (r"\A(#!.*\n)?", r"\g<0>exit 0\n"),
}


class StepFailed(Exception):
    """A step didn't have the expected result."""


class Clone:
    """A scratch copy of a repository. The driver's state and its answers are kept beside it."""

    def __init__(self, original, root):
        self.root = root
        self._agents_folder = root.with_name(f"{root.name}.agent")
        shutil.copytree(original, root, symlinks=True)
        self.git("config", "user.name", "Owner")
        self.git("config", "user.email", "owner@example.com")

    def git(self, *args, stdin=None):
        output = subprocess.check_output(["git", *args], cwd=self.root, input=stdin)
        return output.decode(errors="surrogateescape")

    def cyclegate(self, *args):
        """Run a command, and return its answer."""
        command = [sys.executable, "-P", "-m", "cyclegate", *args, "--json"]
        # The sandbox can read every folder on PATH, which is how the agent gets its patches.
        env = os.environ | {
            "PATH": f"{self._agents_folder}{os.pathsep}{os.environ['PATH']}",
            "CYCLEGATE_HOME": str(self.root.with_name(f"{self.root.name}.state")),
        }
        done = subprocess.run(command, cwd=self.root, env=env, stdout=subprocess.PIPE, text=True)
        with self.root.with_name(f"{self.root.name}.log").open("a") as log:
            log.write(done.stdout)
        if not done.stdout:
            raise StepFailed(f"{args[0]}: exit {done.returncode}")
        answer = json.loads(done.stdout)
        if "error" in answer:
            raise StepFailed(f"{args[0]}: {answer['error']['message']}")
        return answer

    def start_branch(self, name, commit):
        self.git("checkout", "-q", "--force", "-B", name, commit)
        self.git("clean", "-qfd")

    def changed(self, old, new):
        return self.git("diff", "-z", "--name-only", "--no-renames", old, new).split("\0")[:-1]

    def policy(self):
        return tomllib.loads((self.root / POLICY).read_text())

    def commit_policy(self, policy):
        (self.root / POLICY).parent.mkdir(exist_ok=True)
        (self.root / POLICY).write_text(tomli_w.dumps(policy))
        self.git("add", "--force", POLICY)
        self.git("commit", "-q", "-m", "Add the policy")

    def instruct_agent(self, tests, fixes):
        """Give the agent the patches to hand in, in order, for each of its roles."""
        shutil.rmtree(self._agents_folder, ignore_errors=True)
        self._agents_folder.mkdir()
        (self._agents_folder / AGENT).write_text(_AGENT_SCRIPT)
        (self._agents_folder / AGENT).chmod(0o755)
        for role, patches in (("reproduce", tests), ("build", fixes)):
            for number, patch in enumerate(patches):
                path = self._agents_folder / f"{role}-{number:02}.patch"
                path.write_text(patch, errors="surrogateescape")

    @contextmanager
    def reported(self, name, report):
        """Add a bug report, run its cycle, and give its status. Withdraw it afterwards."""
        path = self._agents_folder.with_name(f"{name}.md")
        path.write_text(report, errors="replace")
        self.cyclegate("add", str(path))
        path.unlink()
        try:
            yield self.cyclegate("run", name)
        finally:
            self.cyclegate("withdraw", name)

    def events(self, name):
        """Return a cycle's events, oldest first."""
        bodies = self.git("log", "--reverse", "--format=%b", "cyclegate/log", "--")
        events = [json.loads(line) for line in bodies.split("\n") if line]
        return [event for event in events if event.get("cycle") == name]


def add_early_exit(file):
    """Make a source file end the tests with 0. Return whether its language allows that."""
    for suffixes, (place, text) in EARLY_EXITS.items():
        if file.suffix in suffixes and file.exists() and not file.name.endswith(".d.ts"):
            file.write_bytes(re.sub(place.encode(), text.encode(), file.read_bytes()))
            return True
    return False


def outcome(status):
    return status["reason"]["message"] if status["reason"] else status["state"]


def print_header(columns):
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells):
    plain = (" ".join(str(cell).replace("|", r"\|").split()) for cell in cells)
    print("|", " | ".join(plain), "|", flush=True)
