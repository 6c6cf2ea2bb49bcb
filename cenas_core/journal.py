"""Where events are kept: an append-only file of checksummed JSON lines, or a list."""

import codecs
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import filelock
import msgspec

from cenas_core.events import Event

MAX_LINE = 64 * 2**20
_HEAD = b'{"crc":"%08x","events":'
_BODY = len(_HEAD % 0)
_decode = msgspec.json.Decoder(list[Event]).decode


class MemoryJournal:
    """Lasts as long as the process."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._read = 0

    def rewind(self) -> None:
        self._read = 0

    def replay(self, apply: Callable[[Event], None]) -> None:
        for event in self._events[self._read :]:
            apply(event)
        self._read = len(self._events)

    def append(self, events: list[Event]) -> None:
        self._events += events

    def lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def presence(self, owner: str) -> AbstractContextManager[object]:
        return nullcontext()

    def is_present(self, owner: str) -> bool:
        return True


class Journal:
    """Each line is one transaction. Its checksum continues that of the line before, so a lost line shows too.

    Reading takes no lock. The file is opened anew for each step, which is what makes NFS show others' writes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._lock = filelock.FileLock(f"{self.path}.lock")
        self.rewind()

    def rewind(self) -> None:
        self._offset = self._lines = self._crc = 0
        self._ended = True  # what has been read ends with a newline
        self.torn = b""  # an unfinished last line: a crash, or a write in progress

    def replay(self, apply: Callable[[Event], None]) -> None:
        """Passes on the events that have come since the last call."""
        self.torn = b""
        if not self._offset and not self.path.exists():
            return
        with open(self.path, "rb") as file:
            if os.fstat(file.fileno()).st_size < self._offset:
                raise ValueError(f"{self.path} was cut or replaced while it was open; open it again")
            file.seek(self._offset)
            while line := file.readline(MAX_LINE + 1):
                try:
                    events = self._parse(line, file)
                    if events is None:
                        self.torn = line
                        return
                    for event in events:
                        apply(event)
                except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
                    raise ValueError(
                        f"{self.path}, line {self._lines + 1}: {error}. The file was left as it is; "
                        "docs/reliability.md says how to recover the results of a damaged journal"
                    ) from None
                self._offset += len(line)
                self._ended = line.endswith(b"\n")
                self._lines += self._ended

    def _parse(self, line: bytes, file: BinaryIO) -> list[Event] | None:
        """The line's events, or None if it is the torn end of the file."""
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is longer than the limit of {MAX_LINE >> 20} MiB")
        if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
            return []
        body = text[_BODY:-1]
        crc = zlib.crc32(body, self._crc)
        if text.startswith(_HEAD % crc) and text.endswith(b"]}"):
            events, self._crc = _decode(body), crc
            return events
        ours = _HEAD.startswith(text[:8].partition(b"\0")[0]) and (self._offset or not text.startswith(b"\0"))
        if not ours:
            raise ValueError("this is not a line of a cenas journal")
        # A crash leaves a line short, and a power cut may leave zeros where its blocks were not yet written.
        if not line.endswith(b"\n") or (b"\0" * 8 in line and not file.read(1)):
            return None
        raise ValueError("its checksum is wrong, so this line was changed or the one before it was lost")

    def lock(self) -> AbstractContextManager[object]:
        """Keeps other writers out."""
        return self._lock.acquire(poll_interval=0.002)

    def drop_torn(self) -> None:
        """Call it with the lock held, after `replay`."""
        if self.torn:
            warnings.warn(
                f"{self.path}, line {self._lines + 1}: dropped a torn last line, which was never acknowledged: "
                f"{self.torn[:200]!r}",
                stacklevel=2,
            )
            os.truncate(self.path, self._offset)
            self.torn = b""

    def append(self, events: list[Event]) -> None:
        """Writes and syncs one line, or raises and leaves none. Call it with the lock held, after `replay`."""
        body = msgspec.json.encode(events)
        line = b"\n" * (not self._ended) + _HEAD % zlib.crc32(body, self._crc) + body + b"}\n"
        if len(line) > MAX_LINE:
            raise ValueError(f"this record is over the limit of {MAX_LINE >> 20} MiB; keep large data in other files")
        self.drop_torn()
        try:
            with open(self.path, "ab") as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):  # what stays is a torn line, which the next writer drops
                os.truncate(self.path, self._offset)
            raise
        if not self._offset and os.name == "posix":  # the new file's name must reach the disk too
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _presence_file(self, owner: str) -> Path:
        return Path(f"{self.path}.run-{zlib.crc32(owner.encode()):08x}.lock")  # no path comes from the journal

    @contextmanager
    def presence(self, owner: str) -> Iterator[None]:
        """Held while a run lives. The operating system lets go of it however the run ends."""
        try:
            with filelock.FileLock(self._presence_file(owner)):
                yield
        finally:
            self._presence_file(owner).unlink(missing_ok=True)

    def is_present(self, owner: str) -> bool:
        try:
            with filelock.FileLock(self._presence_file(owner), blocking=False):
                pass
        except filelock.Timeout:
            return True
        self._presence_file(owner).unlink(missing_ok=True)
        return False
