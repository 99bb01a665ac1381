from cyclegate.checks.claims.bundle import check_bundle
from cyclegate.cli.bundle import Folder, gaps_and_costs
from cyclegate.cli.check.report import conclude
from cyclegate.cli.check.wording import summary
from cyclegate.cli.output import Json
from cyclegate.text import counted


def command(folder: Folder = None, as_json: Json = False) -> None:
    """Check a folder of evidence against its manifest: what is missing, changed or extra."""
    result = check_bundle(folder)
    checked = f"a bundle of {counted(result.counts['files'], 'file')}"
    lines = [summary(result.verdict, result.findings, checked)]
    lines += gaps_and_costs(result.gaps, result.costs)
    if not result.verdict.clear:
        lines.append("Restore the files. If the changes are meant, run `cyclegate bundle` again.")
    conclude(result, "\n".join(lines), as_json)
