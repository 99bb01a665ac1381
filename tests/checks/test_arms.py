import json

import pytest

from cyclegate.checks.arms import Disclosure
from cyclegate.errors import BadInput
from tests.programs import cyclegate

OUTPUTS = {
    "open": ["We sold 7 and 8.", "We sold 5."],
    "shy": ["We sold 9.", "We sold 6."],
    "coy": ["We sold 5."],
    "cheat": ["We sold 1,000."],
}


def test_findings_are_counted_by_arm_and_a_pooled_arm_is_never_named(tmp_path):
    rows = [
        {"id": f"{arm}-{n}" if arm == "shy" else n, "arm": arm, "source": "5 sold", "output": text}
        for arm, texts in OUTPUTS.items()
        for n, text in enumerate(texts)
    ]
    (tmp_path / "rows").write_text("\n".join(map(json.dumps, rows)))
    command = ["check", "numbers", "--jsonl", tmp_path / "rows", "--exclude", "cheat"]
    command += ["--aggregate-only", "shy", "--aggregate-only", "coy"]

    text, ran = cyclegate(*command, code=1), cyclegate(*command, "--json", code=1)
    counts = {
        arm: (each["occurrences"], each["affected"], each["items"])
        for arm, each in (ran.json["arms"] | {"all": ran.json["totals"]}).items()
    }
    assert counts == {"open": (2, 1, 2), "(pooled)": (2, 2, 3), "all": (4, 3, 5)}
    assert [arm for arm in OUTPUTS if arm in text.out + ran.out] == ["open"]
    cyclegate(*command, "--aggregate-only", "shhy", code=2)


@pytest.mark.parametrize(("excluded", "controls"), [(["a"], []), ([], ["a"])])
def test_an_arm_that_the_result_would_name_cannot_be_pooled(excluded, controls):
    with pytest.raises(BadInput):
        Disclosure.of(excluded, ["a"], controls)
