"""The default for the policy's ``tests``: where most projects keep what judges their code."""

_FOLDERS = """
    tests test __tests__ spec e2e testing testutil testutils testdata __snapshots__ __mocks__
    __fixtures__
"""
_TESTS_AND_HELPERS = """
    test_* test-* *_test.* *_tests.* *.test.* *.test-d.* *.spec.* *_spec.* *.bats *.snap *.golden
    conftest.py testing.py testutil.* testutils.* test.py tests.py test.js test.mjs test.cjs test.ts
    test.c tests.c test.cpp tests.cpp tests.rs
"""
_CHECKERS_SETTINGS = """
    .coveragerc pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini mypy.ini .mypy.ini
    pyrightconfig.json ruff.toml .ruff.toml .flake8 .pylintrc jest.config.* jest.setup.*
    vitest.config.* vitest.setup.* ava.config.* .mocharc* .taprc .nycrc* .c8rc* .eslintrc*
    .eslintignore eslint.config.* .golangci.* clippy.toml .clippy.toml .rspec .rubocop.yml
    phpunit.xml*
"""

DEFAULT_TEST_SIDE = (
    *(f"**/{folder}/**" for folder in _FOLDERS.split()),
    *(f"**/{name}" for name in _TESTS_AND_HELPERS.split()),
    *(f"**/{name}" for name in _CHECKERS_SETTINGS.split()),
)
