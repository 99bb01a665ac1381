"""The commands that check claims: `check claims`, `check published` and `check bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.claims.bundle import check_bundle
from cyclegate.checks.claims.evidence import check_claims
from cyclegate.checks.claims.published import check_published
from cyclegate.cli.arguments import Json
from cyclegate.cli.bundle import Folder, gaps_and_costs
from cyclegate.cli.check.reporting import conclude, summary
from cyclegate.text import counted

ClaimsFile = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="The claims file. Default: knowledge/claims.json."),
]


def claims_command(file: ClaimsFile = None, as_json: Json = False) -> None:
    """Check that each claim's evidence still exists and hasn't changed."""
    result = check_claims(file)
    claims, evidence = result.counts["claims"], result.counts["evidence"]
    checked = f"{counted(claims, 'claim')} and {counted(evidence, 'piece')} of evidence"
    conclude(result, summary(result.verdict, result.findings, checked), as_json)


def published_command(
    file: ClaimsFile = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="REV",
            help="Look for uncorrected changes only back to this commit.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that pages state each claim's current wording, and no wording that was corrected."""
    result = check_published(file, since)
    claims, pages = result.counts["claims"], result.counts["pages"]
    checked = f"{counted(claims, 'claim')} on {counted(pages, 'page')}"
    conclude(result, summary(result.verdict, result.findings, checked), as_json)


def bundle_command(folder: Folder = None, as_json: Json = False) -> None:
    """Check a folder of evidence against its manifest, for missing, changed or extra files."""
    result = check_bundle(folder)
    checked = f"a bundle of {counted(result.counts['files'], 'file')}"
    lines = [summary(result.verdict, result.findings, checked)]
    lines += gaps_and_costs(result.gaps, result.costs)
    if not result.verdict.clear:
        lines.append(
            "Restore the files. If the changes are intended, run `cyclegate bundle` again."
        )
    conclude(result, "\n".join(lines), as_json)
