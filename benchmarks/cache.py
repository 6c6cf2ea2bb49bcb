"""Slow results, kept under the code and the libraries that made them, so that a change never meets a stale one."""

import hashlib
import importlib.metadata
import json
from collections.abc import Callable, Iterable
from pathlib import Path

FOLDER = Path("runs/benchmarks")


def cached(name: str, compute: Callable, sources: Iterable[str], libraries: Iterable[str] = ()):
    """`compute` gives plain data. `sources` are the files that it depends on."""
    versions = [importlib.metadata.version(library) for library in libraries]
    key = hashlib.sha256(json.dumps([name, versions, [Path(s).read_text() for s in sources]]).encode())
    file = FOLDER / f"{key.hexdigest()[:24]}.json"
    if not file.exists():
        result = json.dumps(compute())
        FOLDER.mkdir(parents=True, exist_ok=True)
        file.write_text(result)
    return json.loads(file.read_text())
