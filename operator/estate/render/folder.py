"""A local folder or file as a source, for the commands that work without a cluster's sources."""

import os
import stat
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from estate.render.errors import printable
from estate.sources.layout import Extent, Layout, Link, Unreadable
from estate.sources.limits import Limits
from estate.sources.problems import unavailable

_LIMITS = Limits(files=1_000_000)  # a working copy holds much that is never committed


class FolderTree:
    """Links are judged as in any other source: one that cannot be followed stops a render that would read it."""

    def __init__(self, path: Path) -> None:
        self._files: list[Path] = []  # an extent's offset is its place here
        layout = Layout(_LIMITS)
        try:
            if path.is_dir():
                found = [(file.relative_to(path).as_posix(), file, facts) for file, facts in walk(path, {".git"})]
            elif path.is_file():
                found = [(path.name, path, path.stat())]
            else:
                raise unavailable(f"{printable(str(path))} is no folder or file. Check the path.")
            for name, file, facts in found:
                is_link = stat.S_ISLNK(facts.st_mode)
                layout.add(name, Link(str(file.readlink())) if is_link else Extent(len(self._files), facts.st_size))
                self._files.append(file)
        except OSError as error:
            raise unavailable(f"{printable(str(error.filename))} cannot be read: {error.strerror}.") from None
        self._entries = layout.flatten()

    def paths(self) -> Sequence[str]:
        return sorted(self._entries)

    def read(self, path: str) -> bytes:
        entry = self._entries[path]
        if isinstance(entry, Unreadable):
            raise entry.problem()
        try:
            return self._files[entry.offset].read_bytes()
        except OSError as error:
            raise unavailable(f"{printable(path)} cannot be read: {error.strerror}.") from None


def walk(folder: Path, passed_over: Container[str]) -> Iterator[tuple[Path, os.stat_result]]:
    """Files and links, in order. No link is followed. Raises OSError."""
    for path in sorted(folder.iterdir()):
        if path.name in passed_over:
            continue
        facts = path.lstat()
        if stat.S_ISDIR(facts.st_mode):
            yield from walk(path, passed_over)
        elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
            yield path, facts
