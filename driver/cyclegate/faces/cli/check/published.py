from cyclegate.core.text import counted
from cyclegate.faces.cli.check.claims import ClaimsFile
from cyclegate.faces.cli.check.report import conclude
from cyclegate.faces.cli.check.wording import summary
from cyclegate.faces.cli.output import Json
from cyclegate.usecases.evidence.claims import check_published


def command(file: ClaimsFile = None, as_json: Json = False) -> None:
    """Check that pages state each claim as it stands, and nothing that was corrected."""
    result = check_published(file)
    claims, pages = result.counts["claims"], result.counts["pages"]
    checked = f"{counted(claims, 'claim')} on {counted(pages, 'page')}"
    conclude(result, summary(result.verdict, result.findings, checked), as_json)
