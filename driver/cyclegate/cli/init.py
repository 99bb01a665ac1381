from typing import Annotated

import typer

from cyclegate.cli.output import Json, show
from cyclegate.config.formats import FORMAT
from cyclegate.config.layout import Layout
from cyclegate.engine.project import Project
from cyclegate.onboarding import init
from cyclegate.onboarding.init import AGENTS_FILE, Written
from cyclegate.text import listed, well_formed


def command(
    folder: Annotated[
        str | None,
        typer.Option("--dir", metavar=".cyclegate", help="Keep the driver's folders under this."),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="The test command, in place of what is recognised."),
    ] = None,
    agents_md: Annotated[
        bool, typer.Option("--agents-md", help="Add a section for coding agents to AGENTS.md.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a first policy for this repository. An existing one is never replaced."""
    layout, repo = init.layout_in(folder), Project.find().repo
    written = None
    if agents_md and gate is None and (existing := init.existing_layout(repo)):
        layout = existing
    else:
        written = init.write_policy(repo, layout, gate)
    paths = [layout.policy] if written else []
    lines = _told(layout, written) if written else []
    if not agents_md:
        lines.append("`cyclegate init --agents-md` adds a section for coding agents to AGENTS.md.")
    elif init.add_agents_section(repo, layout):
        paths.append(AGENTS_FILE)
        lines.append(f"Added a section to {AGENTS_FILE}.")
    else:
        lines.append(f"{AGENTS_FILE} has the section already.")
    steps = [init.commit_command(repo, paths), "cyclegate doctor"] if written else []
    if steps:
        lines += ["", "Only a committed policy counts. Read it, and then:"]
        lines += [f"  {step}" for step in steps]
    document = {
        "format": FORMAT,
        "policy": layout.policy,
        "written": paths,
        "recognised": written.recognised if written else (),
        "needs_gate": bool(written and not written.gates),
        "notes": [well_formed(note) for note in written.notes] if written else (),
        "next": steps,
    }
    show(as_json, document, "\n".join(lines))


def _told(layout: Layout, written: Written) -> list[str]:
    if not written.gates:
        return [
            f"Wrote {layout.policy}, but its gate is for you to fill in: no tests were recognised.",
            "Put your test command in its `run`. Until then every cycle stops before its build.",
            *written.notes,
        ]
    purpose = f", for {listed(written.recognised)}" if written.recognised else ""
    gates = [f"  gate {gate.name}: {gate.run}" for gate in written.gates]
    return [f"Wrote {layout.policy}{purpose}.", *gates, *written.notes]
