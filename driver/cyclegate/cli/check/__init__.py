"""`cyclegate check`: one module for each built-in check."""

from cyclegate.cli.group import lazy_group

CHECKS = {
    "Can the check fail, and is the gain real?": {
        "controls": "controls:command",
        "gain": "gain:command",
        "scores": "scores:command",
    },
    "Was it made up?": {
        "names": "names:app",
        "numbers": "numbers:app",
        "format": "format:command",
    },
    "Does the record hold?": {
        "claims": "claims:command",
        "bundle": "bundle:command",
        "published": "published:command",
    },
}
app = lazy_group(__name__, CHECKS)


@app.callback()
def _about() -> None:
    """Run a built-in check. Each can be a criterion or a gate."""
