"""Parse a TOML file into its model, and generate each model's JSON Schema.

An error names the file, the key and the fix. The schemas are for editors and agents; the parser
checks more than a schema can express, so it is the authority.
"""

import tomllib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from cyclegate.config import limits
from cyclegate.config.fields import Path, Pattern, Table
from cyclegate.config.formats import decode_config, require_known
from cyclegate.config.patterns import why_not_a_path, why_unsupported
from cyclegate.errors import BadInput
from cyclegate.text import unix_lines

Model = TypeVar("Model", bound=Table)

_ERROR_MESSAGES = {
    "missing": "it is missing. Add it",
    "too_short": "it is empty. Give at least one",
    "tuple_type": "it must be a list, in [brackets]",
    "string_type": 'it must be a string, in "quotes"',
    "model_type": "it must be a table of keys and values",
    "dict_type": "it must be a table of keys and values",
    "int_type": "it must be a whole number, without quotes",
    "float_type": "it must be a number, without quotes",
    "bool_type": "it must be true or false, without quotes",
}


def text_of(data: bytes, name: str) -> str:
    """Decode a configuration file. Raises BadInput if it is too large or isn't text."""
    if len(data) > limits.CONFIG_BYTES:
        raise BadInput(f"{name} is too large: the limit is {limits.CONFIG_BYTES:,} bytes.")
    return unix_lines(decode_config(data, name))


def parse(model: type[Model], text: str, name: str, *, is_history: bool = False) -> Model:
    """Parse TOML text into a model. Raises BadInput, listing up to ten problems.

    ``is_history`` means that the file comes from the log or from an old commit. Nobody can correct
    it any more, so its unsupported patterns aren't refused.
    """
    data = _load_toml(text, name)
    require_known(data.get("format"), name)
    try:
        table = model.model_validate(data)
    except ValidationError as error:
        # A list whose only item is bad is also reported as empty.
        problems = error.errors()
        problems = [problem for problem in problems if problem["type"] != "too_short"] or problems
        raise BadInput("\n".join(_format_error(name, each) for each in problems[:10])) from None
    if not is_history and (unsupported := list(_unsupported_patterns(table, data))):
        raise BadInput("\n".join(f"{name}: {each}." for each in unsupported[:10]))
    return table


def _unsupported_patterns(table: Table, data: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Check every key that takes patterns, in a table and those below it, as it was typed."""
    for key, typed in data.items():
        value = getattr(table, key)
        if isinstance(value, Table):
            yield from _unsupported_patterns(value, typed, f"{prefix}{key}.")
        if not isinstance(value, tuple):
            continue
        check = _check_for(type(table).model_fields[key].annotation)
        typed_items = typed if isinstance(typed, list) else [typed]
        for number, (item, typed_item) in enumerate(zip(value, typed_items, strict=False)):
            place = f"{prefix}{key}[{number}]"
            if isinstance(item, Table):
                yield from _unsupported_patterns(item, typed_item, f"{place}.")
            elif check and (why := check(typed_item)):
                yield f"{place}: {typed_item!r} is refused: {why}"


def _check_for(annotation: object) -> Callable[[str], str | None] | None:
    if Pattern in get_args(annotation):
        return why_unsupported
    if Path in get_args(annotation):
        return why_not_a_path
    return None


def _load_toml(text: str, name: str) -> dict[str, Any]:
    too_deep = BadInput(f"{name} is nested more than {limits.NESTING} deep. Flatten it.")
    # tomllib takes quadratic time on a long dotted key, so reject one before parsing.
    if any(line.partition("=")[0].count(".") > 16 * limits.NESTING for line in text.split("\n")):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(
            f"{name} isn't valid TOML: {error}. {_syntax_hint(text, str(error))}"
        ) from None
    if _deeper_than(data, limits.NESTING):
        raise too_deep
    return data


def _syntax_hint(text: str, error: str) -> str:
    if "\\" in error or "hex value" in error:
        return "Write paths with '/', or put a string that has a backslash in 'single quotes'."
    if any(quote in text for quote in "\u201c\u201d\u2018\u2019"):
        return "Check that its quotes are straight ones."
    if "\xa0" in text:
        return "Check that its spaces are plain ones: it has a no-break space."
    return "Fix that line."


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)


def _format_error(name: str, error: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    problem = _ERROR_MESSAGES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    problem = problem.replace("Input should", "it must")
    place = f"{name}: {key[1:]}" if key else name
    return f"{place}: {problem}{'' if problem.endswith('?') else '.'}"


class _InputSchema(GenerateJsonSchema):
    """Describes the forms that a user may write, rather than the values they are parsed into."""

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        many = super().tuple_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        if table := schema.get("metadata", {}).get("table"):
            table.model_rebuild()
            schema = table.__pydantic_core_schema__
        found = super().generate_inner(schema)
        if "anyOf" in found and "minLength" in found:  # Pydantic can't tell that it is a list.
            found["minItems"] = found.pop("minLength")
        return found

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        table = super().dict_schema(schema)
        if table.get("additionalProperties") == {"type": "string"}:
            table["additionalProperties"] = {"type": ["string", "integer"]}
        return table

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # TOML has no null.

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None or isinstance(schema["default"], Table):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(model: type[Table]) -> dict[str, Any]:
    """Return the JSON Schema of a file's model."""
    schema = model.model_json_schema(schema_generator=_InputSchema)
    return {"$schema": _InputSchema.schema_dialect, **schema}
