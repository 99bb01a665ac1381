from cyclegate.checks.grounding.names.check import check_names
from cyclegate.checks.grounding.rows import read_items
from cyclegate.cli.check import texts
from cyclegate.cli.output import Json


def command(
    outputs: texts.Outputs = None,
    sources: texts.Sources = None,
    rows: texts.Rows = None,
    as_json: Json = False,
) -> None:
    """Find names in generated text that its source doesn't give."""
    result = check_names(read_items(outputs, rows, sources or []))
    texts.report(result, "name", as_json, texts.source_hint(sources, outputs))


app = texts.with_source_list(command)
