"""A folder whose files loggers keep appending to. They are read as they grow, and left as they are."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

from sqlalchemy.exc import SQLAlchemyError

from daemon.ingest.sources import growing
from daemon.ingest.sources.appended import store_fresh
from daemon.ingest.sources.inbox import is_unfinished, printable
from daemon.ingest.sources.inlet import Inlet, explain
from daemon.settings.sources import Folder
from forecasting.errors import InputError

# A last line with no line end may be 1 on its way to 10.2. After this long it is more likely all that will come.
LAST_LINE_SECONDS = 3600


@dataclass(frozen=True)
class Position:
    offset: int = 0  # just after the last complete line that is stored
    lines: int = 0
    fingerprint: str = ""
    # The file as it was when all of it had been read.
    inode: int = 0
    size: int = -1
    modified: int = 0
    last_line_waits: bool = False

    def describes(self, status: os.stat_result) -> bool:
        return (self.size, self.modified) == (status.st_size, status.st_mtime_ns)


class Follower:
    def __init__(self, inlet: Inlet, source: Folder) -> None:
        self._inlet, self._source = inlet, source
        self._faults: dict[str, tuple[int, str]] = {}  # a bad file's change time, and the cause

    def run(self) -> None:
        while True:
            self.once()
            if self._inlet.stopping.wait(self._source.every_seconds):
                return

    def probe(self) -> str:
        files = self._files({})
        for path, _ in files.values():
            path.open("rb").close()
        return f"files in {self._source.folder} that match {self._source.pattern}: {len(files):,}"

    def once(self) -> bool:
        saved = {name: Position(**fields) for name, fields in self._inlet.positions().items()}
        try:
            files = self._files(saved)
        except OSError as error:
            self._inlet.failed(explain(error))
            return False
        by_inode = {position.inode: position for position in saved.values()}
        for name, (path, status) in files.items():
            if self._faults.get(name, (None,))[0] == status.st_ctime_ns:
                continue
            self._faults.pop(name, None)
            position = saved.get(name, Position())
            if position.inode != status.st_ino and status.st_ino in by_inode:  # renamed
                position = by_inode[status.st_ino]
                self._inlet.move({name: asdict(position)})
            if not _needs_reading(position, status):
                continue
            try:
                with suppress(FileNotFoundError), path.open("rb") as file:
                    self._follow(file, name, position)
            except SQLAlchemyError:
                raise
            except Exception as error:
                cause = f"{name}: {explain(error).removeprefix(f'{name}: ')}"
                # A disk or a share may recover, where bad content stays bad until the file changes.
                self._faults[name] = (0 if isinstance(error, OSError) else status.st_ctime_ns, cause)
        if files:  # an empty folder may be a share that is not mounted
            self._inlet.move(dict.fromkeys(saved.keys() - files.keys()))
        self._faults = {name: fault for name, fault in self._faults.items() if name in files}
        if causes := [cause for _, cause in self._faults.values()]:
            self._inlet.failed(causes[0] + (f" ({len(causes)} files fail in all.)" if causes[1:] else ""))
        else:
            self._inlet.succeeded()
        return not causes

    def _files(self, saved: dict[str, Position]) -> dict[str, tuple[Path, os.stat_result]]:
        """Oldest first: those that match, and any that was rotated to another name with lines still unread."""
        folder = self._source.folder
        os.scandir(folder).close()  # glob is silent about a folder that is absent or closed
        found = dict(_regular_files(folder.glob(self._source.pattern)))
        present = {status.st_ino for status in found.values()}
        lost = {position.inode: name for name, position in saved.items() if position.inode not in present}
        for parent in {(folder / name).parent for name in lost.values()}:
            for path, status in _regular_files(parent.glob("*")):
                # A deleted file's inode may have gone to an unrelated one.
                if status.st_ino in lost and _continues(path, status, saved[lost[status.st_ino]]):
                    found[path] = status
        oldest_first = sorted(found.items(), key=lambda pair: (pair[1].st_mtime_ns, pair[0]))
        return {printable(path.relative_to(folder).as_posix()): (path, status) for path, status in oldest_first}

    def _follow(self, file: IO[bytes], name: str, position: Position) -> None:
        status = os.fstat(file.fileno())
        edited = status.st_size == position.size and status.st_mtime_ns != position.modified
        lines = growing.is_lines(file)
        if edited or growing.fingerprint(file, position.offset) != position.fingerprint:
            position = Position()
        while _needs_reading(position, status):
            self._inlet.checkpoint()
            position = self._advance(file, name, position if lines else Position(), status, lines)
            self._inlet.move({name: asdict(position)})

    def _advance(self, file: IO[bytes], name: str, position: Position, status: os.stat_result, lines: bool) -> Position:
        """Store one stride of a file."""
        offset, size, options = position.offset, status.st_size, self._source.read_options()
        whole = not lines or self._source.year is not None  # years are counted from the first row
        part = growing.excerpt(file, offset, size, whole=whole, to_the_end=not lines)
        last_line = not part.fresh and _is_abandoned(status)
        if last_line:
            part = growing.excerpt(file, offset, size, whole=whole, to_the_end=True)
        try:
            store_fresh(self._inlet, part, name, options, position.lines)
        except InputError:
            if len(part.known) == offset and offset + growing.STRIDE_BYTES >= size:
                raise
            # Rows that the excerpt left out may settle the order of day and month.
            part = growing.excerpt(file, offset, size, whole=True, to_the_end=last_line or not lines)
            store_fresh(self._inlet, part, name, options, position.lines)
        # The position stays before an unfinished line, so that its end, should it ever come, revises it.
        taken = b"" if last_line else part.fresh
        offset += len(taken)
        moved = Position(offset, position.lines + part.count_lines(taken), growing.fingerprint(file, offset))
        if taken and offset < size:
            return replace(moved, inode=status.st_ino)
        waits = offset < size and not last_line
        return replace(moved, inode=status.st_ino, size=size, modified=status.st_mtime_ns, last_line_waits=waits)


def _needs_reading(position: Position, status: os.stat_result) -> bool:
    return not position.describes(status) or (position.last_line_waits and _is_abandoned(status))


def _is_abandoned(status: os.stat_result) -> bool:
    return time.time() - status.st_ctime >= LAST_LINE_SECONDS


def _continues(path: Path, status: os.stat_result, position: Position) -> bool:
    if position.describes(status):
        return True
    with suppress(OSError), path.open("rb") as file:
        return position.offset > 0 and growing.fingerprint(file, position.offset) == position.fingerprint
    return False


def _regular_files(paths: Iterator[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    for path in paths:
        with suppress(FileNotFoundError):
            if not is_unfinished(path.name) and stat.S_ISREG((status := path.lstat()).st_mode):
                yield path, status
