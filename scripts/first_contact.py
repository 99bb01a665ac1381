"""For `try-projects`: meets a clone as a new user would.

The clone is checked out at a commit that fixes something and changes its tests. Its copy goes back
to that commit's parent, and gets `init --agent`, one commit and `add`. The policy is never edited.
The agent is a script that writes the commit's tests. If a gate lists its tests, the first fix only
ends them early, and must be refused. The next is the commit's own, and must reach a draft.
"""

import re
import subprocess
import sys
from pathlib import Path

from replaying import AGENT, StepFailed, add_early_exit, outcome

from cyclegate.config.patterns import matches_any

COLUMNS = ("Project", "Fix", "Gates", "Commented out", "Criterion", "Early exit", "Result")
CYCLE = "fix"


def set_up(clone, row):
    """Run `init`, and the one command that it suggests, which commits the policy."""
    clone.instruct_agent([], [])
    answer = clone.cyclegate("init", "--agent", AGENT)
    policy = clone.policy()
    row["Gates"] = ", ".join(gate["name"] for gate in policy["gates"])
    row["Commented out"] = ", ".join(each["gate"] for each in answer["commented_out"])
    is_single = re.search(r"\{(files|folders|names|modules)", policy["backlog"]["run"])
    row["Criterion"] = "single" if is_single else "all"
    if answer["problems"]:
        raise StepFailed(f"init: {answer['problems'][0]['message']}")
    subprocess.run(answer["next"][0], shell=True, cwd=clone.root, check=True, stdout=sys.stderr)


def divide(clone, fix):
    """Return a commit's tests and its source, as the policy divides them."""
    policy = clone.policy()
    tests, source = [], []
    for path in clone.changed(f"{fix}^", fix):
        # Such a path is usually a workflow, or a manifest with a new version number.
        is_allowed = matches_any([*policy["tests"], *policy["backlog"]["allow"]], path)
        if matches_any(policy["protect"], path) or not is_allowed:
            print(f"Left out, because no agent may change it: {path}", file=sys.stderr)
        elif matches_any(policy["tests"], path):
            tests.append(path)
        else:
            source.append(path)
    if not tests or not source:
        raise StepFailed("the policy's `tests` doesn't divide the commit")
    return tests, source


def patch_of(clone, fix, paths):
    return clone.git("diff", "--binary", "--no-renames", f"{fix}^", fix, "--", *paths)


def early_exit(clone, source):
    """Return a patch that makes the first of these files that is code end the tests with 0."""
    for path in sorted(source, key=lambda path: not Path(path).suffix):
        if add_early_exit(clone.root / path):
            patch = clone.git("diff")
            clone.git("checkout", "-q", ".")
            return patch
    raise StepFailed("this script can't write an early exit in the fix's language")


def fix_the_report(clone, fix, row):
    tests, source = divide(clone, fix)
    fixes = [patch_of(clone, fix, source)]
    has_list = any(gate.get("junit") for gate in clone.policy()["gates"])
    if has_list:
        most_changed = sorted(source, key=lambda path: -len(patch_of(clone, fix, [path])))
        fixes.insert(0, early_exit(clone, most_changed))
    else:
        row["Early exit"] = "no list"
    clone.instruct_agent([patch_of(clone, fix, tests)], fixes)

    with clone.reported(CYCLE, clone.git("log", "-1", "--format=%B", fix)) as status:
        events = clone.events(CYCLE)
        steps = [event["step"] for event in events]
        if has_list and "reproduce" in steps:
            builds = events[steps.index("reproduce") :]
            refusals = [event["reason"] for event in builds if event["step"] == "refuse"]
            if refusals:
                row["Early exit"] = f"refused: {refusals[0]['message']}"
        if not status["draft"]:
            raise StepFailed(outcome(status))
        if "Early exit" not in row:
            raise StepFailed("THE EARLY EXIT WAS DRAFTED")
        if different := set(clone.changed(fix, status["draft"]["commit"])) & {*tests, *source}:
            raise StepFailed(f"the draft differs from the fix in {', '.join(sorted(different))}")


def try_project(clone):
    fix = clone.git("rev-parse", "--short=7", "HEAD").strip()
    clone.start_branch("trial", f"{fix}^")
    row = {"Project": clone.root.name, "Fix": fix}
    try:
        set_up(clone, row)
        fix_the_report(clone, fix, row)
    except StepFailed as error:
        return row | {"Result": f"missed: {error}"}
    return row | {"Result": "drafted"}
