import shutil
import sys
import textwrap
from pathlib import Path

import typer

from cyclegate.cli.output import Json, print_json, say, tell
from cyclegate.config.formats import FORMAT
from cyclegate.errors import gravest
from cyclegate.lifecycle.progress import Progress
from cyclegate.onboarding.diagnoses import Diagnosis
from cyclegate.onboarding.doctor import examine
from cyclegate.text import counted, well_formed


class _Waiting(Progress):
    """The gates may take minutes."""

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        tell(f"{'...':<9}{label}")


def command(as_json: Json = False) -> None:
    """Check the machine and the policy, and prove that the gates notice broken source."""
    found = []
    for diagnosis in examine(Path.cwd(), _Waiting() if sys.stderr.isatty() else Progress()):
        found.append(diagnosis)
        if not as_json:
            say(_told(diagnosis))
    code = gravest(each.exit_code for each in found)
    if as_json:
        print_json({"format": FORMAT, "ok": not code, "findings": list(map(_document, found))})
    else:
        say(f"\n{_verdict(found)}")
    raise typer.Exit(code)


def _document(diagnosis: Diagnosis) -> dict[str, str]:
    fields = ("topic", "level", "message", "output")
    return {name: well_formed(getattr(diagnosis, name)) for name in fields}


def _told(diagnosis: Diagnosis) -> str:
    head = f"{diagnosis.level:<9}{diagnosis.topic:<12}"
    margin = " " * len(head)
    width = max(shutil.get_terminal_size((100, 0)).columns - len(head), 40)
    lines = [
        line
        for paragraph in diagnosis.message.splitlines()
        for line in textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
    ]
    lines += [f"| {line}" for line in diagnosis.output.splitlines()]
    return head + f"\n{margin}".join(lines)


def _verdict(found: list[Diagnosis]) -> str:
    levels = [diagnosis.level for diagnosis in found]
    if problems := levels.count("problem"):
        return f"Not ready: {counted(problems, 'problem')}. Mend what is named, and run this again."
    warnings = levels.count("warning")
    ready = f"Ready, with {counted(warnings, 'warning')}." if warnings else "Ready."
    return f"{ready} Next: cyclegate register --help"
