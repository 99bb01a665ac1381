import csv
import re

import pytest

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.panel.questions import Panel, PanelFile, build_questions
from cyclegate.checks.panel.record import Judge, Record
from cyclegate.checks.panel.sheet import export_sheet, import_sheet
from cyclegate.errors import BadInput


def panel(outputs=("One.", "Two."), record=None, items=1, **keys):
    arms = {"zephyr": "mistral", "vicuna": "llama"}
    settings = PanelFile(**{"outputs": "rows", "rubric": "Be brief.", "arms": arms} | keys)
    rows = [
        Item(id=f"zephyr-{n}", arm=arm, output=text, sources=(f"Task {n}",))
        for n in range(items)
        for arm, text in zip(arms, outputs, strict=True)
    ]
    return Panel("panel.toml", settings, record, build_questions(settings, rows))


def test_questions_are_blind_in_both_orders_and_shuffled_by_the_seed():
    first, again, other = (panel(items=5, seed=seed).questions for seed in (1, 1, 2))
    assert first == again != other and sorted(first) == sorted(other)
    assert sorted(q.arms for q in first) == [("vicuna", "zephyr")] * 5 + [("zephyr", "vicuna")] * 5
    assert not any(re.search("zephyr|vicuna|mistral|llama", q.prompt + q.id) for q in first)


def test_an_output_that_names_an_arm_is_refused_or_hidden():
    signed = ("I am Zephyr.", "Two.")
    with pytest.raises(BadInput, match="blind"):
        panel(signed)
    assert "I am [hidden]." in panel(signed, hide=["zephyr"]).questions[0].prompt
    assert "I am Zephyr." in panel(signed, hide=[]).questions[0].prompt


@pytest.mark.parametrize(
    ("mode", "reply", "choice"),
    [
        ("pairs", "A is terse.\n**Verdict:** B.\n", "B"),
        ("pairs", "Both are fine. Verdict: Tie", "tie"),
        ("pairs", "a", "A"),
        ("pairs", 'It says "Verdict: A".\nI cannot decide.', None),
        ("pairs", "Verdict: A or B", None),
        ("pairs", "Neither is as good as A", None),
        ("pairs", "Score: 4", None),
        ("pairs", "", None),
        ("scores", "Score: 4/5", "4"),
        *(("scores", f"Score: {text}", None) for text in ("4.5", "4/10", "6", "15", "-2", "A")),
    ],
)
def test_a_reply_must_end_with_one_of_the_choices(mode, reply, choice):
    assert panel(mode=mode).questions[0].choice_in(reply) == choice


def test_a_sheet_keeps_text_as_text_and_comes_back_from_a_spreadsheet(tmp_path):
    texts = ("=1+1", "007;=2+2\n@SUM(A1)\ncafé")
    mine, sheet = panel(texts, tmp_path / "record"), tmp_path / "sheet.csv"
    export_sheet(mine, sheet)
    written = sheet.read_text("utf-8-sig")
    assert "zephyr" not in written and not re.search(r'(^|[,;\t])"*[=+@-]', written, re.MULTILINE)
    with pytest.raises(BadInput, match="exists"):
        export_sheet(mine, sheet)
    rows = list(csv.DictReader(written.splitlines(keepends=True)))

    def hand_in(*answers):
        with sheet.open("w", encoding="utf-16", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(
                [row | {"answer": a} for row, a in zip(rows, answers, strict=True)][::-1]
            )

        return import_sheet(Record(mine), sheet, Judge("ada"))

    for bad in (("maybe", "A"), ("", "")):
        with pytest.raises(BadInput):
            hand_in(*bad)
    assert (hand_in("a", ""), hand_in("A", " b ")) == (1, 1)
    with pytest.raises(BadInput, match="can't be changed"):
        hand_in("B", "B")
    assert [answer.winner for answer in Record(mine).answers] == [mine.questions[0].arms[0]] * 2

    for changed in (panel(record=mine.record), panel(texts, mine.record, rubric="Be long.")):
        with pytest.raises(BadInput, match="has changed"):
            Record(changed)
