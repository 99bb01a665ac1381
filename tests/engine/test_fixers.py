from tests.world import toml

TIDY = "sed -i 's/  */ /g' src/*.py docs/x.md"
GENERATE = "tr A-Z a-z < src/a.py > src/lower.txt"
UNTIDY = "echo 'VALUE  =  2' > src/a.py"


def fixers(world, *runs, **keys):
    more = "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())
    world.policy("".join(f"[[fixers]]\nrun = {toml(run)}\n{more}" for run in runs))


def test_only_the_fixes_that_follow_from_the_work_join_it(world):
    world.commit({"src/old.py": "OLD  =  1\n", "docs/x.md": "#  X\n"})
    fixers(world, f"{TIDY}; exit 1", GENERATE, "cp src/a.py docs/copy.md")
    draft = world.draft(build=UNTIDY, attempts=1)["commit"]
    work = {path for path in world.changed(draft) if path.startswith(("src/", "docs/"))}
    assert work == {"src/a.py", "src/lower.txt"}
    assert world.git("show", f"{draft}:src/a.py") == "VALUE = 2"
    assert world.git("show", f"{draft}:src/lower.txt") == "value = 2"
    assert "fixers changed src/a.py" in world("review", "fix").out


def test_submitted_work_is_fixed_once_and_lands_over_the_owners_copy(world):
    fixers(world, f"{TIDY}; echo '# fixed' >> src/a.py")
    world.register(build=None)
    world.write({"src/a.py": "VALUE  =  2\n"})
    world("submit", "fix")
    digest = world.run()["draft"]["digest"]
    world.commit({"docs/y.md": "The branch moves.\n"})
    assert world.run()["draft"]["digest"] == digest
    assert world.approve()["state"] == "landed"
    assert world.read("src/a.py") == "VALUE = 2\n# fixed\n"


def test_a_fixer_that_is_killed_leaves_the_work_as_it_was(world):
    fixers(world, ": > src/a.py; kill -9 $$")
    assert world.git("show", f"{world.draft()['commit']}:src/a.py") == "VALUE = 2"


def test_a_missing_fixer_is_found_before_the_build(world):
    fixers(world, "no-such-formatter .")
    world.register()
    status = world.run(code=3)
    assert (status["reason"]["code"], status["attempts"]) == ("setup-error", 0)


def test_the_script_of_a_fixer_is_off_limits_and_never_run_changed(world):
    world.commit({"src/fix.sh": "true\n"})
    fixers(world, "sh src/fix.sh")
    # If the new script ran, it would put the old one back.
    reason = world.refusal(build=f"{UNTIDY}; echo 'echo true > src/fix.sh' > src/fix.sh")
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/fix.sh"])
