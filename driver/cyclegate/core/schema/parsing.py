"""From a file's bytes to its model, or to a message that names the file, the key and the fix."""

import tomllib
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cyclegate.core import limits
from cyclegate.core.errors import BadInput
from cyclegate.core.formats import require_known
from cyclegate.core.schema.fields import Table
from cyclegate.core.text import decode, unix_lines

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
