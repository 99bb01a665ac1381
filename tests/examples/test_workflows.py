import subprocess
from pathlib import Path

from tests.programs import need

WORKFLOWS = Path(__file__).parents[2] / "examples" / "github"


def test_actionlint_accepts_the_workflows_and_refuses_a_typo(tmp_path):
    files = [WORKFLOWS / "nightly.yml", WORKFLOWS / "audit.yml"]
    subprocess.run([need("actionlint"), *files], check=True)
    broken = tmp_path / "broken.yml"
    broken.write_text(files[0].read_text().replace("github.token", "github.tokn"))
    assert subprocess.run(["actionlint", broken], capture_output=True).returncode == 1
