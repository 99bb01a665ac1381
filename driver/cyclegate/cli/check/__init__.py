"""`cyclegate check`: one module for each built-in check."""

from cyclegate.cli.group import lazy_group

CHECKS = {
    "Can the check fail, and is the gain real?": ("controls", "gain", "scores"),
    "Was it made up?": ("names", "numbers", "format"),
    "Does the record hold?": ("claims", "bundle", "published"),
}
app = lazy_group(__name__, CHECKS)


@app.callback()
def _about() -> None:
    """Run a built-in check. Each can be a criterion or a gate."""
