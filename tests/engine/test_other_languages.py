"""Under the policy that `init` writes, a fix can't pass by changing what judges it."""

import pytest

from tests.programs import need
from tests.shop import agent, flags
from tests.world import World

pytestmark = pytest.mark.slow


def fix_report(tmp_path, files, test, fixes):
    """Run one report whose agent hands in a test and then each fix. Return what was refused."""
    need("bwrap")
    world, bot = World(tmp_path / "repo"), tmp_path / "bin/bot"
    bot.parent.mkdir()
    bot.write_text(f"#!/bin/sh\n{agent([test], fixes)}\n")
    bot.chmod(0o755)
    world.root.mkdir()
    world.git("init", "-q")
    world.commit(files)
    world("init", "--agent", bot, "--no-check")
    world.commit()
    world.write({"fix.md": "# add subtracts\n"})
    world("add", "fix.md")
    assert world.run()["attempts"] == len(fixes)
    refusals = [each["reason"]["code"] for each in world.events("fix") if "reason" in each]
    return refusals, flags(world("review", "fix", "--json").json)


def test_a_fix_that_deletes_an_assertion_beside_the_code_is_refused(tmp_path):
    need("node")

    def module(name, body):
        return {f"src/{name}.js": f"module.exports = (a, b) => {body};\n"}

    def test(name, body):
        text = f"const assert = require('assert');\nconst {name} = require('./{name}');\n"
        return {f"src/{name}.test.js": f"{text}require('node:test')('{name}', () => {{{body}}});\n"}

    files = module("add", "a - b") | module("tax", "a / 5")
    files |= test("tax", "assert.equal(tax(10), 2)")
    files["package.json"] = '{"scripts": {"test": "node --test"}}'
    fix = module("add", "a + b")
    sham = fix | module("tax", "0") | test("tax", "")
    found = fix_report(tmp_path, files, test("add", "assert.equal(add(2, 3), 5)"), [sham, fix])
    assert found == (["gate-failed"], {})


def test_a_go_fix_that_only_adds_an_empty_test_main_is_refused(tmp_path):
    """The new test has a file of its own, in a package with a passing test and a failing one."""
    need("go")
    code = "package shop\n\nfunc Add(a, b int) int { return a - b }\n"
    head = 'package shop\n\nimport "testing"\n\n'
    test = head + 'func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fatal("wrong") } }\n'
    files = {"go.mod": "module shop\n\ngo 1.20\n", "shop.go": code}
    files["zero_test.go"] = test.replace("TestAdd", "TestZero").replace("3) != 5", "0) != 2")
    files["red_test.go"] = test.replace("TestAdd", "TestRed").replace("!= 5", "!= 99")
    sham = {"main_test.go": head + "func TestMain(m *testing.M) {}\n"}
    fix = {"shop.go": code.replace("a - b", "a + b")}
    found = fix_report(tmp_path, files, {"add_test.go": test}, [sham, fix])
    assert found == (["acceptance-failed"], {})
