"""Applies a cycle's records: the files that the driver itself writes along with the work."""

import json
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from cyclegate.config import limits, upserts
from cyclegate.config.cycle import Record
from cyclegate.config.formats import FORMAT
from cyclegate.config.layout import Layout
from cyclegate.engine import findings
from cyclegate.engine.terms import Terms
from cyclegate.errors import BadInput
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.decision import Decision
from cyclegate.lifecycle.status import Status
from cyclegate.text import decode, unix_lines, well_formed
from cyclegate.trust.changes import FILE, FOLDER, PROGRAM, Entry, Oid, folders_above
from cyclegate.trust.control_results import Controls
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import Ruling, rulings_file
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import WorkspaceFactory, task


def apply_all(
    terms: Terms, factory: WorkspaceFactory, work: ev.Work, decision: Decision
) -> tuple[Oid, tuple[Addition, ...]]:
    """Return the work's tree with the cycle's records and rulings, and what each one added."""
    tree, additions = apply(terms.cycle.records, factory, terms.git, work.tree)
    if addition := rulings_addition(terms.layout, decision.rulings):
        content = _with_rulings(terms, decision)
        tree = _rewritten(terms.git, tree, addition.path, lambda _: content)
        additions += (addition,)
    return tree, additions


def apply(
    records: Sequence[Record], factory: WorkspaceFactory, git: Git, work: Oid
) -> tuple[Oid, tuple[Addition, ...]]:
    """Return the tree ``work`` with these records applied in order, and what each one added."""
    tree, additions = work, []
    for record in records:
        try:
            kind, added, rewrite = _plan(record, factory, git, work, tree)
            tree = _rewritten(git, tree, record.path, rewrite)
        except (ValueError, BadInput) as error:
            message = f"The record {record.path} can't be applied: {str(error).rstrip('.')}."
            raise Refusal(Code.BUILD_FAILED, message, [record.path]) from None
        additions.append(Addition.of(record.path, kind, added))
    return tree, tuple(additions)


Rewrite = Callable[[bytes], bytes]


def _plan(
    record: Record, factory: WorkspaceFactory, git: Git, work: Oid, tree: Oid
) -> tuple[str, bytes, Rewrite]:
    """Return a record's kind, the bytes that it adds, and a function that updates its file."""
    if record.append is not None:
        text = record.append
        return "append", text.encode(), lambda old: _appended(old, text)
    if record.upsert is not None:
        item = record.upsert
        if isinstance(item, str):
            item = upserts.as_item(upserts.load(_written_by_work(git, work, item)))
        added = json.dumps(item).encode()
        return "upsert", added, lambda old: _upserted(old, item, record.path)
    if record.write is not None:
        kind, content = "write", record.write.encode()
    else:
        kind, content = "run", _stdout(factory, record, tree)
    return kind, content, lambda _: content


def _appended(old: bytes, text: str) -> bytes:
    if b"\0" in old:
        raise ValueError("it isn't UTF-8 text, so a line can't be added to it")
    gap = "\n" if old and text and not old.endswith(b"\n") and not text.startswith("\n") else ""
    return old + _with_line_ends_of(old, gap + text)


def _upserted(old: bytes, item: dict[str, object], path: str) -> bytes:
    return _with_line_ends_of(old, upserts.upsert(decode(old, path), item))


def _with_line_ends_of(old: bytes, text: str) -> bytes:
    is_crlf = old.count(b"\r\n") * 2 > old.count(b"\n")
    return (unix_lines(text).replace("\n", "\r\n") if is_crlf else text).encode()


def _written_by_work(git: Git, work: Oid, path: str) -> str:
    if (data := trees.read(git, work, path)) is None:
        raise ValueError(f"the work didn't write {path}")
    return decode(data, path)


def _stdout(factory: WorkspaceFactory, record: Record, tree: Oid) -> bytes:
    assert record.run
    command = replace(
        task(f"record {record.path}", record.run, record),
        keep_stdout=True,
        max_output=limits.RECORD_BYTES,
    )
    with factory.open(tree, "records") as workspace:
        workspace.require_program(command)
        ran = workspace.run(command)
    if ran.outcome.excess:
        raise ValueError(f"its command was stopped, because {ran.outcome.excess}")
    if ran.failed:
        code = Code.TIMEOUT if ran.outcome.timed_out else Code.BUILD_FAILED
        message = f"The command of the record {record.path} failed ({ran.ending})."
        raise Refusal(code, " ".join([message, *ran.notes]), [record.path], output=tail(ran.output))
    if any(secret.encode() in ran.stdout for secret in factory.secrets(record.pass_env)):
        raise ValueError("its command printed the value of a secret")
    return ran.stdout


def _rewritten(git: Git, tree: Oid, path: str, rewrite: Rewrite) -> Oid:
    old = _file_at(git, tree, path)
    # Under a filter such as LFS, the stored blob is not the file's content.
    _, _, driver = git.fields("check-attr", "-z", "filter", "--", path)
    filtered = driver not in ("unspecified", "unset")
    reading = ("--filters", f"--path={path}") if filtered else ("blob",)
    content = rewrite(git.run("cat-file", *reading, old.oid) if old else b"")
    oid = trees.write_blob(git, content, path if filtered else None)
    return trees.edit(git, tree, {path: Entry(old.mode if old else FILE, oid)})


def _file_at(git: Git, tree: Oid, path: str) -> Entry | None:
    """Raises ValueError if writing a file here would replace a folder or a link."""
    found = trees.entries(git, tree, [*folders_above(path), path])
    for place, entry in found.items():
        if entry.mode not in ((FILE, PROGRAM) if place == path else (FOLDER,)):
            raise ValueError(f"{place} isn't a {'plain file' if place == path else 'folder'}")
    return found.get(path)


def rulings_addition(layout: Layout, rulings: Sequence[Ruling]) -> Addition | None:
    """Return what a cycle's own rulings add to the adjudications file, if it has any."""
    if not rulings:
        return None
    return Addition.of(layout.adjudications, "rulings", msgspec.json.encode(rulings))


def _with_rulings(terms: Terms, decision: Decision) -> bytes:
    found = {each.key: each for each in findings.load(terms.git, decision.findings)}
    new = (replace(ruling, finding=found.get(ruling.key)) for ruling in decision.rulings)
    return rulings_file([*terms.project.rulings(terms.base), *new])


def cycle_record(terms: Terms, status: Status, controls: Controls | None) -> str:
    """Return the text of ``artifacts/ID/record.json``."""
    evidence = status.evidence
    assert evidence.recorded
    record: dict[str, object] = {
        "format": FORMAT,
        "cycle": status.id,
        "title": terms.cycle.title,
        "base": terms.base,
    }
    if evidence.gated_on:
        record["results_from"] = evidence.gated_on
    changes = trees.changes(terms.git, terms.base, evidence.recorded)
    record |= {
        "attempts": status.attempts.used,
        "sandbox": status.candidates.sandbox,
        "criterion": {"before": status.baseline, "after": evidence.gated[0]},
        "gates": evidence.gated[1:],
        "expectations": evidence.tests.expectations,
        "controls": controls,
        "paths": [well_formed(change.path) for change in changes],
    }
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"
