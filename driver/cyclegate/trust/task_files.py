"""Reads the commands that a makefile, a justfile or a ``package.json`` gives to a task."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cyclegate.config.patterns import fits

_VARIABLE = r"(?:export |override )?\s*(\w+)\s*[:?+!]*=\s*(.*)"
_INCLUDE = r"\s*(?:-?include|sinclude|import) +(.*)"
_RULE = r"@?([^\s:#][^:#]*)::?([^;#]*);?(.*)"
_REFERENCE = r"(?<!\$)\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}"


class Makefile(NamedTuple):
    """A makefile's content, with references to variables written as a shell would write them."""

    variables: list[tuple[str, str]]
    includes: list[str]
    needs: dict[str, list[str]]
    recipes: dict[str, list[str]]

    def commands(self, arguments: Iterable[str]) -> list[str]:
        """Return the recipes of the named targets, or of the first, and of all that they need."""
        targets = [word for word in arguments if self._rules_for(word)]
        if not targets:
            ordinary = [name for name in self.needs if not re.match(r"\.|.*%", name)]
            targets = ordinary[:1]
        rules: list[str] = []
        for target in targets:
            for rule in self._rules_for(target):
                if rule not in rules:
                    rules.append(rule)
                    targets += self.needs[rule]
        return [line for rule in rules for line in self.recipes[rule]]

    def _rules_for(self, target: str) -> list[str]:
        return [rule for rule in self.needs if fits(rule.replace("%", "*"), target)]


def parse_makefile(text: str) -> Makefile:
    """Return the rules of a makefile or a justfile. Both branches of a condition are kept."""
    made = Makefile([], [], defaultdict(list), defaultdict(list))
    targets: list[str] = []
    text = re.sub(
        _REFERENCE, lambda match: f"${{{match[1] or match[2]}}}", text.replace("\\\n", " ")
    )
    for line in text.replace("$$", "$").splitlines():
        recipe = ""
        if line[:1].isspace() and targets:
            recipe = line
        elif match := re.fullmatch(_VARIABLE, line):
            made.variables.append((match[1], match[2].strip("\"' ")))
        elif match := re.fullmatch(_INCLUDE, line):
            made.includes.extend(word.strip("\"'") for word in match[1].split())
        elif match := re.fullmatch(_RULE, line):
            targets, recipe = match[1].split(), match[3]
            for target in targets:
                made.needs[target] += _with_values(match[2], made).split()
        if not recipe:
            continue
        for target in targets:
            first = "".join(made.needs[target][:1])
            made.recipes[target].append(recipe.replace("$<", first).lstrip(" \t@+-"))
    return made


def _with_values(text: str, made: Makefile) -> str:
    values = dict(made.variables)
    return re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], ""), text)


def package_scripts(data: bytes) -> dict[str, str]:
    """Return the ``scripts`` of a ``package.json``, or none if it can't be read."""
    try:
        return {name: str(text) for name, text in json.loads(data)["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def changed_scripts(old: bytes, new: bytes, names: Iterable[str]) -> list[str]:
    """Return those of the named scripts that differ between two versions of a ``package.json``."""
    before, after = package_scripts(old), package_scripts(new)
    return sorted(name for name in names if before.get(name) != after.get(name))
