"""The three stages of turning a workspace's files into git objects.

``IgnoreFilter`` picks the new files that git would add. ``validate`` rejects whatever can't be
committed, before any object is written. ``Comparison`` finds the tracked files that really changed,
and stores files through git's filters. ``working_copy`` runs the stages.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from cyclegate.config import limits
from cyclegate.errors import Refused
from cyclegate.git import trees
from cyclegate.git.command import Git, GitFailed, nul_terminated
from cyclegate.trust.changes import (
    FILE,
    FOLDER,
    PROGRAM,
    SYMLINK,
    Entry,
    Oid,
    decode_path,
    encode_path,
    folders_above,
)
from cyclegate.workspace.disk import Reader, host_path, is_folder, is_storable, join, parent
from cyclegate.workspace.tree_writer import Checkout

# Git also refuses what Windows would take for these names.
_GIT = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)
_GITMODULES = re.compile(r"(^|/)(\.gitmodules|gitmod~[1-4])[. ]*($|[/:])", re.IGNORECASE)
_PATHS_IN_MESSAGE = 5

_GITIGNORE = ".gitignore"
_GENERATED_FOLDERS = frozenset({"node_modules", "venv", "site-packages", "target", "dist"})
_GENERATED_ENDINGS = (".pyc", ".o", ".a", ".so", ".class", ".log", ".tmp", ".map")

_ATTRIBUTES = ".gitattributes"


class InvalidSnapshot(Refused):
    """The work left something that can't be drafted."""

    code = "out-of-bounds"

    def __init__(self, message: str, paths: Iterable[str]) -> None:
        super().__init__(message)
        self.paths = tuple(paths)


class IgnoreFilter:
    """Splits new files into those that git would add (``kept``) and those that it ignores.

    Git applies its own rules, with one difference: a ``.gitignore`` can't hide itself. A new one is
    always kept, and if it ignores itself its rules don't count. The exception is a new folder that
    ignores everything in it, as caches and virtual environments do: that folder is ignored.

    The walk goes one level at a time, so it never enters an ignored folder. ``git`` has an empty
    work tree, into which the rules that count are copied. ``locate`` returns the reader that has a
    path as commands see it. ``tracked`` lists the tracked files that were touched.
    """

    def __init__(
        self, git: Git, files: Reader, locate: Callable[[str], Reader], tracked: Collection[str]
    ) -> None:
        self.kept: dict[str, os.stat_result] = {}
        self.ignored: list[str] = []
        self._git = git
        self._files = files
        self._locate = locate
        self._tracked = tracked
        self._old_folders = {folder for path in tracked for folder in folders_above(path)}
        self._copied: set[str] = set()

    def add(self, paths: Iterable[str]) -> None:
        level = {path: found for path in paths if (found := self._files.stat(path))}
        while level:
            admitted = self._admit(level)
            validate_names(admitted)
            self.kept |= {path: found for path, found in admitted.items() if is_storable(found)}
            validate_size(self.kept)
            folders = (path for path, found in admitted.items() if is_folder(found))
            level = dict(child for path in folders for child in self._files.children(path))

    def _admit(self, level: dict[str, os.stat_result]) -> dict[str, os.stat_result]:
        """Record which paths of one level are ignored, and return the others."""
        level = {
            path: found
            for path, found in level.items()
            if is_folder(found) or path not in self._tracked
        }
        folders = {path for path, found in level.items() if is_folder(found)}
        parents = {parent(path) for path in level}
        for folder in sorted({"", *parents, *(up for p in parents for up in folders_above(p))}):
            self._copy_rules(folder)
        for folder in folders:  # Some patterns match only folders.
            os.makedirs(host_path(self._git.folder, folder), exist_ok=True)
        sources = self._check_ignore(level.keys() | parents - {""})
        if hiding := [path for path in level if sources.get(path) == path]:
            for path in hiding:
                os.unlink(host_path(self._git.folder, path))
            sources = self._check_ignore(level.keys() | parents - {""})
        ignored = {
            path
            for path in level
            if parent(path) in sources
            or (path in sources and path.rpartition("/")[2] not in (_GITIGNORE, ".git"))
            or (path in folders and self._ignores_everything(path))
        }
        self.ignored += ignored
        return {path: found for path, found in level.items() if path not in ignored}

    def _copy_rules(self, folder: str) -> None:
        if folder not in self._copied:
            self._copied.add(folder)
            os.makedirs(host_path(self._git.folder, folder), exist_ok=True)
            if rules := self._rules(folder):
                with open(host_path(self._git.folder, join(folder, _GITIGNORE)), "wb") as file:
                    file.write(rules)

    def _rules(self, folder: str) -> bytes:
        path = join(folder, _GITIGNORE)
        files = self._locate(path)
        found = files.stat(path)
        if not found or not stat.S_ISREG(found.st_mode):
            return b""
        with open(files.readable(path), "rb") as file:
            return file.read(limits.TEXT_BYTES)

    def _ignores_everything(self, folder: str) -> bool:
        if folder in self._old_folders:
            return False
        lines = [line.rstrip() for line in self._rules(folder).splitlines()]
        excepts = any(line.startswith(b"!") for line in lines)
        return not excepts and not {b"*", b"/*", b"**", b"**/*"}.isdisjoint(lines)

    def _check_ignore(self, paths: Collection[str]) -> dict[str, str]:
        """For each path that is ignored, the file with the rule that ignores it."""
        if not paths:
            return {}
        # check-ignore refuses --literal-pathspecs, and "./" does the same for it.
        answer = self._git.attempt(
            *("--no-literal-pathspecs", "check-ignore", "--no-index", "-v", "-z", "--stdin"),
            stdin=nul_terminated(f"./{path}" for path in paths),
        )
        if answer.status not in (0, 1):
            raise GitFailed("check-ignore", answer.stderr)
        fields = decode_path(answer.stdout).split("\0")[:-1]
        return {
            path.removeprefix("./"): source
            for source, pattern, path in zip(fields[::4], fields[2::4], fields[3::4], strict=True)
            if not pattern.startswith("!")
        }


def sample_ignored(files: Reader, ignored: Iterable[str], tracked: Collection[str]) -> list[str]:
    """List some of these ignored files, starting with those that look most like source."""
    found: list[str] = []
    for path in sorted(ignored, key=_rank)[: limits.REASON_PATHS]:
        if files.enter(path):
            below = (leaf for leaf, _ in files.leaves(path) if leaf not in tracked)
            found += islice(below, limits.REASON_PATHS)
        else:
            found.append(path)
    return sorted(found, key=_rank)[: limits.REASON_PATHS]


def is_cache(path: str) -> bool:
    return "__pycache__" in path.split("/")


def _rank(path: str) -> tuple[bool, bool, int, str]:
    """A sort key that puts source files before generated and hidden ones."""
    *folders, name = path.split("/")
    generated = (
        is_cache(path)
        or name.endswith(_GENERATED_ENDINGS)
        or not _GENERATED_FOLDERS.isdisjoint([*folders, name])
        or any(folder.startswith(".") or folder.endswith(".egg-info") for folder in folders)
    )
    return generated, name.startswith("."), len(folders), path


def validate(
    files: Reader, changed: Mapping[str, os.stat_result | None], secrets: Sequence[str]
) -> None:
    """Refuse changes that can't be committed. ``changed`` maps a deleted path to None."""
    present = {path: found for path, found in changed.items() if found}
    special = [path for path, found in present.items() if not is_storable(found)]
    reject(special, "a file was replaced by a FIFO, socket or device", "Put the file back.")
    validate_names(present)
    validate_size(changed)
    _reject_secrets(files, present, secrets)


def validate_names(new: Mapping[str, os.stat_result]) -> None:
    nested = [parent(path) for path in new if path.endswith("/.git")]
    reject(nested, "it left a nested repository", "Remove the .git inside it.")
    reserved = [
        path
        for path, found in new.items()
        if _GIT.search(path) or (stat.S_ISLNK(found.st_mode) and _GITMODULES.search(path))
    ]
    reject_names(reserved)
    deep = {path.partition("/")[0] for path in new if path.count("/") > limits.FOLDER_DEPTH}
    reject(deep, f"folders are nested more than {limits.FOLDER_DEPTH} deep", "Flatten them.")


def reject_names(paths: Collection[str]) -> None:
    reject(paths, "git won't store a name", "Choose another.")


def validate_size(changed: Mapping[str, os.stat_result | None]) -> None:
    advice = "Ignore generated files, or split the change."
    if len(changed) > limits.CHANGE_FILES:
        reject(changed, f"it changes more than {limits.CHANGE_FILES:,} files", advice)
    sizes = {path: found.st_size for path, found in changed.items() if found}
    large = [path for path, size in sizes.items() if size > limits.FILE_BYTES]
    reject(large, f"a file is larger than {limits.FILE_BYTES:,} bytes", advice)
    if sum(sizes.values()) > limits.CHANGE_BYTES:
        reject(sizes, f"its files total more than {limits.CHANGE_BYTES:,} bytes", advice)


def _reject_secrets(
    files: Reader, changed: Mapping[str, os.stat_result], secrets: Sequence[str]
) -> None:
    if not secrets:
        return
    needles = [encode_path(secret) for secret in secrets]
    leaks = [
        path
        for path, found in changed.items()
        if mask(path, secrets) != path or _contains(_read_chunks(files, path, found), needles)
    ]
    reject(leaks, "a secret is in a file or its name", "Keep secrets out of the repository.")


def _contains(content: Iterable[bytes], needles: Sequence[bytes]) -> bool:
    overlap, window = max(map(len, needles)), b""
    for chunk in content:
        window = window[-overlap:] + chunk
        if any(needle in window for needle in needles):
            return True
    return False


def reject(paths: Collection[str], fault: str, advice: str) -> None:
    """Raise ``InvalidSnapshot`` if ``paths`` isn't empty."""
    if paths:
        listed = sorted(paths)[: limits.REASON_PATHS]
        rest = len(paths) - _PATHS_IN_MESSAGE
        more = f" and {rest:,} more" if rest > 0 else ""
        named = ", ".join(listed[:_PATHS_IN_MESSAGE]) + more
        raise InvalidSnapshot(f"The work can't be drafted: {fault} ({named}). {advice}", listed)


def mask(text: str, secrets: Sequence[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _read_chunks(files: Reader, path: str, found: os.stat_result) -> Iterator[bytes]:
    """A file's content, or where a symlink points."""
    if stat.S_ISLNK(found.st_mode):
        yield os.readlink(files.host_path(path))
        return
    with open(files.readable(path), "rb") as file:
        while chunk := file.read(limits.MB):
            yield chunk


class Comparison:
    """Compares paths of one repository, as commands left them, with a tree.

    ``files`` need hold only the ``touched`` and ``new`` paths.
    """

    def __init__(
        self,
        checkout: Checkout,
        tree: Oid,
        files: Reader,
        touched: Collection[str],
        new: Collection[str] = (),
    ) -> None:
        self._checkout = checkout
        self._files = files
        wanted = {*touched, *_attribute_files([*touched, *new])}
        entries = trees.entries(checkout.repo.git, tree, wanted) if wanted else {}
        self._was = {path: entry for path, entry in entries.items() if entry.mode != FOLDER}
        self._now = {path: _file(files, path) for path in touched if path in self._was}
        self.raw_changes = {
            path: now for path, now in self._now.items() if self._differs(path, now)
        }
        """The tracked paths that differ before filters are applied, with what is there now."""

    def changed(self) -> dict[str, os.stat_result | None]:
        """The paths that still differ after filters are applied. Nothing is stored."""
        unsure = [
            p for p, now in self.raw_changes.items() if now and _mode(now) == self._was[p].mode
        ]
        if self._fifo_attributes(unsure):
            return self.raw_changes
        # The LFS filter stores content even where git doesn't.
        storage = f"lfs.storage={self._checkout.scratch / 'lfs'}"
        hashed = self._hash(unsure, "-c", storage, "update-index", "--info-only")
        same = {path for path in unsure if hashed.get(path) == self._was[path]}
        return {path: now for path, now in self.raw_changes.items() if path not in same}

    def store(self, paths: Collection[str]) -> dict[str, Entry]:
        """Write these files to the object store, and return their tree entries."""
        reject(self._fifo_attributes(paths), "git can't read its attributes", "Remove that.")
        stored = self._hash(paths, "update-index")
        reject_names([path for path in paths if path not in stored])
        return {path: stored[path] for path in paths}

    def _hash(self, paths: Collection[str], *command: str) -> dict[str, Entry]:
        """Add files to a small index with a form of ``update-index``, and return its entries."""
        if not paths:
            return {}
        # Git reads the index for attributes that aren't among the files, and to see whether a
        # file was committed with CRLF.
        attributes = _attribute_files(paths)
        context = {*paths, *(path for path in attributes if self._now.get(path, True))}
        for path in {*attributes, *paths}:
            if (found := self._files.stat(path)) and stat.S_ISREG(found.st_mode):
                self._files.readable(path)
        git, index = self._checkout.at(self._files.root), self._checkout.small_index
        index.start({path: self._was[path] for path in context if path in self._was})
        index.git(git).run(*command, "--add", "-z", "--stdin", stdin=nul_terminated(paths))
        return index.entries()

    def _fifo_attributes(self, paths: Collection[str]) -> list[str]:
        """Attribute files that are FIFOs, which git would wait on for ever."""
        found = {path: self._files.stat(path) for path in _attribute_files(paths)}
        return [path for path, now in found.items() if now and stat.S_ISFIFO(now.st_mode)]

    def _differs(self, path: str, now: os.stat_result | None) -> bool:
        """A file that equals its blob byte for byte is unchanged, whatever filters would do."""
        if not now or _mode(now) != self._was[path].mode:
            return True
        digest = hashlib.new(self._checkout.repo.object_format, b"blob %d\0" % now.st_size)
        for chunk in _read_chunks(self._files, path, now):
            digest.update(chunk)
        return digest.hexdigest() != self._was[path].oid


def _file(files: Reader, path: str) -> os.stat_result | None:
    found = files.stat(path)
    return None if is_folder(found) else found


def _mode(found: os.stat_result) -> str | None:
    if not is_storable(found):
        return None
    if stat.S_ISLNK(found.st_mode):
        return SYMLINK
    return PROGRAM if found.st_mode & stat.S_IXUSR else FILE


def _attribute_files(paths: Collection[str]) -> set[str]:
    folders = {folder for path in paths for folder in ("", *folders_above(path))}
    return {join(folder, _ATTRIBUTES) for folder in folders}
