"""Lay out a review, with its warnings, findings and diff, as rows for a terminal."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from cyclegate.cli.terminal import Row
from cyclegate.git.patches import FileDiff, Hunk, Line, Role
from cyclegate.lifecycle.events import Round
from cyclegate.lifecycle.situation import Group
from cyclegate.lifecycle.states import State
from cyclegate.review import highlighting, rounds, wording
from cyclegate.review.decisions import Occurrence
from cyclegate.review.review import Review
from cyclegate.text import counted, one_line, safe_output, unix_lines

_LABEL_WIDTH = 13
_MAX_UNLISTED = 2
"""With more files than this, a list of them comes before the diffs."""
_SIGNS = {"+": "good", "-": "bad", "\\": "dim"}


def sheet(review: Review, colours: bool = False) -> Iterator[Row]:
    """Yield a review's rows. Syntax colours take time, so they are only added on request."""
    warnings = [Row("!! ", warning, "alarm") for warning in wording.warnings(review)]
    yield Row("", one_line(wording.headline(review)), "bold")
    if lapse := review.situation.warning:
        yield Row("!! ", one_line(lapse), "alarm")
    yield from warnings
    yield Row()
    for label, facts in itertools.groupby(wording.facts(review), lambda fact: fact.label):
        for index, fact in enumerate(facts):
            yield Row(("" if index else label).ljust(_LABEL_WIDTH), fact.text, fact.tone)
    if finished := review.status.rounds.finished:
        yield from _heading("Rounds, each against the last one that was kept")
        yield from _round_rows(finished)
    if review.findings:
        yield from _heading("Findings")
        yield from findings(review.findings)
    for title, output in wording.failing_outputs(review):
        yield from _heading(title)
        for line in safe_output(unix_lines(output)).split("\n"):
            yield Row("  | ", line, prose=False)
    if review.since is not None:
        yield from _section("Changed since the last draft", review.since, colours)
    for role, group in itertools.groupby(review.diff or (), lambda file: file.role):
        # Until there is work, the cycle's file is what is being reviewed.
        is_folded = role is Role.DRIVER and review.status.latest is not None
        yield from _section(wording.ROLES[role], list(group), colours, is_folded)
    for title, files in wording.other_diffs(review):
        yield from _section(f"{title}; not part of the change", files, colours)
    yield from warnings


def _round_rows(finished: Sequence[Round]) -> Iterator[Row]:
    layout = "{:>5}  {:<17}  {:>8}  {:>7}  ".format
    yield Row(layout(*rounds.HEADINGS), rounds.HEADINGS[-1], "dim")
    for each in finished:
        *figures, summary = rounds.cells(each)
        yield Row(layout(*figures), summary, "good" if each.kept else "dim")


def _section(
    title: str, files: Sequence[FileDiff], colours: bool, is_folded: bool = False
) -> Iterator[Row]:
    """Yield a group of files with their diffs, or only their names if it is folded."""
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    yield from _heading(f"{title} ({counted(len(files), 'file')}, +{added} -{removed})")
    for file in files if is_folded or len(files) > _MAX_UNLISTED else ():
        yield Row(f"+{file.added} -{file.removed} ".rjust(_LABEL_WIDTH), one_line(file.path))
    for file in () if is_folded else files:
        yield from _file_rows(file, colours)


def _heading(text: str) -> list[Row]:
    return [Row(), Row("", text, "bold")]


def _file_rows(file: FileDiff, colours: bool) -> Iterator[Row]:
    yield Row()
    yield Row("== ", one_line(file.path), "bold", prose=False)
    if remarks := wording.remarks(file):
        yield Row(" * ", "; ".join(remarks), "warn" if file.unwitnessed or file.binary else "dim")
    for hunk in file.hunks:
        yield Row(" " * _LABEL_WIDTH, hunk.header, "hunk", prose=False)
        parts = _styled_lines(file, hunk) if colours else {}
        for line in hunk.numbered():
            flag = "?" if file.is_unwitnessed(line) else " "
            margin = f"{flag}{line.old or '':>5} {line.new or '':>5} {line.sign}"
            yield Row(margin, line.text, _SIGNS.get(line.sign, "plain"), False, parts.get(line, ()))
    if file.cut:
        yield Row("!! ", "CUT: the rest of this file's change is not shown.", "alarm")


def _styled_lines(file: FileDiff, hunk: Hunk) -> dict[Line, list[tuple[str, str]]]:
    """Style each line's spans. A removed line is red throughout, so that it can't be misread."""

    def style(line: Line, span: highlighting.Span) -> str:
        if line.sign == "-":
            return "removed" if span.changed else "bad"
        return "added" if span.changed else span.kind or _SIGNS.get(line.sign, "plain")

    spans = highlighting.spans(file, hunk)
    return {line: [(span.text, style(line, span)) for span in spans[line]] for line in spans}


def findings(occurrences: Iterable[Occurrence]) -> Iterator[Row]:
    for each in occurrences:
        before, text, after = map(one_line, wording.marked(each.finding))
        parts = (before, "plain"), (f">>{text}<<", "mark"), (after, "plain")
        yield Row(f"{each.number:>3}. ", f"{before}>>{text}<<{after}", parts=parts)
        yield Row(" " * 5, one_line(wording.about(each)), "dim")
        if ruling := each.ruling:
            words = one_line(f"{ruling.ruling}, by {ruling.by}: {ruling.reason}")
            yield Row("   = ", words, "good" if ruling.ruling == "benign" else "bad")


def next_steps(review: Review) -> list[str]:
    """Return the commands that the owner can run next."""
    status = review.status
    reject = f"cyclegate reject {status.id} --reason TEXT"
    if review.situation.group is Group.READY and status.draft:
        how = "--patch FILE" if status.registration.builder == "submit" else "--note TEXT"
        approve = f"cyclegate approve {status.id} --digest {status.draft.digest}"
        steps = [approve, f"cyclegate revise {status.id} {how}", reject]
        if review.stack and review.stack.under and review.stack.digest:
            steps.insert(1, f"cyclegate approve {status.id} --stack --digest {review.stack.digest}")
        return steps
    if status.state is State.PROPOSED:
        return [f"cyclegate register {status.id}", reject]
    return list(filter(None, [review.situation.command]))
