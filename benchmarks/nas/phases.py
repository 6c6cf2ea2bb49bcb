"""Time and peak memory of each phase of a search, over all of its processes, Ray's among them.

python -m benchmarks.nas.phases runs/fashion --data fashion-mnist    # a new folder, then any options of the search
"""

import contextlib
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

CLI = "import sys; from cenas_nas.commands.cli import main; sys.exit(main())"


def watch(arguments: list[str], phase) -> dict[str, Counter]:
    """Runs cenas-nas, and charges what it uses to whatever `phase()` names at the time."""
    command, phases, used = psutil.Popen([sys.executable, "-c", CLI, *arguments]), {}, {}
    while command.poll() is None:
        start, before, memory = time.monotonic(), sum(used.values()), 0
        time.sleep(0.5)
        for process in [command, *command.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                used[process.pid] = sum(process.cpu_times()[:2])
                memory += (info := process.memory_info()).rss - info.shared
        spent = phases.setdefault(phase(), Counter())
        spent.update(wall=time.monotonic() - start, cpu=sum(used.values()) - before)
        spent["memory"] = max(spent["memory"], memory)
    if command.returncode:
        sys.exit(command.returncode)
    return phases


def phase_of(out: Path) -> str:
    if not (out / "data-0" / "split.json").exists():
        return "imports and images"
    if not (out / "search.jsonl").exists():
        return "teacher or supernet"
    return "training and report" if (out / "picks.json").exists() else "Ray's start and search"


def main() -> None:
    out = Path(sys.argv[1])
    phases = watch(["search", "--out", str(out), *sys.argv[2:]], lambda: phase_of(out))
    phases["whole search"] = sum(phases.values(), Counter())
    phases["whole search"]["memory"] = max(p["memory"] for name, p in phases.items() if name != "whole search")
    phases |= watch(["export", str(out), "--to", str(out / "export")], lambda: "export")
    print("| Phase | Wall time | CPU time | Peak private memory |\n| --- | --- | --- | --- |")
    for name, spent in phases.items():
        print(f"| {name} | {spent['wall']:.0f} s | {spent['cpu']:.0f} s | {spent['memory'] / 2**30:.1f} GiB |")


if __name__ == "__main__":
    main()
