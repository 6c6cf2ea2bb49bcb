"""Where events are kept: an append-only file of checksummed JSON lines, or a list."""

import codecs
import gc
import json
import os
import sys
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from cenas_core.storage.events import FORMAT, Event, More
from cenas_core.storage.locks import FileLocks, NoLocks

MAX_LINE = 64 * 2**20
_HEAD = b'{"crc":"%08x","events":'
_BODY = len(_HEAD % 0)
_MARGIN = 64  # bytes of a line that are not its events
_decode = msgspec.json.Decoder(list[Event | More]).decode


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


def _bodies(events: list[Event]) -> list[bytes]:
    """The events as JSON, on as few lines as their size allows."""
    body = msgspec.json.encode(events)
    if len(body) <= MAX_LINE - _MARGIN:
        return [body]
    if len(events) == 1:
        raise ValueError(f"this record is over the limit of {MAX_LINE >> 20} MiB; keep large data in other files")
    *earlier, last = _bodies(events[: len(events) // 2])
    return [*earlier, b"%s,%s]" % (last[:-1], msgspec.json.encode(More())), *_bodies(events[len(events) // 2 :])]


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


class MemoryJournal:
    """Lasts as long as the process."""

    path = None
    locks = NoLocks()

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


class Journal:
    """A transaction is a line, unless it is too long for one. Checksums chain the lines, so a lost one shows too.

    Reading takes no lock. The file is opened anew for each step, which is what makes NFS show others' writes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.locks = FileLocks(self.path)
        self._named = False  # the file's name is known to be on disk
        self.rewind()

    def rewind(self) -> None:
        self._offset = self._lines = self._crc = 0  # at the end of the last whole transaction
        self._reading = 1  # the number of the line that is being read
        self._last = 0, b""  # the place and the head of the last line, which show that this is still the same file
        self._ended = True  # what has been read ends with a newline
        self.torn = b""  # the start of an unfinished last transaction: a crash, or a write in progress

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
                f"{self.path}, line {self._reading}: {error}. The file was left as it is; "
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
            self._read_lines(file, apply)

    def _read_lines(self, file: BinaryIO, apply: Callable[[Event], None]) -> None:
        offset, crc, self._reading = self._offset, self._crc, self._lines + 1
        transaction: list[Any] = []
        first = b""  # its first line
        while line := file.readline(MAX_LINE + 1):
            first = first or line
            if (parsed := self._parse(line, crc, file)) is None:
                break
            events, crc = parsed
            offset += len(line)
            if events and type(events[-1]) is More:
                transaction += events[:-1]
            elif events or not transaction:
                for event in transaction + events if transaction else events:
                    apply(event)
                if events:
                    self._last = offset - len(line), line[:_BODY]
                self._offset, self._crc, self._ended = offset, crc, line.endswith(b"\n")
                self._lines = self._reading - (not self._ended)
                transaction, first = [], b""
            self._reading += 1
        self.torn = first[:200]

    def _parse(self, line: bytes, crc: int, file: BinaryIO) -> tuple[list[Any], int] | None:
        """The line's events and its checksum, which continues `crc`. None if it is the torn end of the file."""
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is longer than the limit of {MAX_LINE >> 20} MiB")
        if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
            return [], crc
        body = text[_BODY:-1]
        crc = zlib.crc32(body, crc)
        if text.startswith(_HEAD % crc) and text.endswith(b"]}"):
            try:
                return _decode(body), crc
            except msgspec.DecodeError as error:
                raise ValueError(f"this is not format {FORMAT} ({error}); upgrade cenas if it is newer") from None
        if not self._last[1] and not text.startswith(_HEAD[: min(len(text), 8)]):
            raise ValueError("this is not the start of a cenas journal (which is UTF-8 text)")
        # A crash leaves a line short, and a power cut may leave zeros where its blocks were not yet written.
        if b"\0" * 8 in line and not file.read(1) and _HEAD[:8] not in text[1:]:
            return None
        if not line.endswith(b"\n") and not _is_whole(text):
            return None
        raise _Damage("its checksum is wrong, so this line was changed or the one before it was lost")

    def drop_torn(self) -> None:
        """Call it with the lock held, after `replay`."""
        if torn := self.torn:
            os.truncate(self.path, self._offset)
            self.torn = b""
            where = f"{self.path}, line {self._lines + 1}"
            warnings.warn(f"{where}: dropped a torn last line, left by a crash: {torn!r}", stacklevel=2)

    def append(self, events: list[Event]) -> None:
        """Writes and syncs one transaction, or raises and leaves none. Call it with the lock held, after `replay`."""
        bodies = _bodies(events)
        for body in bodies:
            _decode(body)  # what could not be read back must never be written
        self.drop_torn()
        try:
            with open(self.path, "ab") as file:
                file.write(b"" if self._ended else b"\n")
                crc = self._crc
                for body in bodies:  # each is synced, so that a power cut can tear only the last
                    crc = zlib.crc32(body, crc)
                    file.write(_HEAD % crc + body + b"}\n")
                    file.flush()
                    _sync(file.fileno())
        except OSError:
            with suppress(OSError):  # what stays is torn, and the next writer drops it
                os.truncate(self.path, self._offset)
            raise
        if not self._named:
            _sync_folder(self.path.parent)
            self._named = True
