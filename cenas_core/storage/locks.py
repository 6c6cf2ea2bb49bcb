"""The operating system's locks beside a journal: one for writing, and one for each living run."""

import errno
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

PATIENCE = 60  # seconds of waiting for the lock before the user is told
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


def _file_lock(path: str | Path) -> BaseFileLock:
    """Never a marker file instead: after a crash, no other host could tell whether its owner still lives."""
    import filelock  # only writers need it, and it would add a tenth to the import

    return filelock.FileLock(path, fallback_to_soft=False)


class NoLocks:
    """For a search in memory, which no other process can reach."""

    def writer(self) -> AbstractContextManager[object]:
        return nullcontext()

    def presence(self, owner: str) -> AbstractContextManager[object]:
        return nullcontext()

    def is_present(self, owner: str) -> bool:
        return True


class FileLocks:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._writers: dict[int, BaseFileLock] = {}  # by process, since a forked one needs its own

    def writer(self) -> AbstractContextManager[object]:
        """Keeps other writers out."""
        if (lock := self._writers.get(os.getpid())) is None:
            lock = self._writers[os.getpid()] = _file_lock(f"{self._journal}.lock")
        try:
            return self._acquire(lock, PATIENCE)
        except TimeoutError:
            warnings.warn(f"still waiting for {lock.lock_file}; is another process on it suspended?", stacklevel=2)
            return self._acquire(lock, -1)

    @contextmanager
    def presence(self, owner: str) -> Iterator[None]:
        """Held while a run lives. The operating system lets go of it however the run ends."""
        try:
            with self._acquire(_file_lock(self._presence_file(owner)), -1):
                yield
        finally:
            self._presence_file(owner).unlink(missing_ok=True)

    def is_present(self, owner: str) -> bool:
        try:
            with self._acquire(_file_lock(self._presence_file(owner)), 0):
                pass
        except TimeoutError:
            return True
        self._presence_file(owner).unlink(missing_ok=True)
        return False

    def _presence_file(self, owner: str) -> Path:
        return Path(f"{self._journal}.run-{zlib.crc32(owner.encode()):08x}.lock")  # no path comes from the journal

    def _acquire(self, lock: BaseFileLock, timeout: float) -> AbstractContextManager[object]:
        try:
            return lock.acquire(timeout, poll_interval=0.01)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            raise OSError(
                f"the file system of {self._journal.parent} gives no file locks ({error.strerror}), so two writers "
                "could damage the journal. Keep the journal on a local disk, or have that file system mounted with "
                "locks: NFS without `nolock` and with its lock service running, Lustre with `flock`"
            ) from None
