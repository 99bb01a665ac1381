from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.claims.check import check_claims
from cyclegate.cli.check.report import conclude
from cyclegate.cli.check.wording import summary
from cyclegate.cli.output import Json
from cyclegate.text import counted

ClaimsFile = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="The claims. By default, knowledge/claims.json."),
]


def command(file: ClaimsFile = None, as_json: Json = False) -> None:
    """Check that each claim's evidence is still there, and unchanged."""
    result = check_claims(file)
    claims, evidence = result.counts["claims"], result.counts["evidence"]
    checked = f"{counted(claims, 'claim')} and {counted(evidence, 'piece')} of evidence"
    conclude(result, summary(result.verdict, result.findings, checked), as_json)
