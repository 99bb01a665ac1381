"""Applies a cycle's records: the files that the driver itself writes along with the work."""

import json
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from cyclegate.config import limits, upserts
from cyclegate.config.cycle import Record
from cyclegate.config.formats import FORMAT
from cyclegate.engine import findings
from cyclegate.engine.context import CycleContext
from cyclegate.errors import BadInput
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import decode, unix_lines, well_formed
from cyclegate.trust.changes import FILE, FOLDER, PROGRAM, Entry, Oid, folders_above
from cyclegate.trust.control_results import Controls
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import rulings_file
from cyclegate.workspace.workspace import task


def apply_records(context: CycleContext) -> tuple[Oid, tuple[Addition, ...]]:
    """Return the work's tree with the records applied in order, and what each one added."""
    tree, additions = context.work.tree, []
    for record in context.cycle.records:
        try:
            kind, added, rewrite = _plan(context, record, tree)
            tree = _rewritten(context.git, tree, record.path, rewrite)
        except (ValueError, BadInput) as error:
            message = f"The record {record.path} can't be applied: {str(error).rstrip('.')}."
            raise Refusal(Code.BUILD_FAILED, message, [record.path]) from None
        additions.append(Addition.of(record.path, kind, added))
    if addition := rulings_addition(context):
        content = _with_rulings(context)
        tree = _rewritten(context.git, tree, addition.path, lambda _: content)
        additions.append(addition)
    return tree, tuple(additions)


Rewrite = Callable[[bytes], bytes]


def _plan(context: CycleContext, record: Record, tree: Oid) -> tuple[str, bytes, Rewrite]:
    """Return a record's kind, the bytes that it adds, and a function that updates its file."""
    if record.append is not None:
        text = record.append
        return "append", text.encode(), lambda old: _appended(old, text)
    if record.upsert is not None:
        item = record.upsert
        if isinstance(item, str):
            item = upserts.as_item(upserts.load(_written_by_work(context, item)))
        added = json.dumps(item).encode()
        return "upsert", added, lambda old: _upserted(old, item, record.path)
    content = record.write.encode() if record.write is not None else _stdout(context, record, tree)
    return "write" if record.run is None else "run", content, lambda _: content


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


def _written_by_work(context: CycleContext, path: str) -> str:
    if (data := trees.read(context.git, context.work.tree, path)) is None:
        raise ValueError(f"the work didn't write {path}")
    return decode(data, path)


def _stdout(context: CycleContext, record: Record, tree: Oid) -> bytes:
    assert record.run
    factory = context.factory()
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
        factory.outputs.blame(ran.output)
        code = Code.TIMEOUT if ran.outcome.timed_out else Code.BUILD_FAILED
        message = f"The command of the record {record.path} failed ({ran.ending})."
        raise Refusal(code, " ".join([message, *ran.notes]), [record.path])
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


def rulings_addition(context: CycleContext) -> Addition | None:
    """Return what the cycle's own rulings add to the adjudications file, if it has any."""
    if not context.status.rulings:
        return None
    added = msgspec.json.encode(context.status.rulings)
    return Addition.of(context.layout.adjudications, "rulings", added)


def _with_rulings(context: CycleContext) -> bytes:
    found = {each.key: each for each in findings.load(context.git, context.status.findings)}
    new = (replace(ruling, finding=found.get(ruling.key)) for ruling in context.status.rulings)
    return rulings_file([*context.standing_rulings, *new])


def cycle_record(context: CycleContext, recorded: Oid, controls: Controls | None) -> str:
    """Return the text of ``artifacts/ID/record.json``."""
    status = context.status
    record = {
        "format": FORMAT,
        "cycle": status.id,
        "title": context.cycle.title,
        "base": context.base,
        **({"results_from": status.gated_on} if status.gated_on else {}),
        "attempts": status.attempts,
        "sandbox": status.sandbox,
        "criterion": {"before": status.baseline, "after": status.gated[0]},
        "gates": status.gated[1:],
        "controls": controls,
        "paths": [well_formed(change.path) for change in context.changes(context.base, recorded)],
    }
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"
