"""Which files a command can reach, and where. bubblewrap mounts this; other levels follow it."""

import os
import stat
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cyclegate.errors import SetupError
from cyclegate.sandbox import environment
from cyclegate.sandbox.job import View
from cyclegate.sandbox.toolchains import (
    SYSTEM,
    Toolchains,
    entries,
    follow,
    host_home,
    link_at,
    within,
    within_any,
)
from cyclegate.text import one_line


class Use(Enum):
    READ = auto()
    BORROW = auto()
    """Read, with writes thrown away where that is possible."""
    WRITE = auto()
    WORKSPACE = auto()
    HIDE = auto()
    LINK = auto()


class Place(NamedTuple):
    use: Use
    source: str
    """The path on the host, or a link's target."""


class Layout:
    """Places by the path at which a command sees them, each after the ones above it."""

    def __init__(
        self,
        view: View,
        env: Mapping[str, str],
        read: tuple[Path, ...] = (),
        write: tuple[Path, ...] = (),
    ) -> None:
        self.owner, links = follow(os.path.abspath(view.owner))
        self.files = os.path.realpath(view.files)
        self.hidden = [os.path.realpath(path) for path in view.hidden]
        self.shares = self._shares(view.share)
        self.layers = [self.files]
        if view.overlay:
            self.layers.insert(0, os.path.realpath(view.overlay.upper))
        tools = self._toolchains(env)
        self.toolchains = sorted(tools.paths)

        wanted = {path: Place(Use.READ, path) for path in tools.paths}
        wanted |= {path: Place(Use.BORROW, path) for path in tools.stores.values()}
        wanted |= {path: Place(Use.HIDE, path) for path in (*self.hidden, *_system_secrets())}
        wanted |= {path: Place(Use.LINK, to) for path, to in (tools.links | links).items()}
        for use, paths in ((Use.READ, view.read + read), (Use.WRITE, write)):
            for given in paths:
                wanted |= self._given(os.path.abspath(given), use)
        wanted = {at: place for at, place in wanted.items() if not within(at, self.owner)}
        wanted[self.owner] = Place(Use.WORKSPACE, self.files)
        for name, source in self.shares.items():
            wanted[f"{self.owner}/{name}"] = Place(Use.BORROW, source)
            wanted |= {
                f"{self.owner}/{name}{path[len(source) :]}": Place(Use.HIDE, path)
                for path in self.hidden
                if within(path, source)
            }
        self.places: dict[str, Place] = {}
        for at in sorted(wanted):
            if self._adds(at, wanted[at]):
                self.places[at] = wanted[at]

        self.home_links = self._home_links({*tools.paths, *map(os.path.abspath, read)})
        self.home_links |= tools.stores

    def _shares(self, names: tuple[str, ...]) -> dict[str, str]:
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
                    "commands may not reach. Take it out of `share` in the policy."
                )
            shares[name] = source
        return shares

    def _toolchains(self, env: Mapping[str, str]) -> Toolchains:
        tools = Toolchains(barred=[self.owner, *self.hidden])
        for folder in filter(os.path.exists, SYSTEM):
            real, links = follow(folder)
            tools.paths.add(real)
            tools.links |= links
        tools.add_search_path(environment.search_path(env))
        tools.add_version_files(self.owner)
        tools.add_program(environment.interpreter())
        for source in self.shares.values():
            tools.add_share(source)
        return tools

    def _given(self, path: str, use: Use) -> dict[str, Place]:
        """A path that the caller named. If it is a link, its target appears in its place."""
        if use is Use.READ and not os.path.exists(path):
            return {}
        parent, links = follow(os.path.dirname(path))
        at, source = os.path.join(parent, os.path.basename(path)), os.path.realpath(path)
        if within(at, self.owner) and not within_any(source, self.shares.values()):
            raise SetupError(
                f"{one_line(path)} can't be lent: it is in the checkout, where commands see the "
                "workspace. List it under `share` in the policy, or move it out."
            )
        places = {link: Place(Use.LINK, to) for link, to in links.items()}
        # It may be shown as a link by a folder above, and then its target has to be there too.
        if not within_any(source, [self.owner, *self.hidden]):
            places[source] = Place(use, source)
        return places | {at: Place(use, source)}

    def _adds(self, at: str, place: Place) -> bool:
        """Whether a place changes what the ones above it show."""
        above = self._nearest(at)
        use = self.places[above].use if above else Use.HIDE
        if use is Use.HIDE:
            return place.use is not Use.HIDE
        if use is Use.WORKSPACE:
            return True
        if place.use is Use.HIDE:
            return os.path.exists(place.source)
        return place.use not in (Use.READ, Use.LINK) and not os.path.islink(at)

    def _nearest(self, path: str) -> str | None:
        while path and path not in self.places:
            path = path.rpartition("/")[0]
        return path or ("/" if "/" in self.places else None)

    @staticmethod
    def _home_links(lent: set[str]) -> dict[str, str]:
        """Tools look under HOME for what they were lent from the real one."""
        home = host_home() + "/"
        links: dict[str, str] = {}
        for path in sorted(lent):
            if path.startswith(home) and not within_any(path, links.values()):
                links[path.removeprefix(home)] = path
        return links

    def on_host(self, path: str, *, confined: bool = True) -> str | None:
        """The host's file that a command would open by this path."""
        return self._source(follow(path, lambda at: self._link(at, confined))[0], confined)

    def _link(self, path: str, confined: bool) -> str | None:
        if place := self.places.get(path):
            return place.source if place.use is Use.LINK else None
        source = self._source(path, confined)
        return link_at(source) if source else None

    def _source(self, path: str, confined: bool) -> str | None:
        at = self._nearest(path)
        if at is None or self.places[at].use is Use.HIDE:
            return None if confined else path
        place = self.places[at]
        layers = self.layers if place.use is Use.WORKSPACE else [place.source]
        found = (layer + path.removeprefix(at.rstrip("/")) for layer in layers)
        return next(filter(os.path.lexists, found), None)


@cache
def _system_secrets() -> tuple[str, ...]:
    """Root owns ``/etc/shadow`` and the host's keys, and needs no capability to read them."""
    return tuple(_private_files("/etc", depth=3)) if os.geteuid() == 0 else ()


def _private_files(folder: str, depth: int) -> Iterator[str]:
    for entry in entries(folder):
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
