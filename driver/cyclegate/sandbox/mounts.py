"""Decides which files a command can reach, and at which paths.

bubblewrap mounts this layout. The levels without mounts derive their rules from it.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cyclegate.errors import SetupError
from cyclegate.sandbox.job import View
from cyclegate.sandbox.toolchains import (
    find_toolchains,
    host_home,
    link_target,
    list_folder,
    resolve_links,
    within,
    within_any,
)
from cyclegate.text import one_line

CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp", "__pycache__")
"""The folders that running tests writes among installed packages."""


class Access(Enum):
    READ = auto()
    SHARE = auto()
    """Readable. Writes are discarded where overlays work, and denied elsewhere."""
    WRITE = auto()
    WORKSPACE = auto()
    HIDE = auto()
    LINK = auto()


class Mount(NamedTuple):
    access: Access
    source: str
    """The path on the host, or a link's target."""


class Layout:
    """The files that one job can reach.

    ``mounts`` is keyed by the path that the command sees, with parents first. ``layers`` are the
    folders that make up the workspace, from the top down.
    """

    def __init__(
        self,
        view: View,
        env: Mapping[str, str],
        read: tuple[Path, ...] = (),
        write: tuple[Path, ...] = (),
    ) -> None:
        self.owner, links = resolve_links(os.path.abspath(view.owner))
        self.files = os.path.realpath(view.files)
        self.hidden = [os.path.realpath(path) for path in view.hidden]
        self.shares = self._resolve_shares(view.share)
        self.copies = {
            source: os.path.realpath(view.copies[name])
            for name, source in self.shares.items()
            if name in view.copies
        }
        self.layers = [self.files]
        if view.overlay:
            self.layers.insert(0, os.path.realpath(view.overlay.upper))
            self.layers += map(os.path.realpath, view.overlay.beneath)
        tools = find_toolchains(self.owner, self.hidden, self.shares.values(), env)
        self.toolchains = sorted(tools.paths)

        wanted = {path: Mount(Access.READ, path) for path in tools.paths}
        wanted |= {path: Mount(Access.SHARE, path) for path in tools.stores.values()}
        wanted |= {path: Mount(Access.HIDE, path) for path in (*self.hidden, *_system_secrets())}
        wanted |= {path: Mount(Access.LINK, to) for path, to in (tools.links | links).items()}
        for access, paths in ((Access.READ, view.read + read), (Access.WRITE, write)):
            for given in paths:
                wanted |= self._explicit_mounts(os.path.abspath(given), access)
        wanted = {at: mount for at, mount in wanted.items() if not within(at, self.owner)}
        wanted[self.owner] = Mount(Access.WORKSPACE, self.files)
        for name, source in self.shares.items():
            access = Access.WRITE if source in self.copies else Access.SHARE
            wanted[f"{self.owner}/{name}"] = Mount(access, self.copies.get(source, source))
            wanted |= {
                f"{self.owner}/{name}{path[len(source) :]}": Mount(Access.HIDE, path)
                for path in self.hidden
                if within(path, source)
            }
        self.mounts: dict[str, Mount] = {}
        for at in sorted(wanted):
            if self._is_needed(at, wanted[at]):
                self.mounts[at] = wanted[at]

        exposed = self._home_links({*tools.paths, *map(os.path.abspath, read)}) | tools.stores
        self.home_links = {
            name: target
            for name, target in exposed.items()
            if not any(within(name, own) or within(own, name) for own in view.home)
        } | {name: str(target) for name, target in view.home.items()}

    def _resolve_shares(self, names: tuple[str, ...]) -> dict[str, str]:
        shares: dict[str, str] = {}
        for name in sorted(map(os.path.normpath, names)):
            source = os.path.realpath(f"{self.owner}/{name}")
            if not os.path.exists(source) or within_any(name, shares):
                continue
            if (
                name.split("/")[0] in ("", "..")
                or within(self.owner, source)
                or within_any(source, self.hidden)
            ):
                raise SetupError(
                    f"{one_line(name)} can't be shared: it leads to {one_line(source)}, which "
                    "commands may not reach. Remove it from `share` in the policy."
                )
            shares[name] = source
        return shares

    def _explicit_mounts(self, path: str, access: Access) -> dict[str, Mount]:
        """The mounts for a path that the caller named. A link is replaced by its target."""
        if access is Access.READ and not os.path.exists(path):
            return {}
        parent, links = resolve_links(os.path.dirname(path))
        at, source = os.path.join(parent, os.path.basename(path)), os.path.realpath(path)
        if within(at, self.owner) and not within_any(source, self.shares.values()):
            raise SetupError(
                f"{one_line(path)} can't be made readable: it is in the checkout, where commands "
                "see the workspace. List it under `share` in the policy, or move it out."
            )
        mounts = {link: Mount(Access.LINK, to) for link, to in links.items()}
        # A parent mount may show it as a link, in which case its target must be mounted too.
        if not within_any(source, [self.owner, *self.hidden]):
            mounts[source] = Mount(access, source)
        mounts[at] = Mount(access, source)
        if at != source:  # What is hidden at its real path must be hidden behind the link too.
            for hidden in (self.owner, *self.hidden):
                if hidden != source and within(hidden, source):
                    mounts[at + hidden.removeprefix(source)] = Mount(Access.HIDE, hidden)
        return mounts

    def _is_needed(self, at: str, mount: Mount) -> bool:
        """Whether a mount changes what its parent mounts already show."""
        above = self._nearest(at)
        access = self.mounts[above].access if above else Access.HIDE
        if access is Access.HIDE:
            return mount.access is not Access.HIDE
        if access is Access.WORKSPACE:
            return True
        if mount.access is Access.HIDE:
            return os.path.exists(mount.source)
        return mount.access not in (Access.READ, Access.LINK) and not os.path.islink(at)

    def _nearest(self, path: str) -> str | None:
        """The mount point that a path is at or below."""
        while path and path not in self.mounts:
            path = path.rpartition("/")[0]
        return path or ("/" if "/" in self.mounts else None)

    @staticmethod
    def _home_links(exposed: set[str]) -> dict[str, str]:
        """Links for the job's home, where tools look for what is exposed from the real one."""
        home = host_home() + "/"
        links: dict[str, str] = {}
        for path in sorted(exposed):
            if path.startswith(home) and not within_any(path, links.values()):
                links[path.removeprefix(home)] = path
        return links

    def on_host(self, path: str, *, confined: bool = True) -> str | None:
        """The host's file that a command would open by this path, or None if it would find none."""
        return self._host_path(
            resolve_links(path, lambda at: self._read_link(at, confined))[0], confined
        )

    def _read_link(self, path: str, confined: bool) -> str | None:
        if mount := self.mounts.get(path):
            return mount.source if mount.access is Access.LINK else None
        source = self._host_path(path, confined)
        return link_target(source) if source else None

    def _host_path(self, path: str, confined: bool) -> str | None:
        at = self._nearest(path)
        if at is None or self.mounts[at].access is Access.HIDE:
            return None if confined else path
        mount = self.mounts[at]
        layers = self.layers if mount.access is Access.WORKSPACE else [mount.source]
        found = (layer + path.removeprefix(at.rstrip("/")) for layer in layers)
        return next(filter(os.path.lexists, found), None)


@cache
def _system_secrets() -> tuple[str, ...]:
    """Files to hide if the driver is root, who owns ``/etc/shadow`` and the host's keys.

    Dropping capabilities doesn't stop their owner from reading them.
    """
    return tuple(_private_files("/etc", depth=3)) if os.geteuid() == 0 else ()


def _private_files(folder: str, depth: int) -> Iterator[str]:
    for entry in list_folder(folder):
        if entry.is_symlink():
            continue
        try:
            status = entry.stat()
        except OSError:
            continue
        if not status.st_mode & stat.S_IROTH:
            if status.st_size:
                yield entry.path
        elif depth > 1 and entry.is_dir():
            yield from _private_files(entry.path, depth - 1)
