import cProfile

import pytest

from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.reports import parse_report
from cyclegate.trust.test_lists import Files, compare

P, S, F, U = Mark


def case(name, mark=P, classname="t.m", **fields):
    label = ".".join(filter(None, [classname, name]))
    return Case(label=label, classname=classname, name=name, mark=mark, **fields)


def module(name):
    return case(name, U, "", file=name)


def lost(before, after, again=None, **options):
    again = again and Listing(tuple(again))
    return compare(Listing(tuple(before)), Listing(tuple(after)), again=again, **options).lost


A, B = case("a"), case("b")


@pytest.mark.parametrize(
    ("before", "after", "drops", "expected"),
    [
        ([A], [B, A], [], []),
        ([case("a", F)], [A], [], []),
        ([case("a", S)], [], [], []),
        ([case("a", F)], [B], [], ["t.m.a"]),
        ([A], [case("a", S)], [], ["t.m.a"]),
        ([A, A], [A, B], [], ["t.m.a"]),
        ([A, A], [A, case("a", S)], [], ["t.m.a"]),
        ([case("a", suite="x")], [case("a", suite="y")], [], ["t.m.a"]),
        ([case("a", suite="x")], [], ["t.m.a"], []),
        ([A, B], [], ["*.a"], ["t.m.b"]),
        ([module("t.m")], [], ["t.m"], []),
    ],
)
def test_a_test_that_ran_must_run_as_often(before, after, drops, expected):
    assert lost(before, after, drops=drops) == expected


PYTHON, SCRIPT, JAVA = "t/m.py", "t/m.test.js", "src/test/java/t/m.java"


@pytest.mark.parametrize(
    ("name", "after", "files", "is_lost"),
    [
        ("t.m", [A], Files(), False),
        ("t.m", [case("a", classname="t.m.TestClass")], Files(), False),
        ("t.m", [case("a", classname="t.more")], Files([PYTHON]), True),
        ("t.m", [A, case("b", S)], Files([PYTHON]), False),
        ("t.m", [A, case("b", S)], Files([f"api/{PYTHON}"]), False),
        ("t.m", [A, case("b", S)], Files([PYTHON], [PYTHON]), True),
        ("t.m", [A, case("b", S)], Files(), True),
        ("t.m", [case("b", S)], Files([PYTHON]), True),
        (SCRIPT, [case("a", file=SCRIPT)], Files(), False),
        (SCRIPT, [case("a", file="other.js")], Files([SCRIPT]), True),
        (SCRIPT, [case("a", classname="test")], Files([SCRIPT]), False),
        (SCRIPT, [case("a", classname="test")], Files(), True),
        ("example/pkg", [case("TestA", suite="example/pkg")], Files(), False),
        (JAVA, [A], Files([JAVA]), False),
        (JAVA, [case("a", classname="t.other")], Files([JAVA]), True),
    ],
)
def test_a_module_that_did_not_load_is_judged_by_its_tests_now(name, after, files, is_lost):
    assert lost([module(name)], after, files=files) == [name] * is_lost


def test_what_could_not_be_compared_is_named():
    before = Listing((module("t.m"), module("t.n")))
    after = Listing((A, case("b", S), case("c", classname="t.n")))
    found = compare(before, after, files=Files([PYTHON, "t/n.py"], ["t/n.py"]))
    assert (found.lost, found.accepted_skips, found.unlisted) == ([], ["t.m.b"], ["t.n"])


@pytest.mark.parametrize(
    ("before", "again", "after", "count"),
    [
        (["a[1f]"], ["a[2e]"], ["a[xyz]"], 0),
        (["a[1f]", "a[x]"], ["a[x]", "a[2e]"], ["a[x]", "a[3d]"], 0),
        (["on 9f3a-abcd-11"], ["on 77c2-abcd-12"], ["on e1b0-4f4f-13"], 0),
        (["at 19:30:01"], ["at 19:30:07"], ["at 19:31:02"], 0),
        (["a[1f]"], ["a[2e]"], ["b[3d]"], 1),
        (["a[1f]", "a[2f]"], ["a[3e]", "a[4e]"], ["a[5d]", "b"], 1),
        (["a[1f]", "a[x]"], ["a[2e]", "a[x]"], ["a[3d]", "a[4c]"], 1),
        (["a[1]"], ["a[1]"], ["a[2]"], 1),
        (["on 9f3a11"], ["on 77c212"], ["on errors"], 1),
    ],
)
def test_only_ids_that_differ_between_two_base_runs_may_differ(before, again, after, count):
    assert len(lost(map(case, before), map(case, after), list(map(case, again)))) == count


def test_a_skipped_test_does_not_stand_in_for_an_unstable_id():
    assert lost([case("a[1]")], [case("a[3]", S)], [case("a[2]")]) == ["t.m.a[1]"]


def jest(title, counted, *names):
    cases = "".join(f"<testcase name='{name}'/>" for name in names)
    suite = f"<testsuite name='{title}' tests='{counted}'>{cases}</testsuite>"
    return parse_report(f"<testsuites name='jest tests'>{suite}</testsuites>".encode()).listing


def test_jest_reports_a_todo_as_a_pass_and_names_a_suite_after_its_first_test():
    before = jest("x", 2, "a", "b")
    assert compare(before, jest("x", 1, "a", "b")).lost == ["test.todo"]
    assert compare(before, jest("y", 2, "todo", "a", "b")).lost == []


def test_the_comparison_takes_linear_time():
    def calls(tests):
        names = [f"t.m{n}" for n in range(tests // 10)]
        after = Listing(tuple(case(f"a{n}", classname=name) for name in names for n in range(10)))
        files = Files([f"{name.replace('.', '/')}.py" for name in names])
        before = Listing(tuple(map(module, names)))
        with cProfile.Profile() as profile:
            assert compare(before, after, files=files).lost == []
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(20_000) < 11 * calls(2_000)


TRUNCATED = "a\n...\nThe rest of the test output was removed since it exceeds the threshold"


@pytest.mark.parametrize(
    ("before", "after", "is_cut_short"),
    [
        ("ok", "", True),
        (TRUNCATED, "", True),
        ("[  PASSED  ] 2 tests.", "Running 2 tests from 1 suite.\n[---] 2 tests from A", True),
        ("All tests passed", "Testing a", True),
        ("Tests failed: 0", "Testing a", True),
        ("2 Tests 0 Failures", "3 Tests 0 Failures", False),
        ("2 Tests 0 Failures", TRUNCATED, False),
        (TRUNCATED, "a", False),
        ("a\nb", "c", False),
        ("", "", False),
    ],
)
def test_a_program_must_get_as_far_as_it_did(before, after, is_cut_short):
    report = "<testsuite><testcase name='a'><system-out>{}</system-out></testcase></testsuite>"
    lists = [parse_report(report.format(text).encode()).listing for text in (before, after)]
    assert compare(*lists).cut_short == ["a"] * is_cut_short
