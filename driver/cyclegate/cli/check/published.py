from cyclegate.checks.claims.check import check_published
from cyclegate.cli.check.claims import ClaimsFile
from cyclegate.cli.check.report import conclude
from cyclegate.cli.check.wording import summary
from cyclegate.cli.output import Json
from cyclegate.text import counted


def command(file: ClaimsFile = None, as_json: Json = False) -> None:
    """Check that pages state each claim as it stands, and nothing that was corrected."""
    result = check_published(file)
    claims, pages = result.counts["claims"], result.counts["pages"]
    checked = f"{counted(claims, 'claim')} on {counted(pages, 'page')}"
    conclude(result, summary(result.verdict, result.findings, checked), as_json)
