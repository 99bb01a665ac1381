"""The blind sheet: a panel's questions as a CSV file, which a person fills in and hands back."""

import csv
import io
import re
from pathlib import Path

from cyclegate.checks.panel.questions import Panel, Question
from cyclegate.checks.panel.record import Answer, Judge, Record
from cyclegate.checks.tables import quoted, read_table
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_text, write_atomically
from cyclegate.text import unix_lines

_MAX_CELL_LENGTH = 32_767
"""The most characters that Excel keeps in a cell."""

# A spreadsheet that expects semicolons or tabs splits cells there, whatever the quotes say.
_FORMULA_AFTER_A_BREAK = re.compile(r'(?<=[\n;\t])(?="*[=+@-])')


def export_sheet(panel: Panel, path: Path) -> None:
    """Write the sheet. Raises BadInput rather than replace a file, which may hold answers."""
    if path.exists():
        raise BadInput(f"{path} already exists, and may hold answers. Name a new file.")
    rows = [_row(question) for question in panel.questions]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    # Excel needs the byte-order mark to read UTF-8.
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def _row(question: Question) -> dict[str, str]:
    shown = [("Rubric", question.rubric), ("Task", question.task), *question.labelled]
    return {
        "question": question.id,
        **{name.lower(): _text_cell(question, name, text) for name, text in shown},
        "choices": f"Answer {', '.join(question.choices[:-1])} or {question.choices[-1]}",
        "answer": "",
        "comment": "",
    }


def _text_cell(question: Question, name: str, text: str) -> str:
    """Start a cell with its label, so that it is never read as a formula, number or date."""
    cell = f"{name}: {_FORMULA_AFTER_A_BREAK.sub(' ', unix_lines(text))}"
    if len(cell) > _MAX_CELL_LENGTH:
        raise BadInput(
            f"No sheet was written: a text for {quoted(question.item)} is longer than a "
            f"spreadsheet's cell can hold, {_MAX_CELL_LENGTH:,} characters. Shorten it."
        )
    return cell


def import_sheet(record: Record, path: Path, rater: Judge) -> int:
    """Add a sheet's new answers to the record, all or none, and return how many there were."""
    record.require_same(rater)
    text = read_text(path, limits.TABLE_BYTES)
    table = read_table(text, str(path), ("question", "answer"), ("comment",))
    questions = {question.id: question for question in record.panel.questions}
    new: dict[str, Answer] = {}
    for row, (name, given, comment) in enumerate(zip(*table.columns.values(), strict=True)):
        if not given:
            continue
        if not (question := questions.get(name.lower())):
            raise table.row_error(
                row, f"this panel has no question {quoted(name)}. Export it again."
            )
        if not (choice := question.choice_in(given)):
            choices = ", ".join(question.choices)
            raise table.row_error(row, f"{quoted(given)} isn't an answer. Write one of {choices}.")
        answer = record.answer(question, rater, choice, comment)
        earlier = record.get(question, rater) or new.setdefault(question.id, answer)
        if (earlier.winner, earlier.score) != (answer.winner, answer.score):
            raise table.row_error(
                row, f"{rater.name} already answered this, and that can't be changed. Clear it."
            )
    if not any(table.columns["answer"]):
        raise BadInput(f"{path} has no answers. Fill in its `answer` column, and save it as CSV.")
    record.append(list(new.values()))
    return len(new)
