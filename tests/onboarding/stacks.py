"""Small projects for real test runners, as `init` finds them.

Each has the test `good`, which calls the code, `idle`, which is skipped, and `red`, which fails
and mentions "boom". Another file has the test `apart`.
"""

import json
from typing import NamedTuple


class Stack(NamedTuple):
    program: str
    files: dict
    apart: str
    """The file that has only the test `apart`."""
    early_exit: dict
    """Code that ends the run with 0."""


def javascript(program, script, head, test, *, packages=()):
    """`test` is the source of one test, with its function, name and body left open."""
    throw = "throw new TypeError('boom')" if program != "tape" else "t.equal(1, 'boom')"
    manifest = {"scripts": {"test": script}, "peerDependencies": dict.fromkeys(packages, "*")}
    tests = [
        test % ("", "red", throw),
        test % (".skip", "idle", ""),
        test % ("", "good", "require('../src/a.js')"),
    ]
    files = {
        "package.json": json.dumps(manifest),
        "src/a.js": "\n",
        "test/a.test.js": head + "".join(tests),
        "test/b.test.js": head + test % ("", "apart", ""),
    }
    return Stack(program, files, "test/b.test.js", {"src/a.js": "process.exit(0)\n"})


GLOBAL = "it%s('%s', () => { %s })\n"
ASSERTING = "test%s('%s', async t => { %s; t.pass() })\n"
PYTHON = """\
import unittest

class A(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: 1 / 0))
        print("Loading... ", end="", flush=True)
    def test_good(self):
        "A docstring goes on a line of its own."
        import code_a
        print("test_red (x.A) is only mentioned", end="", flush=True)
    @unittest.skip("later")
    def test_idle(self): pass
    def test_red(self):
        for number in (1, 2):
            with self.subTest(number): self.assertEqual(number, 1, "boom")
"""
PYTHON_APART = "import unittest\nclass B(unittest.TestCase):\n    def test_apart(self): pass\n"
PYTHON_EXIT = {"code_a.py": "import os\nos._exit(0)\n"}
MANAGE = """\
import os, sys
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line(sys.argv)
"""

STACKS = {
    "go": Stack(
        "go",
        {
            "go.mod": "module example.com/m\n",
            "a.go": "package m\nfunc A() {}\n",
            "a_test.go": 'package m\nimport "testing"\n'
            "func Test_idle(t *testing.T) { t.Skip() }\n"
            'func Test_red(t *testing.T) { t.Error("boom") }\n'
            'func Test_good(t *testing.T) { A(); print("--- FAIL") }\n',
            "b/b_test.go": 'package b\nimport "testing"\nfunc Test_apart(t *testing.T) {}\n',
        },
        "b/b_test.go",
        {"a.go": 'package m\nimport "syscall"\nfunc A() { syscall.Exit(0) }\n'},
    ),
    "cargo": Stack(
        "cargo",
        {
            "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n'
            "[lib]\ntest = false\ndoctest = false\n",
            "src/lib.rs": "pub fn a() {}\n",
            "tests/a.rs": "#[test] fn good() { m::a() }\n#[test] #[ignore] fn idle() {}\n"
            '#[test] fn red() { panic!("boom") }\n',
            "tests/b.rs": "#[test] #[should_panic] fn apart() { panic!() }\n",
        },
        "tests/b.rs",
        {"src/lib.rs": "pub fn a() { std::process::exit(0) }\n"},
    ),
    "unittest": Stack(
        "python3",
        {"code_a.py": "", "tests/test_a.py": PYTHON, "tests/test_b.py": PYTHON_APART},
        "tests/test_b.py",
        PYTHON_EXIT,
    ),
    "django": Stack(
        "django-admin",
        {
            "manage.py": MANAGE,
            "settings.py": "SECRET_KEY = 'x'\n",
            "code_a.py": "",
            "app/__init__.py": "",
            "app/tests.py": PYTHON,
            "shop/__init__.py": "",
            "shop/tests/__init__.py": "",
            "shop/tests/test_b.py": PYTHON_APART,
        },
        "shop/tests/test_b.py",
        PYTHON_EXIT,
    ),
    "jest": javascript("jest", "jest -i --bail test/", "", GLOBAL),
    "mocha": javascript("mocha", "mocha --bail -R dot 'test/*.js'", "", GLOBAL),
    "ava": javascript("ava", "ava --fail-fast", "const test = require('ava')\n", ASSERTING),
    "tap": javascript(
        "tap",
        "tap --disable-coverage --allow-empty-coverage",
        "const tap = require('tap'), test = tap.test.bind(tap); test.skip = tap.skip.bind(tap)\n",
        ASSERTING,
    ),
    "tape": javascript("tape", "tape test/*.js", "const test = require('tape')\n", ASSERTING),
    "node": javascript(
        "node", "node --test test/", "const { it } = require('node:test')\n", GLOBAL
    ),
    "vitest behind a wrapper": javascript(
        "vitest",
        "some-scripts test",
        "import { it } from 'vitest'\n",
        GLOBAL,
        packages=["vitest"],
    ),
    "bats": Stack(
        "bats",
        {
            "a.sh": "",
            "test/a.bats": "@test good { . ./a.sh; }\n@test idle { skip; }\n"
            "@test red { printf 'boom\\033[0m\\1'; false; }\n",
            "test/b.bats": "@test apart { true; }\n",
        },
        "test/b.bats",
        {"a.sh": "exit 0\n"},
    ),
    "prove": Stack(
        "prove",
        {
            "lib/A.pm": "1;\n",
            "t/a.t": "use Test::More;\nSKIP: { skip 'idle', 1 }\nis(1, 'boom', 'red');\n"
            "require A; pass('good');\ndone_testing;\n",
            "t/b.t": "use Test::More tests => 1;\npass('apart');\n",
        },
        "t/b.t",
        {"lib/A.pm": "exit 0;\n"},
    ),
}
