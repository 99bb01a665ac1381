"""What a command prints, on its way to disk: masked first, so that no cut can split a secret."""

import os
import re
from collections.abc import Iterable
from typing import BinaryIO

from cyclegate.core import limits

MASK = b"[secret]"


class Masker:
    """Masks one stream, holding back only an end that may turn out to begin a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({os.fsencode(s) for s in secrets if s}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """An empty chunk ends the stream."""
        if not self._secrets:
            return chunk
        data = self._held + chunk
        undecided = self._undecided(data) if chunk else len(data)
        parts, done = [], 0
        for match in self._pattern.finditer(data):
            if match.start() >= undecided:
                break
            parts += [data[done : match.start()], MASK]
            done = match.end()
        self._held = data[max(done, undecided) :]
        return b"".join([*parts, data[done:undecided]])

    def _undecided(self, data: bytes) -> int:
        first = len(data)
        for secret in self._secrets:
            at = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
            while at != -1 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1)
            if at != -1:
                first = min(first, at)
        return first


class Head:
    """Writes what comes first, as it comes, and hands back what there is no room for."""

    def __init__(self, file: BinaryIO, room: int) -> None:
        self._file = file
        self._room = room
        self.overflow = 0

    def write(self, data: bytes) -> bytes:
        kept, rest = data[: self._room], data[self._room :]
        if kept:
            self._file.write(kept)
            self._file.flush()
        self._room -= len(kept)
        self.overflow += len(rest)
        return rest


class HeadAndTail:
    """The file only ever grows, so that it can be followed; the tail waits in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._head = Head(file, limits.OUTPUT_HEAD_BYTES)
        self._tail = bytearray()

    @property
    def cut_bytes(self) -> int:
        return self._head.overflow - len(self._tail)

    def write(self, data: bytes) -> None:
        self._tail += self._head.write(data)
        del self._tail[: -limits.OUTPUT_TAIL_BYTES]

    def finish(self) -> None:
        if self.cut_bytes:
            self._file.write(f"\n[cyclegate: {self.cut_bytes:,} bytes cut here]\n".encode())
        self._file.write(self._tail)
