"""The folder of a run: what it was made with, and where each of its files lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import attrs
import msgspec
from filelock import FileLock, Timeout

from cenas_core.files import PARTIAL
from cenas_nas.data.prepared import Description, Images, load
from cenas_nas.files import read_checkpoint, read_json, write_json
from cenas_nas.runs.cell_design import CellDesign
from cenas_nas.runs.ladder_design import LadderDesign
from cenas_nas.runs.settings import Settings
from cenas_nas.training.supplies import Supplies

FORMAT = 2


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    design: CellDesign | LadderDesign


class _Format1(_Version):
    """Its only space was that of cells, which it did not name."""

    design: CellDesign


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time writes to a run. The lock ends with its process, however that ends."""
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another cenas-nas is working in {path}. Wait for it, or choose another folder.") from None
    with lock:
        for half_written in path.rglob(f"{PARTIAL}*.pt"):  # by a process that was killed
            half_written.unlink()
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
    design: CellDesign | LadderDesign

    @classmethod
    def create(cls, path: Path, design: CellDesign | LadderDesign) -> Self:
        write_json(path / "run.json", _Manifest(FORMAT, design))
        return cls(path, design)

    @classmethod
    def open(cls, path: Path) -> Self:
        manifest = path / "run.json"
        if not manifest.is_file():
            raise ValueError(f"{path} holds no run. Give the folder that `cenas-nas search --out` made.")
        if (found := read_json(manifest, _Version).format) == 1:
            design = read_json(manifest, _Format1).design
            return cls(path, msgspec.structs.replace(design, settings=attrs.evolve(design.settings, space="cells")))
        if found != FORMAT:
            raise ValueError(f"{path} has format {found}, but this version of cenas reads formats 1 to {FORMAT}.")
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
    def rounds(self) -> Path:
        return self.path / "rounds.json"

    @property
    def teacher(self) -> Path:
        return self.path / "teacher.pt"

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

    def task(self, name: str | None) -> int:
        """The number of a data set; by default, the first."""
        names = [task.name for task in self.design.tasks]
        if name is not None and name not in names:
            raise ValueError(f"data must be one of {', '.join(names)}; got {name!r}.")
        return 0 if name is None else names.index(name)

    def description(self, name: str) -> Description:
        return self.design.tasks[self.task(name)].data

    def supplies(self, parts: Sequence[str], device: str | None = None) -> Supplies:
        """These parts of the images, and the supernets or the teacher as far as they exist."""
        tasks = range(len(self.design.tasks))
        images = {(task, part): self.images(task, part) for task in tasks for part in parts}
        supernets = {task: weights for task in tasks if (weights := _sound_bytes(self.supernet(task)))}
        return Supplies(images, supernets, _sound_bytes(self.teacher), device)


def _sound_bytes(checkpoint: Path) -> bytes | None:
    """A damaged one is named here, and not in a worker."""
    if not checkpoint.exists():
        return None
    read_checkpoint(checkpoint)
    return checkpoint.read_bytes()
