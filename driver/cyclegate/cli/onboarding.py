"""Commands for getting started: doctor, demo and schema."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Literal

import typer

from cyclegate.cli.arguments import Json
from cyclegate.cli.output import print_json, say, tell
from cyclegate.config.cycle import Cycle
from cyclegate.config.formats import FORMAT
from cyclegate.config.parsing import json_schema
from cyclegate.config.policy import Policy
from cyclegate.errors import combined_exit_code
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.onboarding import blind_spots
from cyclegate.onboarding.demo import Demo
from cyclegate.onboarding.diagnoses import Diagnosis
from cyclegate.onboarding.doctor import examine
from cyclegate.review.documents import document
from cyclegate.text import counted, listed, well_formed
from cyclegate.trust.reasons import Code

_DEMO_WIDTH = 80


class _DoctorProgress(Progress):
    """Names each command as it starts, because the gates may take minutes."""

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        tell(f"{'...':<9}{label}")


def doctor_command(as_json: Json = False) -> int:
    """Check the machine and the policy, and prove that the gates notice broken source."""
    found = []
    for diagnosis in examine(Path.cwd(), _DoctorProgress() if sys.stderr.isatty() else Progress()):
        found.append(diagnosis)
        if not as_json:
            say(_format_diagnosis(diagnosis))
    code = combined_exit_code(each.exit_code for each in found)
    if as_json:
        findings = list(map(_diagnosis_document, found))
        print_json({"format": FORMAT, "ok": not code, "findings": findings})
    else:
        say(f"\n{_doctor_summary(found)}")
    return code


def _diagnosis_document(diagnosis: Diagnosis) -> dict[str, str]:
    fields = ("topic", "level", "message", "output")
    return {name: well_formed(getattr(diagnosis, name)) for name in fields}


def _format_diagnosis(diagnosis: Diagnosis) -> str:
    head = f"{diagnosis.level:<9}{diagnosis.topic:<12}"
    margin = " " * len(head)
    width = max(shutil.get_terminal_size((100, 0)).columns - len(head), 40)
    lines = [line for part in diagnosis.message.splitlines() for line in _wrap(part, width)]
    lines += [f"| {line}" for line in diagnosis.output.splitlines()]
    return head + f"\n{margin}".join(lines)


def _doctor_summary(found: list[Diagnosis]) -> str:
    if problems := sum(each.level == "problem" for each in found):
        return (
            f"Not ready: {counted(problems, 'problem')}. Fix what is listed, then run this again."
        )
    warnings = [each.topic for each in found if each.level == "warning"]
    if gaps := [topic for topic in dict.fromkeys(warnings) if topic in blind_spots.TOPICS]:
        return (
            "Cycles can run, but some bad work would pass. Before you rely on the gates, read the "
            f"warnings under {listed(gaps)}."
        )
    ready = f"Ready, with {counted(len(warnings), 'warning')}." if warnings else "Ready."
    return f"{ready} Next: cyclegate register --help"


def demo_command(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR",
            help="A new or empty folder. Default: a temporary one.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run five cycles in a small new repository, to see work drafted, refused and declined."""
    demo = Demo(folder)
    narrate = (lambda _: None) if as_json else say
    narrate(_paragraph(demo.script.opening))
    if missing := demo.missing_sandbox:
        tell(
            f"No sandbox works here ({missing.cause}), so the demo's own scripts run without one. "
            f"Cycles in your repositories would wait until one does. {missing.remedy}."
        )
    statuses = []
    steps: dict[str, str] = {}
    for number, (scene, status) in enumerate(demo.play(), 1):
        narrate(f"\n{number}. {scene.id}\n{_paragraph(scene.story, 3)}")
        narrate(_paragraph(_demo_outcome(status), 3))
        statuses.append(status)
        if status.draft and not steps:
            steps["review"] = demo.command("review", status.id)
            steps["approve"] = demo.command("approve", status.id, "--digest", status.draft.digest)
    sandbox = status.candidates.sandbox
    narrate(f"\nThe branch hasn't moved: only you can land a draft. Sandbox: {sandbox}.")
    narrate(f"\nRead the first one:\n  {steps['review']}\nLand it:\n  {steps['approve']}")
    if as_json:
        print_json(
            {
                "format": FORMAT,
                "repository": well_formed(str(demo.root)),
                "cycles": [document(status) for status in statuses],
                "next": {name: well_formed(step) for name, step in steps.items()},
            }
        )


def _demo_outcome(status: Status) -> str:
    if status.draft:
        subject = status.definition.agent_message or status.registration.title
        return f"=> Drafted as {status.draft.commit[:12]}: {subject}"
    assert status.reason
    if status.reason.code is Code.DECLINED:
        return f"=> Declined. {status.reason.message}"
    return f"=> Refused ({status.reason.code}). {status.reason.message}"


def _paragraph(text: str, indent: int = 0) -> str:
    return "\n".join(" " * indent + line for line in _wrap(text, _DEMO_WIDTH - indent))


def _wrap(text: str, width: int) -> list[str]:
    """Wrap text without breaking a path, a flag or an id."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def schema_command(
    file: Annotated[
        Literal["policy", "cycle"] | None,
        typer.Argument(metavar="FILE", help="Print only this schema."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the JSON Schemas of the policy and of a cycle file."""
    schemas = {"policy": json_schema(Policy), "cycle": json_schema(Cycle)}
    print_json(schemas[file] if file else {"format": FORMAT, **schemas})
