"""A gate that writes a report: every "Zed" in a text file of `src` or `notes` is a finding."""

GATE = """\
import glob, json, os, re
findings = [
    {"text": "Zed", "sentence": line, "place": found.start(), "item": path, "rule": "zed/1"}
    for path in sorted(glob.glob("src/*.txt") + glob.glob("notes/*.txt"))
    for line in open(path).read().splitlines()
    for found in re.finditer("Zed", line)
]
report = {"verdict": "needs-adjudication" if findings else "pass", "findings": findings}
json.dump(report, open(os.environ["CYCLEGATE_REPORT"], "w"))
raise SystemExit(bool(findings))
"""


def add_gate(world):
    world.commit({"tests/zed.py": GATE})
    world.policy(gate="python3 -S tests/zed.py")


def block(world, name="mail", text="Ask Zed.", **keys):
    """Drive a cycle that writes this text until its findings block it."""
    keys = {"build": f"printf '{text}' > src/{name}.txt", **keys}
    world.register(name, accept=f"test -f src/{name}.txt", **keys)
    assert world.run(name)["state"] == "blocked"
