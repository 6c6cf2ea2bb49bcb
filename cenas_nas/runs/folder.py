"""The folder of a run: what it was made with, and where each of its files lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import attrs
import msgspec
from filelock import FileLock, Timeout

from cenas_nas.data.prepared import Images, load
from cenas_nas.runs.design import Design
from cenas_nas.files import read_json, write_json
from cenas_nas.runs.settings import Settings

FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    design: Design


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time writes to a run. The lock ends with its process, however that ends."""
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another cenas-nas is working in {path}. Wait for it, or choose another folder.") from None
    with lock:
        yield


def holds_run(path: Path) -> bool:
    """Refuses a path that holds anything else, since a run would write over it."""
    if (path / "run.json").exists():
        return True
    if path.is_file() or any(not entry.name.startswith(".") for entry in path.glob("*")):
        raise ValueError(f"{path} is neither empty nor the folder of a run. Choose a new folder.")
    return False


@attrs.frozen
class Folder:
    """Each file appears whole or not at all, so the files present tell which phase a run is in."""

    path: Path
    design: Design

    @classmethod
    def create(cls, path: Path, design: Design) -> Self:
        write_json(path / "run.json", _Manifest(FORMAT, design))
        return cls(path, design)

    @classmethod
    def open(cls, path: Path) -> Self:
        manifest = path / "run.json"
        if not manifest.is_file():
            raise ValueError(f"{path} holds no run. Give the folder that `cenas-nas search --out` made.")
        if (found := read_json(manifest, _Version).format) != FORMAT:
            raise ValueError(f"{path} has format {found}, but this version of cenas reads format {FORMAT}.")
        return cls(path, read_json(manifest, _Manifest).design)

    def require_settings(self, settings: Settings) -> None:
        was, now = attrs.asdict(self.design.settings), attrs.asdict(settings)
        if changes := [f"{name} was {was[name]} and is now {now[name]}" for name in was if was[name] != now[name]]:
            self._refuse(f"settings: {'; '.join(changes)}")

    def require_data(self, fingerprints: Sequence[str]) -> None:
        if list(fingerprints) != [task.data.fingerprint for task in self.design.tasks]:
            made_with = "; ".join(f"{task.name}, {task.data}" for task in self.design.tasks)
            self._refuse(f"images, labels or splits ({made_with})")

    def _refuse(self, what: str) -> None:
        raise ValueError(f"{self.path} was made with other {what}. Go back to those, or choose a new folder.")

    @property
    def journal(self) -> Path:
        return self.path / "search.jsonl"

    @property
    def picks(self) -> Path:
        return self.path / "picks.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def models(self) -> Path:
        return self.path / "models"

    def data(self, task: int) -> Path:
        return self.path / f"data-{task}"

    def supernet(self, task: int) -> Path:
        return self.path / f"supernet-{task}.pt"

    def images(self, task: int, part: str) -> Images:
        return load(self.data(task), self.design.tasks[task].data, part)
