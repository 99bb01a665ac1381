"""Index files, in git's version 2 format.

Git takes as long to change one entry of an index as to change them all. So it only ever gets a
small index of the paths at hand, whose entries are then spliced into the large one that commands
see. No verdict rests on the large one.
"""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path

from cyclegate.core.changes import Entry, decode_path, encode_path
from cyclegate.effects.git.command import Git, nul_terminated

_SIGNATURE = b"DIRC\0\0\0\2"
_HEADER = 12
_MODE = slice(24, 28)
_OID = 40


class Index:
    def __init__(self, path: Path, object_format: str) -> None:
        self.path = path
        self._format = object_format
        self._oid_end = _OID + hashlib.new(object_format).digest_size
        self._name = self._oid_end + 2
        # Records vary in length. With their lengths at hand, one is found by bisection.
        self._lengths = path.with_suffix(".lengths")

    def git(self, git: Git) -> Git:
        return git.using(GIT_INDEX_FILE=self.path)

    def start(self, git: Git, entries: Mapping[str, Entry]) -> None:
        """Hold these entries and no others."""
        self.path.unlink(missing_ok=True)
        if entries:
            lines = (f"{mode} {oid}\t{path}" for path, (mode, oid) in entries.items())
            self.git(git).run("update-index", "-z", "--index-info", stdin=nul_terminated(lines))

    def entries(self) -> dict[str, Entry]:
        return {
            path: Entry(f"{int.from_bytes(record[_MODE]):o}", record[_OID : self._oid_end].hex())
            for path, record in self.records()
        }

    def records(self) -> Iterator[tuple[str, bytes]]:
        data = self.path.read_bytes() if self.path.exists() else b""
        start = _HEADER
        for _ in range(int.from_bytes(data[len(_SIGNATURE) : _HEADER])):
            name = self._name_at(data, start)
            end = start + (self._name + len(name) + 8) // 8 * 8
            yield decode_path(name), data[start:end]
            start = end

    def measure(self) -> None:
        """Make an index that git wrote ready for ``splice``."""
        self._lengths.write_bytes(array("I", (len(record) for _, record in self.records())))

    def splice(self, removed: Iterable[str], added: "Index") -> None:
        edits = dict.fromkeys(removed, b"") | dict(added.records())
        data = self.path.read_bytes()
        view = memoryview(data)
        old = array("I", self._lengths.read_bytes())
        starts = list(accumulate(old, initial=_HEADER))
        parts: list[bytes | memoryview] = []
        lengths, done = array("I"), 0
        for name, record in sorted((encode_path(path), record) for path, record in edits.items()):
            at = bisect_left(starts, name, done, len(old), key=lambda s: self._name_at(data, s))
            parts += view[starts[done] : starts[at]], record
            lengths += old[done:at]
            if record:
                lengths.append(len(record))
            replaced = at < len(old) and self._name_at(data, starts[at]) == name
            done = at + 1 if replaced else at
        parts.append(view[starts[done] : starts[-1]])
        lengths += old[done:]
        self._write([_SIGNATURE + len(lengths).to_bytes(4), *parts])
        self._lengths.write_bytes(lengths)

    def _write(self, parts: Iterable[bytes | memoryview]) -> None:
        checksum = hashlib.new(self._format)
        # In place, which is several times quicker. A checkout that a kill interrupts isn't reused.
        with self.path.open("r+b") as file:
            for part in parts:
                checksum.update(part)
                file.write(part)
            file.write(checksum.digest())
            file.truncate()

    def _name_at(self, data: bytes, start: int) -> bytes:
        return data[start + self._name : data.index(0, start + self._name)]
