"""Finds the parts of the host that the programs on PATH need, and no more.

A folder is exposed whole only when it is clearly an installation. Others, such as ``~/.local`` and
``~/.cargo``, keep credentials beside their programs, so only named parts of them are exposed.

The search visits hundreds of paths, so they are absolute strings, which are several times faster
than ``Path``. The helpers for such paths are at the end.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache

from cyclegate.sandbox import environment

_MAX_LINKS = 40
_FRESH_SECONDS = 5

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store")
_SYSTEM_LINKS = ("/usr/bin", "/etc/alternatives")

# These paths identify a virtual environment, Conda, Node.js, Go, Java and Rust.
_INSTALLATION_MARKS = (
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "pkg/tool",
    "lib/jvm.cfg",
    "lib/rustlib",
)
_PREFIX_PARTS = ("lib", "lib64", "libexec", "include", "Cellar", "opt")
# The folders beside the shims of pyenv, rbenv, nodenv, asdf and mise.
_SHIM_PARTS = ("bin", "lib", "libexec", "plugins", "pyenv.d", "rbenv.d", "nodenv.d", "version")
_SHIM_VERSIONS = ("versions", "installs")
_VERSION_FILES = (".python-version", ".node-version", ".ruby-version", ".nvmrc", ".tool-versions")
_BROAD_FOLDERS = ("/tmp", "/var/tmp", "/home", "/run", "/var", "/opt", "/mnt", "/srv", "/dev")

# Each row has a program, its cache's default path under a home folder, a variable that moves the
# cache, and the cache's path below that variable's folder.
_STORES = (
    ("rustup", ".rustup", "RUSTUP_HOME", ""),
    ("cargo", ".cargo/registry", "CARGO_HOME", "/registry"),
    ("cargo", ".cargo/git", "CARGO_HOME", "/git"),
    ("go", "go/pkg/mod", "GOMODCACHE", ""),
    ("go", "go/pkg/mod", "GOPATH", "/pkg/mod"),
    ("uv", ".local/share/uv/python", "UV_PYTHON_INSTALL_DIR", ""),
    ("uv", ".local/share/uv/python", "XDG_DATA_HOME", "/uv/python"),
    ("volta", ".volta/tools", "VOLTA_HOME", "/tools"),
)
_INTERPRETER = re.compile(r"""#! ?(?:/bin/sh\n'''exec' ["']?(/[^"'\n]+?)["']? "\$0"|(/\S+))""")


class Toolchains:
    """Collects the host paths to expose. Nothing is taken from the ``excluded`` folders."""

    def __init__(self, excluded: Iterable[str]) -> None:
        self.paths: set[str] = set()
        self.links: dict[str, str] = {}
        self.stores: dict[str, str] = {}
        """Package caches, keyed by their path under a home folder."""
        self._excluded = tuple(excluded)
        self._home = host_home()
        self._seen: set[str] = set()
        self._programs: set[str] = set()
        self._link_target = cache(link_target)

    def add_search_path(self, folders: Sequence[str]) -> None:
        for folder in folders:
            self._add_programs(folder)
        for place, store in _stores(folders, self._home).items():
            if real := self._expose(store):
                self.stores[place] = real

    def add_public_data(self, locations: Iterable[str]) -> None:
        """Add fonts and the like, and what variables such as ``JAVA_HOME`` point to."""
        for path in (*map(os.path.expanduser, environment.PUBLIC_DATA), *locations):
            self._expose(path)
        for program in _programs_linked_from_system():
            self.add_program(program)

    def add_version_files(self, checkout: str) -> None:
        """Add files such as ``.python-version``, which shims look for in every parent folder."""
        above = {self._home}
        while checkout != "/":
            checkout = os.path.dirname(checkout)
            above.add(checkout)
        for path in (f"{folder}/{name}" for folder in above for name in _VERSION_FILES):
            if os.path.isfile(path):
                self._expose(path)

    def add_share(self, folder: str) -> None:
        """If a shared folder is a virtual environment, add the Python that it was made from."""
        if is_venv(folder):
            self._expose(folder)
            self._add_base_python(folder)

    def add_program(self, path: str) -> None:
        """Add a program and the installation that it belongs to."""
        if path in self._programs:
            return
        self._programs.add(path)
        # A virtual environment's python is a link that leaves it.
        if is_venv(prefix := os.path.dirname(os.path.dirname(path))):
            self._add_prefix(self._resolve(prefix))
        real = self._resolve(path)
        folder = os.path.dirname(real)
        if "/node_modules/" in real:
            self._expose(real[: real.index("/node_modules/")] + "/node_modules")
        elif os.path.basename(folder) == "bin":
            self._add_prefix(os.path.dirname(folder))
        self._expose(real)

    def _add_programs(self, folder: str) -> None:
        if not (real := self._expose(folder)):
            return
        parent, name = os.path.split(real)
        if name == "shims" and not self._is_too_broad(parent):
            for part in _SHIM_PARTS + _SHIM_VERSIONS:
                self._expose(f"{parent}/{part}")
            for version in list_folder(f"{parent}/versions"):
                if version.is_symlink():
                    self._expose(version.path)
        elif real.startswith("/usr/local/") or not within_any(real, SYSTEM):
            if name in ("bin", "sbin"):
                self._add_prefix(parent)
            elif name == ".bin":
                self.add_program(real)
            for program in _programs_used_by(real, os.stat(real).st_mtime_ns):
                self.add_program(program)

    def _add_prefix(self, prefix: str) -> None:
        if prefix in self._seen or self._is_too_broad(prefix) or prefix == "/usr":
            return
        self._seen.add(prefix)
        if not _is_installation(prefix):
            for part in _PREFIX_PARTS:
                self._expose(f"{prefix}/{part}")
        elif self._expose(prefix):
            self._add_base_python(prefix)

    def _add_base_python(self, venv: str) -> None:
        settings = read_start(f"{venv}/pyvenv.cfg", 4096)
        if home := re.search(r"^home *= *(/.*?)\s*$", settings, re.MULTILINE):
            self._add_prefix(os.path.dirname(self._resolve(home[1])))
            self.add_program(f"{venv}/bin/python")
        # An editable install may name the checkout by way of a link.
        for site in site_packages(venv):
            for path in _import_paths(site, os.stat(site).st_mtime_ns):
                self._resolve(path)

    def _resolve(self, path: str) -> str:
        real, links = resolve_links(path, self._link_target)
        self.links |= {at: to for at, to in links.items() if not within_any(at, self._excluded)}
        return real

    def _expose(self, path: str) -> str | None:
        """Add a path unless it is missing, excluded or too broad. Return its real path if added."""
        if not os.path.exists(path):
            return None
        real = self._resolve(path)
        if self._is_too_broad(real) or within_any(real, self._excluded):
            return None
        self.paths.add(real)
        return real

    def _is_too_broad(self, folder: str) -> bool:
        return within(self._home, folder) or folder in _BROAD_FOLDERS


def find_toolchains(
    checkout: str, hidden: Iterable[str], shares: Iterable[str], env: Mapping[str, str]
) -> Toolchains:
    """Find all that a job needs of the host. The caller must not change the result.

    The search takes as long as a quick command does. So its result is reused for a few seconds,
    unless a program has been added to PATH or a share has changed.
    """
    folders = tuple(dict.fromkeys(environment.absolute_search_path(env)))
    locations, shares = tuple(environment.location_variables(env).values()), tuple(shares)
    changed_at = tuple(os.stat(x).st_mtime_ns for x in (*folders, *shares) if os.path.exists(x))
    stamp = (changed_at, host_home(), time.monotonic() // _FRESH_SECONDS)
    return _search(checkout, tuple(hidden), shares, folders, locations, stamp)


@lru_cache(maxsize=16)
def _search(
    checkout: str,
    hidden: tuple[str, ...],
    shares: tuple[str, ...],
    folders: tuple[str, ...],
    locations: tuple[str, ...],
    _stamp: object,
) -> Toolchains:
    tools = Toolchains(excluded=[checkout, *hidden])
    for folder in filter(os.path.exists, SYSTEM):
        real, links = resolve_links(folder)
        tools.paths.add(real)
        tools.links |= links
    tools.add_search_path(folders)
    tools.add_public_data(locations)
    tools.add_version_files(checkout)
    tools.add_program(environment.interpreter())
    for share in shares:
        tools.add_share(share)
    return tools


def _is_installation(prefix: str) -> bool:
    if os.path.basename(prefix) == ".local":
        return False
    return any(os.path.exists(f"{prefix}/{mark}") for mark in _INSTALLATION_MARKS) or any(
        os.path.exists(f"{library.path}/os.py")
        for library in list_folder(f"{prefix}/lib")
        if library.name.startswith(("python", "pypy"))
    )


@lru_cache(maxsize=256)
def _programs_used_by(folder: str, _changed_at: int) -> frozenset[str]:
    """The links in a folder of programs that leave it, and the interpreters of its scripts."""
    found = set()
    for entry in list_folder(folder):
        if not os.access(entry.path, os.X_OK) or not entry.is_file():
            continue
        if entry.is_symlink() and "/" in os.readlink(entry.path):
            found.add(entry.path)
        if interpreter := interpreter_of(entry.path):
            found.add(interpreter)
    return frozenset(found)


@cache
def _programs_linked_from_system() -> list[str]:
    """The programs that the system's folders link to elsewhere, such as a JDK in ``/opt``."""
    links = (each for at in _SYSTEM_LINKS for each in list_folder(at) if each.is_symlink())
    system = tuple(f"{folder}/" for folder in SYSTEM)
    targets = {link_target(each.path) or "" for each in links}
    outside = (to for to in targets if to.startswith("/") and not to.startswith(system))
    return [to for to in outside if os.path.isfile(to) and os.access(to, os.X_OK)]


@lru_cache(maxsize=256)
def _import_paths(site: str, _changed_at: int) -> frozenset[str]:
    texts = [
        read_start(each.path, 4096) for each in list_folder(site) if each.name.endswith(".pth")
    ]
    return frozenset(line for text in texts for line in text.splitlines() if line.startswith("/"))


def _stores(folders: Sequence[str], home: str) -> dict[str, str]:
    """The package caches of the programs in these folders, by their path under a home folder."""
    found: dict[str, str] = {}
    moved: dict[str, str] = {}
    for program, place, variable, rest in _STORES:
        if any(os.path.exists(f"{folder}/{program}") for folder in folders):
            found[place] = f"{home}/{place}"
            if (value := os.environ.get(variable, "").split(":")[0]).startswith("/"):
                moved.setdefault(place, value + rest)
    return found | moved


def host_home() -> str:
    """The user's real home. Without HOME, the password database is used, and may lack it."""
    home = os.path.expanduser("~")
    return os.path.realpath(home) if home.startswith("/") else "/nonexistent"


def is_venv(folder: str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg")


def site_packages(prefix: str) -> list[str]:
    """The folders of installed packages in a Python installation or a virtual environment."""
    libraries = [*list_folder(f"{prefix}/lib"), *list_folder(prefix)]
    pythons = [each.path for each in libraries if each.name.startswith(("python", "pypy"))]
    found = (each for python in pythons for each in list_folder(python))
    return [each.path for each in found if each.name.endswith("-packages") and os.path.isdir(each)]


def interpreter_of(script: str) -> str | None:
    """The interpreter that a script's first lines name, if any."""
    found = _INTERPRETER.match(read_start(script, 512))
    return found and (found[1] or found[2])


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def resolve_links(
    path: str, read_link: Callable[[str], str | None] = link_target
) -> tuple[str, dict[str, str]]:
    """Resolve a path. Return the result, and each link on the way with its target."""
    here, ahead, hops = "", path.split("/")[::-1], 0
    links = {}
    while ahead:
        name = ahead.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            target = read_link(f"{here}/{name}") if hops < _MAX_LINKS else None
            if target is None:
                here = f"{here}/{name}"
                continue
            links[f"{here}/{name}"] = target
            hops += 1
            here = "" if target.startswith("/") else here
            ahead += target.split("/")[::-1]
    return here or "/", links


def list_folder(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def file_type(path: str) -> int:
    """The ``S_IF…`` of the path itself, or 0 if nothing is there."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def read_start(path: str, count: int) -> str:
    """Return the start of a regular file, or an empty string for anything else."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return os.fsdecode(file.read(count))
    return ""


def blocking_parent(relative: str, *layers: str) -> str | None:
    """The first parent of a path that is a link or a file. Earlier layers cover later ones."""
    names = relative.split("/")
    for depth in range(1, len(names)):
        parent = "/".join(names[:depth])
        found = next(filter(None, (file_type(f"{layer}/{parent}") for layer in layers)), 0)
        # An overlay marks what was deleted with a character device.
        if found in (0, stat.S_IFCHR):
            return None
        if found != stat.S_IFDIR:
            return parent
    return None
