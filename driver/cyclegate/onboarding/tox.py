"""Reads the commands and packages of a tox environment, from tox.ini or from TOML."""

import configparser
import re
import shlex

from cyclegate.onboarding.survey import Survey


def setting(survey: Survey, key: str, environment: str = "") -> list[str]:
    """Return the lines of one environment's own setting, or of the default environment's."""
    keys = ("env", environment) if environment else ("env_run_base",)
    table = survey.table("pyproject.toml", "tool", "tox", *keys) or survey.table("tox.toml", *keys)
    if isinstance(items := table.get(key), list) and items:
        return [_line(item) for item in items]
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(survey.text("tox.ini"))
    except configparser.Error:
        return []
    text = settings.get(f"testenv:{environment}" if environment else "testenv", key, fallback="")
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
