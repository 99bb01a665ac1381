"""The field types and base classes that the policy and cycle models share.

They accept alternative spellings wherever that is safe, such as one item in place of a list.
"""

import difflib
import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    PlainValidator,
    model_validator,
)
from pydantic_core import core_schema

from cyclegate.config import commands, durations
from cyclegate.config.patterns import clean_path, clean_pattern


class Table(BaseModel):
    """A TOML table. It rejects an unknown key, and suggests the closest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        """Let a nested table validate itself, so that its schema is built only if a file has it.

        Building schemas takes longer than validating, and most files use few of the tables.
        """
        if not handler.field_name:
            return handler(source)
        dump = core_schema.plain_serializer_function_ser_schema(lambda table: table.model_dump())
        return core_schema.no_info_plain_validator_function(
            cls.model_validate, serialization=dump, metadata={"table": cls}
        )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key in cls.model_fields:
                continue
            if near := difflib.get_close_matches(key.lower(), cls.model_fields, n=1):
                raise ValueError(f"{key!r} is not a key. Did you mean {near[0]!r}?")
            raise ValueError(
                f"{key!r} is not a key. The keys here are {', '.join(cls.model_fields)}; "
                "a key of the whole file goes above the first [table]"
            )
        return data


def exactly_one(table: Table, *keys: str) -> None:
    """Raise ValueError unless exactly one of these keys is set."""
    given = [key for key in keys if getattr(table, key) is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        raise ValueError(f"it needs exactly one of {', '.join(keys)}, and has {found}")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("it contains a NUL character. Remove it")
    return value


def _line(value: str) -> str:
    if len(value.strip().splitlines()) != 1:
        raise ValueError("it must be one line, and can't be empty")
    return value.strip()


def _command(value: Any) -> commands.Command:
    words = [value] if isinstance(value, str) else value
    if not (isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)):
        raise ValueError('a command is a string, or a list of strings such as ["make", "test"]')
    if not words or not words[0].strip():
        raise ValueError("the command is empty, so it would check nothing. Give one")
    return _text(value) if isinstance(value, str) else tuple(map(_text, words))


def _regex(value: str) -> str:
    try:
        re.compile(value)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{value!r} isn't a regular expression: {error}") from None
    return value


def _host(value: str) -> str:
    if not re.fullmatch(r"\*|(\*\.)?[\w.-]+(:\d{1,5})?|\[[0-9a-fA-F:]+\](:\d{1,5})?", value):
        raise ValueError(f"{value!r} isn't a host. Write 'example.com', 'host:8080' or '*'")
    return value.lower()


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError(f"{value!r} isn't the name of an environment variable")
    return value


def int_to_str(value: Any) -> Any:
    return str(value) if type(value) is int else value


T = TypeVar("T")
Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list. A single item is accepted as a list of one."""

Text = Annotated[str, AfterValidator(_text)]
Line = Annotated[Text, AfterValidator(_line)]
Flag = Annotated[bool, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1, le=2**53)]
Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Path = Annotated[str, AfterValidator(clean_path)]
Pattern = Annotated[str, AfterValidator(clean_pattern)]
Regex = Annotated[str, AfterValidator(_regex)]
Host = Annotated[str, AfterValidator(_host)]
Variable = Annotated[str, AfterValidator(_variable)]
Environment = dict[Variable, Annotated[Text, BeforeValidator(int_to_str)]]
Duration = Annotated[float, PlainValidator(durations.seconds, json_schema_input_type=str | float)]
Command = Annotated[
    commands.Command, PlainValidator(_command, json_schema_input_type=str | list[str])
]


class Runs(Table):
    """The keys shared by every table that runs a command."""

    timeout: Duration = 600
    network: Many[Host] = ()
    pass_env: Many[Variable] = ()
