"""Reads the commands and packages of a tox environment, from tox.ini or from TOML."""

import configparser
import re
import shlex
from contextlib import suppress

from cyclegate.onboarding.survey import Survey

_CALL = re.compile(r"tox(?: run| r)?(?: -(?!e)[\w-]+)*(?: -e ?(?P<names>[\w,.-]+)(?: .*)?)?")


def environments(survey: Survey, command: str) -> list[str]:
    """Return the names of the environments that a command runs, if it calls tox."""
    call = _CALL.fullmatch(command)
    if not call:
        return []
    if call["names"]:
        return call["names"].split(",")
    table = survey.table("pyproject.toml", "tool", "tox") or survey.table("tox.toml")
    listed = table.get("env_list") or table.get("envlist")
    for key in ("env_list", "envlist"):
        listed = listed or _ini(survey).get("tox", key, fallback="")
    return re.findall(r"[\w.-]+", str(listed))


def _ini(survey: Survey) -> configparser.ConfigParser:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):  # tox itself will say what is wrong.
        settings.read_string(survey.text("tox.ini"))
    return settings


def setting(survey: Survey, key: str, environment: str = "") -> list[str]:
    """Return the lines of one environment's own setting, or of the default environment's."""
    keys = ("env", environment) if environment else ("env_run_base",)
    table = survey.table("pyproject.toml", "tool", "tox", *keys) or survey.table("tox.toml", *keys)
    if isinstance(items := table.get(key), list) and items:
        return [_line(item) for item in items]
    section = f"testenv:{environment}" if environment else "testenv"
    text = _ini(survey).get(section, key, fallback="")
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", text.replace("\\\n", " "))
    # A line such as "py38: mock" is only for some environments.
    return [line for line in text.splitlines() if line and not re.match(r"[\w,.!{}-]+: ", line)]


def _line(item: object) -> str:
    if not isinstance(item, list):
        return str(item)
    # A command is a list, in which a table stands for the arguments given to tox.
    return shlex.join(word for word in item if isinstance(word, str))


def packages(survey: Survey, environment: str = "") -> list[str]:
    """Return an environment's ``deps``, as arguments for pip."""
    lines = setting(survey, "deps", environment)
    plain = (re.sub(r"\{(tox_?root|toxinidir)\}/|\s#.*", "", line) for line in lines)
    return [re.sub(r"^(-[rc]) +", r"\1", line) for line in plain if "{" not in line]
