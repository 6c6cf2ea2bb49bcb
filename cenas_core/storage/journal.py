"""Where events are kept: an append-only file of checksummed JSON lines, or a list."""

import codecs
import gc
import json
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from cenas_core.storage.events import FORMAT, Event

if TYPE_CHECKING:
    from filelock import BaseFileLock

MAX_LINE = 64 * 2**20
PATIENCE = 60  # seconds of waiting for the lock before the user is told
_HEAD = b'{"crc":"%08x","events":'
_BODY = len(_HEAD % 0)
_decode = msgspec.json.Decoder(list[Event]).decode


class _Damage(Exception):
    pass


def _is_whole(text: bytes) -> bool:
    """Whether a line was written to its end, so that it may have been acknowledged and cannot be called torn."""
    try:
        json.JSONDecoder().raw_decode(text.decode(errors="replace"))
    except ValueError, RecursionError:
        return False
    return text.startswith(b"{")


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync leaves the bytes in the drive's own cache
        import fcntl

        with suppress(OSError):  # a network share may not know it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _file_lock(path: str | Path) -> BaseFileLock:
    import filelock  # only writers need it, and it would add a tenth to the import

    return filelock.FileLock(path)


class MemoryJournal:
    """Lasts as long as the process."""

    path = None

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
        self._locks: dict[int, BaseFileLock] = {}  # by process, since a forked one needs its own
        self._named = False  # the file's name is known to be on disk
        self.rewind()

    def rewind(self) -> None:
        self._offset = self._lines = self._crc = 0
        self._last = 0, b""  # the place and the head of the last line, which show that this is still the same file
        self._ended = True  # what has been read ends with a newline
        self.torn = b""  # an unfinished last line: a crash, or a write in progress

    def replay(self, apply: Callable[[Event], None]) -> None:
        """Passes on the events that have come since the last call."""
        # A first read makes many objects and no garbage, and looking for some would double its time.
        if paused := not self._offset and gc.isenabled():
            gc.disable()
        try:
            try:
                self._replay(apply)
            except _Damage:  # or a writer replaced a torn line between two of our reads
                self._replay(apply)
        except (_Damage, ValueError, TypeError, RecursionError) as error:
            raise ValueError(
                f"{self.path}, line {self._lines + 1}: {error}. The file was left as it is; "
                "docs/reliability.md says how to recover the results of a damaged journal"
            ) from None
        finally:
            if paused:
                gc.enable()

    def _replay(self, apply: Callable[[Event], None]) -> None:
        self.torn = b""
        if not self._offset and not self.path.exists():
            return
        with open(self.path, "rb") as file:
            file.seek(self._last[0])
            if file.read(len(self._last[1])) != self._last[1] or os.fstat(file.fileno()).st_size < self._offset:
                raise ValueError("the journal was cut or replaced while it was open; open it again")
            file.seek(self._offset)
            while line := file.readline(MAX_LINE + 1):
                events = self._parse(line, file)
                if events is None:
                    self.torn = line
                    return
                for event in events:
                    apply(event)
                if events:
                    self._last = self._offset, line[:_BODY]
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
            try:
                events, self._crc = _decode(body), crc
            except msgspec.DecodeError as error:
                raise ValueError(f"this is not format {FORMAT} ({error}); upgrade cenas if it is newer") from None
            return events
        if not self._last[1] and not text.startswith(_HEAD[: min(len(text), 8)]):
            raise ValueError("this is not the start of a cenas journal (which is UTF-8 text)")
        # A crash leaves a line short, and a power cut may leave zeros where its blocks were not yet written.
        if b"\0" * 8 in line and not file.read(1) and _HEAD[:8] not in text[1:]:
            return None
        if not line.endswith(b"\n") and not _is_whole(text):
            return None
        raise _Damage("its checksum is wrong, so this line was changed or the one before it was lost")

    def lock(self) -> AbstractContextManager[object]:
        """Keeps other writers out."""
        if (lock := self._locks.get(os.getpid())) is None:
            lock = self._locks[os.getpid()] = _file_lock(f"{self.path}.lock")
        try:
            return lock.acquire(PATIENCE, poll_interval=0.01)
        except TimeoutError:
            warnings.warn(f"still waiting for {self.path}.lock; is another process on it suspended?", stacklevel=2)
            return lock.acquire(poll_interval=0.05)

    def drop_torn(self) -> None:
        """Call it with the lock held, after `replay`."""
        if torn := self.torn:
            os.truncate(self.path, self._offset)
            self.torn = b""
            where = f"{self.path}, line {self._lines + 1}"
            warnings.warn(f"{where}: dropped a torn last line, left by a crash: {torn[:200]!r}", stacklevel=2)

    def append(self, events: list[Event]) -> None:
        """Writes and syncs one line, or raises and leaves none. Call it with the lock held, after `replay`."""
        body = msgspec.json.encode(events)
        line = b"\n" * (not self._ended) + _HEAD % zlib.crc32(body, self._crc) + body + b"}\n"
        if len(line) > MAX_LINE:
            raise ValueError(f"this record is over the limit of {MAX_LINE >> 20} MiB; keep large data in other files")
        _decode(body)  # what could not be read back must never be written
        self.drop_torn()
        try:
            with open(self.path, "ab") as file:
                file.write(line)
                file.flush()
                _sync(file.fileno())
        except OSError:
            with suppress(OSError):  # what stays is a torn line, which the next writer drops
                os.truncate(self.path, self._offset)
            raise
        if not self._named:
            with suppress(OSError):  # Windows and some network file systems cannot sync a folder
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    _sync(folder)
                finally:
                    os.close(folder)
            self._named = True

    def _presence_file(self, owner: str) -> Path:
        return Path(f"{self.path}.run-{zlib.crc32(owner.encode()):08x}.lock")  # no path comes from the journal

    @contextmanager
    def presence(self, owner: str) -> Iterator[None]:
        """Held while a run lives. The operating system lets go of it however the run ends."""
        try:
            with _file_lock(self._presence_file(owner)):
                yield
        finally:
            self._presence_file(owner).unlink(missing_ok=True)

    def is_present(self, owner: str) -> bool:
        try:
            with _file_lock(self._presence_file(owner)).acquire(blocking=False):
                pass
        except TimeoutError:
            return True
        self._presence_file(owner).unlink(missing_ok=True)
        return False
