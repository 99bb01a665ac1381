from pathlib import Path
from typing import Annotated

import typer

from cyclegate.core.text import counted
from cyclegate.faces.cli.check.report import conclude
from cyclegate.faces.cli.check.wording import summary
from cyclegate.faces.cli.output import Json
from cyclegate.usecases.evidence.claims import check_claims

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
