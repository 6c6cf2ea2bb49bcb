"""Where the commands write: results to standard output or a new file, and remarks to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def remark(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def csv_writer(path: Path | None) -> Iterator[Callable[[str], object]]:
    """The file is made first, so that no trial is asked in vain. An existing one may hold measurements, and stays."""
    if path is None:
        sys.stdout.flush()
        yield lambda text: sys.stdout.buffer.write(text.encode())
        return
    if path.exists():
        raise ValueError(f"{path} exists, and may hold your results; choose another name, or delete it first")
    with path.open("xb") as file:
        try:  # Excel reads accents rightly only after a byte order mark
            yield lambda text: file.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))
        except BaseException:
            file.close()
            path.unlink()
            raise
