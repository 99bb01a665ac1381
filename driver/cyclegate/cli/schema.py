from typing import Annotated, Literal

import typer

from cyclegate.cli.output import Json, print_json
from cyclegate.config.cycle import Cycle
from cyclegate.config.formats import FORMAT
from cyclegate.config.parsing import json_schema
from cyclegate.config.policy import Policy


def command(
    file: Annotated[
        Literal["policy", "cycle"] | None,
        typer.Argument(metavar="[policy|cycle]", help="Only this one.", show_default=False),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the JSON Schemas of the policy and of a cycle file."""
    schemas = {"policy": json_schema(Policy), "cycle": json_schema(Cycle)}
    print_json(schemas[file] if file else {"format": FORMAT, **schemas})
