"""The command that writes a first policy, and tries it."""

from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.arguments import Json
from cyclegate.cli.output import print_json, say, tell
from cyclegate.config.formats import FORMAT
from cyclegate.config.layout import Layout
from cyclegate.config.presets import PRESETS
from cyclegate.engine.project import Project
from cyclegate.lifecycle.progress import Progress
from cyclegate.onboarding import agent_tables, init
from cyclegate.onboarding.init import AGENTS_FILE, PolicyDraft, Written
from cyclegate.onboarding.trial import Tried
from cyclegate.text import counted, listed, well_formed


class _TrialProgress(Progress):
    """Names each command as it starts, because the gates may take minutes."""

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        tell(f"  ... {label.partition(', ')[2]}")


def init_command(
    folder: Annotated[
        str | None,
        typer.Option("--dir", metavar=".cyclegate", help="Put cyclegate's folders in this folder."),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Use this test command instead of detecting one."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Set up an agent for `add`: {', '.join(PRESETS)}, or your own command.",
        ),
    ] = None,
    agents_md: Annotated[
        bool, typer.Option("--agents-md", help="Add a section for coding agents to AGENTS.md.")
    ] = False,
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Write the policy without trying it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a first policy for this repository, and try it. An existing one is never replaced."""
    narrate = (lambda _: None) if as_json else say
    layout, repo = init.layout_in(folder), Project.find().repo
    choice = None if agent is None else agent_tables.choose(agent)
    existing = init.existing_layout(repo) if (agents_md or choice) and gate is None else None
    layout = existing or layout

    paths: list[str] = []
    written, draft, tried = Written(), None, None
    if choice or not existing:
        draft = PolicyDraft(repo, layout, is_new=not existing, gate=gate, agent=choice)
        paths += [layout.policy] if draft.save() else []
        written = draft.describe()
    if not existing:
        narrate(_describe_policy(layout, written))
    if choice and paths:
        narrate("\n".join([f"Set up the agent {choice.name} in {layout.policy}.", *choice.notes]))
    elif choice:
        narrate(f"{layout.policy} has the agent {choice.name} and a [backlog] already.")
    if agents_md and init.add_agents_section(repo, layout):
        paths.append(AGENTS_FILE)
        narrate(f"Added a section to {AGENTS_FILE}.")
    elif agents_md:
        narrate(f"{AGENTS_FILE} has the section already.")
    elif not choice:
        narrate("`cyclegate init --agents-md` adds a section for coding agents to AGENTS.md.")

    is_changed = layout.policy in paths
    if draft and is_changed and not (no_check or written.needs_gate):
        tell("\nTrying the policy on the latest commit. Ctrl-C stops this, and keeps the policy.")
        tried = draft.try_out(_TrialProgress())
        written = draft.describe()
        narrate(_describe_trial(written, tried))
    steps = [init.commit_command(repo, paths), "cyclegate doctor"] if is_changed else []
    if steps:
        narrate("\nThe policy takes effect once it is committed. Read it, then run:")
        narrate("\n".join(f"  {step}" for step in steps))
    if tried:
        narrate(_verdict(tried))
    if as_json:
        notes = [*written.notes, *(choice.notes if choice and is_changed else ())]
        answer = {"format": FORMAT, "policy": layout.policy, "written": paths, "next": steps}
        print_json(answer | _document(written, tried, notes))


def _describe_policy(layout: Layout, written: Written) -> str:
    if written.needs_gate:
        lines = [
            f"Wrote {layout.policy}, but no tests were recognised, so you must fill in its gate.",
            "Set the gate's `run` to your test command. Until then, no cycle is built.",
        ]
    else:
        purpose = f", for {listed(written.recognised)}" if written.recognised else ""
        lines = [f"Wrote {layout.policy}{purpose}."]
    lines += [f"  gate {gate.name}: {gate.run}" for gate in written.gates]
    reasons = dict.fromkeys(each.reason for each in written.left_out)
    for reason in reasons:
        lines.append(f"Left out, because {reason}:")
        lines += [f"  {each.command}" for each in written.left_out if each.reason == reason]
    return "\n".join([*lines, *written.notes])


def _describe_trial(written: Written, tried: Tried) -> str:
    off = {gate.name for gate in written.gates if gate.off}
    lines = [
        f"  gate {each.name}: {'commented out, because ' if each.name in off else ''}{each}"
        for each in tried.gates
    ]
    return "\n".join([*lines, *tried.notes])


def _verdict(tried: Tried) -> str:
    if not tried.problems:
        return "\nThe project is ready."
    lines = [f"\nThe project isn't ready yet. It has {counted(len(tried.problems), 'problem')}:"]
    for problem in tried.problems:
        lines.append(f"- {problem.message}")
        lines += [f"  | {line}" for line in problem.output.splitlines()]
    return "\n".join(lines)


def _document(written: Written, tried: Tried | None, notes: list[str]) -> dict[str, object]:
    def texts(**fields: str) -> dict[str, str]:
        return {name: well_formed(text) for name, text in fields.items()}

    found = tried or Tried()
    return {
        "recognised": written.recognised,
        "needs_gate": written.needs_gate,
        "notes": [well_formed(note) for note in (*notes, *found.notes)],
        "left_out": [texts(command=each.command, reason=each.reason) for each in written.left_out],
        "commented_out": [texts(gate=g.name, reason=g.off) for g in written.gates if g.off],
        "ready": not tried.problems if tried else None,
        "problems": [texts(message=each.message, output=each.output) for each in found.problems],
    }
