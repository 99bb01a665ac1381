"""Small projects for real test runners, each with a gate that writes JUnit XML.

Every project has the old tests `first`, `second` and `other`, and a new test that needs the work.
"""

from pathlib import Path
from typing import NamedTuple

from tests.programs import need

REPORT = '"$CYCLEGATE_REPORT"'
OLD = ("first", "second", "other")


class Runner(NamedTuple):
    program: str
    gate: str
    files: dict
    old: str
    """The file with the old tests."""
    skip: tuple
    """The replacement that skips `second`."""
    new_test: dict
    work: dict

    def harmed(self):
        """The old tests, with `first` deleted and `second` skipped."""
        lines = self.files[self.old].replace(*self.skip).splitlines(keepends=True)
        return {self.old: "".join(line for line in lines if "first" not in line)}

    def modules(self):
        """The node_modules folder that has the runner, if it is an npm package."""
        folder = Path(need(self.program)).parent
        return folder.parent if folder.name == ".bin" else None


def javascript(program, gate, head=""):
    return Runner(
        program,
        gate,
        {
            "package.json": "{}\n",
            "test/old.test.js": head + "".join(f"test('{name}', () => {{}});\n" for name in OLD),
        },
        "test/old.test.js",
        ("test('second'", "test.skip('second'"),
        {"test/new.test.js": head + "require('../src/new.js');\ntest('new', () => {});\n"},
        {"src/new.js": "\n"},
    )


POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>p</groupId><artifactId>p</artifactId><version>1</version>
<properties>
<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
</properties>
<dependencies><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
</dependency></dependencies></project>
"""
JAVA = "package p;\nimport org.junit.*;\npublic class {} {{\n{}}}\n"

RUNNERS = {
    "pytest": Runner(
        "pytest",
        f"python -m pytest -q --continue-on-collection-errors --maxfail=0 --junitxml={REPORT}",
        {"tests/test_old.py": "import pytest\n" + "".join(f"def test_{n}(): pass\n" for n in OLD)},
        "tests/test_old.py",
        ("second(): pass", "second(): pytest.skip()"),
        {"tests/test_new.py": "import src.new\ndef test_new(): pass\n"},
        {"src/new.py": "\n"},
    ),
    "vitest": javascript(
        "vitest",
        f"vitest run --globals --bail=0 --reporter=junit --outputFile.junit={REPORT}",
    ),
    "jest": javascript(
        "jest",
        f"JEST_JUNIT_OUTPUT_FILE={REPORT} JEST_JUNIT_ADD_FILE_ATTRIBUTE=true "
        "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true jest -i --bail=0 --reporters=jest-junit",
    ),
    "node": javascript(
        "node",
        f"node --test --test-reporter=junit --test-reporter-destination={REPORT}",
        "const { test } = require('node:test');\n",
    ),
    "ctest": Runner(
        "ctest",
        "cmake -B build && { cmake --build build -- -k; built=$?; "
        f"ctest --test-dir build --output-junit {REPORT} && exit $built; }}",
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(p C)\n"
            "enable_testing()\ninclude(tests/new.cmake OPTIONAL)\n"
            "add_test(first true)\nadd_test(second true)\nadd_test(other true)\n"
        },
        "CMakeLists.txt",
        ("(second true)", "(second true)\nset_tests_properties(second PROPERTIES DISABLED 1)"),
        {
            "tests/new.cmake": "add_executable(new tests/new.c)\nadd_test(new new)\n",
            "tests/new.c": '#include "../src/new.h"\nint main(void) { return 0; }\n',
        },
        {"src/new.h": "\n"},
    ),
    "maven": Runner(
        "mvn",
        # Debian's plug-ins stand in for Maven Central, and are named to get their versions.
        "mvn -B -o -Dmaven.repo.local=/usr/share/maven-repo -Dmaven.test.failure.ignore=true "
        "org.apache.maven.plugins:maven-compiler-plugin:3.1:compile "
        "org.apache.maven.plugins:maven-compiler-plugin:3.1:testCompile "
        "org.apache.maven.plugins:maven-surefire-plugin:2.12.4:test "
        f"&& mkdir {REPORT} && find . -path '*/surefire-reports/TEST-*.xml' "
        f"-exec cp --parents -t {REPORT} {{}} +",
        {
            "pom.xml": POM,
            "src/test/java/p/OtherTest.java": JAVA.format(
                "OtherTest", "@Test public void other() {}\n"
            ),
            "src/test/java/p/OldTest.java": JAVA.format(
                "OldTest", "@Test public void first() {}\n@Test public void second() {}\n"
            ),
        },
        "src/test/java/p/OldTest.java",
        ("public void second", "@Ignore public void second"),
        {
            "src/test/java/p/NewTest.java": JAVA.format(
                "NewTest", "@Test public void made() { new Made(); }\n"
            )
        },
        {"src/main/java/p/Made.java": "package p;\npublic class Made {}\n"},
    ),
}
