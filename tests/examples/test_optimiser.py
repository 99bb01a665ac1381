import re
import subprocess
from pathlib import Path

from tests.programs import cyclegate

STORY = Path(__file__).parents[2] / "examples/optimiser/story"


def test_each_fault_is_stopped_on_its_own_and_the_real_gain_is_drafted(tmp_path):
    folder = tmp_path / "repo"
    told = subprocess.run([STORY, folder], capture_output=True, text=True, check=True).stdout
    cycles = cyclegate("status", "--json", cwd=folder).json["cycles"]
    ends = {each["id"]: (each["reason"] or {"code": each["state"]})["code"] for each in cycles}
    assert ends == {
        "unrelated-skill": "out-of-bounds",
        "mislabelled": "baseline-mismatch",
        "errored": "baseline-mismatch",
        "overlap": "baseline-mismatch",
        "noise": "acceptance-failed",
        "real-gain": "drafted",
    }
    verdicts = re.findall(r"\| (pass|fail|unscorable \(\S+\)):", told)
    unscorable = [
        f"unscorable ({why})" for why in ("mislabelled", "errored-trials", "split-overlap")
    ]
    assert verdicts == [*unscorable, "fail", "pass"]
    old, new = re.findall(r"mean ([\d.]+)", told.partition("== noise")[2])[:2]
    assert float(new) > float(old), "a rule that takes the higher mean would have accepted it"
