import textwrap
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.output import Json, print_json, say
from cyclegate.config.formats import FORMAT
from cyclegate.lifecycle.status import Status
from cyclegate.onboarding.demo import Demo
from cyclegate.review.documents import document
from cyclegate.text import well_formed

_WIDTH = 80


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            help="A new or empty folder. Default: a temporary one.",
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Drive three cycles in a small new repository: one to its draft, and two to refusals."""
    demo = Demo(folder)
    narrate = (lambda _: None) if as_json else say
    narrate(_wrapped(demo.script.opening))
    statuses, steps = [], {}
    for number, (scene, status) in enumerate(demo.play(), 1):
        narrate(f"\n{number}. {scene.id}\n{_wrapped(scene.story, 3)}")
        narrate(_wrapped(_ending(status), 3))
        statuses.append(status)
        if status.draft:
            steps["review"] = demo.command("review", status.id)
            steps["approve"] = demo.command("approve", status.id, "--digest", status.draft.digest)
    narrate(f"\nThe branch hasn't moved: only you can land the draft. Sandbox: {status.sandbox}.")
    narrate(f"\nRead it:\n  {steps['review']}\nLand it:\n  {steps['approve']}")
    if as_json:
        print_json(
            {
                "format": FORMAT,
                "repository": well_formed(str(demo.root)),
                "cycles": [document(status) for status in statuses],
                "next": {name: well_formed(step) for name, step in steps.items()},
            }
        )


def _ending(status: Status) -> str:
    if status.draft:
        return f"=> Drafted as {status.draft.commit[:12]}."
    assert status.reason
    return f"=> Refused ({status.reason.code}). {status.reason.message}"


def _wrapped(text: str, indent: int = 0) -> str:
    lines = textwrap.fill(text, _WIDTH - indent, break_on_hyphens=False, break_long_words=False)
    return textwrap.indent(lines, " " * indent)
