"""`cyclegate check`: the commands that run the built-in checks.

They parse arguments and print results. The rules are in ``checks`` and ``controls``, which this
package imports along with the shared helpers in ``cli``.
"""

from cyclegate.cli.group import lazy_group

CHECKS = {
    "Tests and benchmarks": {
        "controls": "controls:controls_command",
        "gain": "gain:gain_command",
        "scores": "scores:scores_command",
    },
    "Generated text": {
        "names": "texts:names_app",
        "numbers": "texts:numbers_app",
        "format": "texts:format_command",
        "key": "key:key_command",
        "panel": "panel:panel_command",
    },
    "Claims and evidence": {
        "claims": "claims:claims_command",
        "bundle": "claims:bundle_command",
        "published": "claims:published_command",
    },
}
app = lazy_group(__name__, CHECKS)


@app.callback()
def _about() -> None:
    """Run a built-in check. Each can be a criterion or a gate."""
