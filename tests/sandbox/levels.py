"""Chooses the sandbox levels that a test runs under."""

import functools
import tempfile
from pathlib import Path

import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox.runner import choose
from tests.programs import lacking, need
from tests.sandbox.world import WRAPPERS

LEVELS = ["bubblewrap", "landlock", "none", "wrapper"]


def under(*levels):
    return pytest.mark.parametrize("world", levels, indirect=True)


@functools.cache
def need_level(level):
    """Run a level's trial command once, and not again for each test."""
    if level.endswith("srt"):
        need("srt")
    with tempfile.TemporaryDirectory() as state:
        try:
            choose(WRAPPERS.get(level, level), Path(state))
        except SetupError as error:
            lacking(f"{level}: {error}")
