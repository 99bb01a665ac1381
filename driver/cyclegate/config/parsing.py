"""From a file's bytes to its model, or to a message that names the file, the key and the fix.

The files' JSON Schemas, for editors and agents. The parser has the last word: it knows more.
"""

import tomllib
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from cyclegate.config import limits
from cyclegate.config.fields import Table
from cyclegate.config.formats import require_known
from cyclegate.errors import BadInput
from cyclegate.text import decode, unix_lines


class _AsWritten(GenerateJsonSchema):
    """The forms that a person may write, and not the values that they become."""

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        many = super().tuple_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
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
    schema = model.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, **schema}


Model = TypeVar("Model", bound=Table)

_PROBLEMS = {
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
    if len(data) > limits.CONFIG_BYTES:
        raise BadInput(f"{name} is too large: the limit is {limits.CONFIG_BYTES:,} bytes.")
    return unix_lines(decode(data, name))


def parse(model: type[Model], text: str, name: str) -> Model:
    data = _toml(text, name)
    require_known(data.get("format"), name)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A list whose only item is bad is also reported as empty.
        faults = error.errors()
        faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
        raise BadInput("\n".join(_explain(name, fault) for fault in faults[:10])) from None


def _toml(text: str, name: str) -> dict[str, Any]:
    too_deep = BadInput(f"{name} is nested more than {limits.NESTING} deep. Flatten it.")
    # The parser takes quadratic time over a dotted key.
    if any(line.partition("=")[0].count(".") > 16 * limits.NESTING for line in text.split("\n")):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"{name} isn't valid TOML: {error}. {_advice(text, str(error))}") from None
    if _deeper_than(data, limits.NESTING):
        raise too_deep
    return data


def _advice(text: str, error: str) -> str:
    if "\\" in error or "hex value" in error:
        return "Write paths with '/', or put a string that has a backslash in 'single quotes'."
    if any(quote in text for quote in "\u201c\u201d\u2018\u2019"):
        return "Check that its quotes are straight ones."
    if "\xa0" in text:
        return "Check that its spaces are plain ones: it has a no-break space."
    return "Mend that line."


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)


def _explain(name: str, fault: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    problem = _PROBLEMS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    problem = problem.replace("Input should", "it must")
    place = f"{name}: {key[1:]}" if key else name
    return f"{place}: {problem}{'' if problem.endswith('?') else '.'}"
