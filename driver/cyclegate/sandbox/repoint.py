"""Provides shares without mounts, and keeps checks from importing the owner's code.

An editable install refers to the owner's checkout, so a check would test that code and not the
work. With no mount to put the workspace at that path, a virtual environment is mirrored instead:
its packages are linked, and the few files that refer to the checkout are copied and rewritten to
refer to the workspace. Anything that can't be repointed in this way is refused.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.sandbox.mounts import CACHES, Layout
from cyclegate.sandbox.toolchains import (
    interpreter_of,
    is_venv,
    list_folder,
    read_start,
    site_packages,
    within,
    within_any,
)
from cyclegate.text import one_line

_POINTER = re.compile(r".*\.(pth|egg-link)|_.*(editable|loader).*\.py")
# A path that is a whole line, a whole string, or a shell word.
_PATH = re.compile(
    r"""^/.*?(?=\s*$) | (?<=')/[^'\n]*(?=') | (?<=")/[^"\n]*(?=")
    | (?P<word>(?<=[=\ ])/[^\s'"();]+)""",
    re.MULTILINE | re.VERBOSE,
)
_PROGRAM = re.compile(r"""(?<![\w./}-])(/[^\s'";:|&()<>]+)/bin\b""")


class Repointer:
    """Points one job at the workspace. ``own`` is the job's private folder."""

    def __init__(self, layout: Layout, own: str) -> None:
        self._layout = layout
        self._own = own
        self._moved = {source: f"{layout.files}/{name}" for name, source in layout.shares.items()}
        """Maps each folder of the host to its replacement."""

    def repoint(
        self, argv: tuple[str, ...], env: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Mirror the shares. Return the command and variables, pointed at the workspace."""
        folders = [folder for folder in env["PATH"].split(":") if folder.startswith("/")]
        called = os.path.realpath(os.path.dirname(argv[0])) if argv[0].startswith("/") else "/"
        for prefix in (*self._layout.toolchains, os.path.dirname(called)):
            if (
                is_venv(prefix)
                and not self._new_path(prefix)
                and self._find_editable_install(prefix)
            ):
                self._moved[prefix] = f"{self._own}/venv{len(self._moved)}"
        self._refuse_unmovable(argv)
        for source, copy in self._moved.items():
            remove(copy)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            self._mirror(source, copy)
        self._shim_programs(folders, env["PATH"])
        moved = {
            name: ":".join(self._new_path(path) or path for path in value.split(":"))
            for name, value in env.items()
            if name.endswith("PATH") or name == "VIRTUAL_ENV"
        }
        return [self._new_program(argv[0]), *argv[1:]], env | moved

    def _new_path(self, path: str) -> str | None:
        """The path that replaces this one, or None if it needs no replacement."""
        if not path.startswith("/"):
            return None
        real = os.path.realpath(path)
        if within_any(real, [self._own, self._layout.files, *self._layout.copies.values()]):
            return None
        for old, new in [*self._moved.items(), (self._layout.owner, self._layout.files)]:
            if within(real, old):
                return new + real[len(old) :]
        return None

    def _new_program(self, path: str) -> str:
        """Repoint only the folder: an environment's ``python`` link must not be followed."""
        folder, name = os.path.split(path)
        return f"{moved}/{name}" if (moved := self._new_path(folder)) else path

    def _is_owners_file(self, path: str) -> bool:
        """Whether a path leads to the owner's own files, as opposed to a share."""
        real = os.path.realpath(path)
        return within(real, self._layout.owner) and not within_any(
            real, [*self._layout.shares.values(), self._layout.files]
        )

    def _find_editable_install(self, prefix: str) -> str | None:
        """A file by which this Python would import the owner's code."""
        for site in site_packages(prefix):
            for entry in list_folder(site):
                if entry.is_symlink() and self._is_owners_file(entry.path):
                    return entry.path
                if _POINTER.fullmatch(entry.name):
                    text = _absolute_lines(entry, read_start(entry.path, limits.MB))
                    if any(self._is_owners_file(found[0]) for found in _PATH.finditer(text)):
                        return entry.path
        return None

    def _refuse_unmovable(self, argv: tuple[str, ...]) -> None:
        for source in self._layout.shares.values():
            for link in _links_below(source):
                if self._is_owners_file(link):
                    raise _cannot_repoint(link)
        exposed = self._layout.toolchains
        versions = [
            e.path for path in exposed if path.endswith("/versions") for e in list_folder(path)
        ]
        shared = [path for path in self._layout.shares.values() if not is_venv(path)]
        fixed = [path for path in exposed + versions if not is_venv(path)]
        in_scripts = _PROGRAM.findall(" ".join(argv[1:]))
        for prefix in ["/usr/local", *fixed, *filter(is_venv, versions), *shared, *in_scripts]:
            if pointer := self._find_editable_install(prefix):
                raise _cannot_repoint(pointer)

    def _mirror(self, source: str, copy: str) -> None:
        if not os.path.isdir(source):
            small = os.path.isfile(source) and os.path.getsize(source) <= limits.MB
            (shutil.copy if small else os.symlink)(source, copy)
            return
        opened = [f"{source}/bin", *site_packages(source)] if is_venv(source) else []
        self._mirror_folder(source, copy, opened)

    def _mirror_folder(self, source: str, copy: str, opened: list[str]) -> None:
        """Fill ``copy`` with links. Only the ``opened`` folders are entered and rewritten."""
        os.mkdir(copy)
        for entry in list_folder(source):
            path = f"{copy}/{entry.name}"
            if entry.name in CACHES:
                continue
            if entry.is_symlink() and opened:
                target = os.path.join(source, os.readlink(entry.path))
                os.symlink(self._new_path(target) or self._new_program(target), path)
            elif any(within(folder, entry.path) for folder in opened):
                self._mirror_folder(entry.path, path, opened)
            elif source in opened and (text := self._rewrite(entry)):
                Path(path).write_bytes(os.fsencode(text))
                shutil.copymode(entry.path, path)
            else:
                os.symlink(self._in_private_copy(entry.path), path)

    def _in_private_copy(self, path: str) -> str:
        """The same file in the private copy of its share, if there is one.

        The original is used for a relative link that leaves the checkout, which dangles in a copy.
        """
        for source, copy in self._layout.copies.items():
            if within(path, source) and os.path.exists(copied := copy + path[len(source) :]):
                return copied
        return path

    def _rewrite(self, entry: os.DirEntry[str]) -> str | None:
        is_program = entry.path.endswith(f"/bin/{entry.name}")
        if not (is_program or _POINTER.fullmatch(entry.name)) or not entry.is_file():
            return None
        if "\0" in read_start(entry.path, 64):
            return None
        text = os.fsdecode(Path(entry.path).read_bytes())
        text = _absolute_lines(entry, text)
        first = ""
        if is_program and (script := re.match(r"#! ?(/\S+/(?:python|pypy)[\w.]*)(.*)\n", text)):
            first, text = _shebang(self._new_program(script[1]), script[2]), text[script.end() :]
        return first + _PATH.sub(self._new_text, text)

    def _new_text(self, found: re.Match[str]) -> str:
        path = self._new_path(found[0]) or self._new_program(found[0])
        return shlex.quote(path) if found["word"] and path != found[0] else path

    def _shim_programs(self, folders: list[str], search_path: str) -> None:
        """Shim the programs on PATH that lead to moved files, as ``npm link`` and ``pipx`` make."""
        for folder in dict.fromkeys(map(os.path.realpath, folders)):
            if self._new_path(folder) or folder.endswith(("/usr/bin", "/usr/sbin", "/shims")):
                continue
            for entry in list_folder(folder):
                call = self._new_call(entry)
                first = call and shutil.which(entry.name, path=search_path)
                if call and first and os.path.samefile(first, entry.path):
                    # With a link, PATH would fall through to the owner's if the work deleted it.
                    shim = Path(self._own, "bin", entry.name)
                    shim.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(call)} "$@"\n'))
                    shim.chmod(0o555)

    def _new_call(self, entry: os.DirEntry[str]) -> list[str] | None:
        """The command that replaces a program, or None if it needs no replacement."""
        if entry.is_symlink() and (moved := self._new_path(entry.path)):
            return [moved]
        old = interpreter_of(entry.path) if self._moved else None
        return [new, entry.path] if old and (new := self._new_program(old)) != old else None


def _absolute_lines(entry: os.DirEntry[str], text: str) -> str:
    """Make absolute the lines of a ``.pth`` file that start with ``../``."""
    if not entry.name.endswith(".pth"):
        return text
    return re.sub(r"(?m)^(?=\.\./)", lambda _: os.path.dirname(entry.path) + "/", text)


def _links_below(folder: str) -> Iterator[str]:
    for entry in list_folder(folder):
        if entry.is_symlink():
            yield entry.path
        elif entry.is_dir():
            yield from _links_below(entry.path)


def _shebang(python: str, options: str) -> str:
    """A script's first lines. The kernel accepts neither a space nor a long path after ``#!``."""
    if " " not in python and len(os.fsencode(python)) < 120:
        return f"#!{python}{options}\n"
    return f"#!/bin/sh\n'''exec' {shlex.quote(python)}{options} \"$0\" \"$@\"\n' '''\n"


def _cannot_repoint(path: str) -> SetupError:
    return SetupError(
        f"The work can't be checked here: {one_line(path)} leads to your checkout, so a check "
        "would run your code and not the work's. Use bubblewrap, or remove it from `share` and "
        "PATH, and install into the workspace with `setup`."
    )
