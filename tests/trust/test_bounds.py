import pytest

from cyclegate.config.layout import Layout
from cyclegate.trust.bounds import OffLimits, violations
from cyclegate.trust.changes import FILE, SUBMODULE, SYMLINK, Change, Entry

LIMITS = OffLimits(
    Layout(""),
    ["**/conftest.py"],
    {"tests/frozen.py"},
    {"tests/gate.sh": "a gate"},
    {"tests/maybe.py": "a gate"},
    gate_files=["data/*.csv"],
)


def refused(path, allow, mode=FILE, link=None, limits=LIMITS):
    change = Change(path, None, Entry(mode, "1"))
    return bool(violations([change], allow, limits, {path: link} if link else {}))


@pytest.mark.parametrize(
    "path",
    [
        *("gates/policy.toml", "Gates/x", "cycles/x.toml", "cycles", "artifacts"),
        *("artifacts/x/record.json", "knowledge/adjudications.json", "knowledge"),
        *(".cyclegate/gates/policy.toml", "a/conftest.py", "tests/frozen.py", "tests/gate.sh"),
        "data/expected.csv",
    ],
)
def test_no_allow_opens_what_is_off_limits(path):
    assert refused(path, ["**", path])


def test_the_rest_of_the_drivers_folders_is_open():
    assert not refused("artifacts/x/chart.svg", ["**"])
    assert not refused("knowledge/claims.json", ["**"])


def test_a_repository_keeps_its_own_gates_folder_when_the_drivers_is_elsewhere():
    limits = OffLimits(Layout(".cyclegate/"))
    assert not refused("gates/and.v", ["**"], limits=limits)
    assert refused(".cyclegate/gates/run.sh", ["**"], limits=limits)


@pytest.mark.parametrize(
    ("path", "mode", "link"),
    [
        ("src/.gitignore", FILE, None),
        ("tests/maybe.py", FILE, None),
        (".gitattributes", FILE, None),
        (".gitmodules", FILE, None),
        ("src/lib", SUBMODULE, None),
        ("src/l", SYMLINK, "/etc/hosts"),
        ("src/l", SYMLINK, "../../x"),
        ("src/l", SYMLINK, "../.git/config"),
        ("src/l", SYMLINK, "link-to-the-root/.."),
    ],
)
def test_what_changes_gits_view_needs_its_exact_path(path, mode, link):
    assert refused(path, ["**"], mode, link)
    assert not refused(path, [path], mode, link)


def test_a_link_that_stays_inside_is_ordinary():
    assert not refused("src/l", ["src/**"], SYMLINK, "../docs/x.md")
