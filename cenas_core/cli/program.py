"""The Evaluator of `cenas run`: a program, started once for each trial."""

import difflib
import json
import math
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import attrs

from cenas_core.optimizer import Optimizer
from cenas_core.problem.space import unknown
from cenas_core.runner.evaluator import Failed, Lost, Outcome, Result
from cenas_core.runner.processes import ProcessTree, checked_limits, death, worker_environment
from cenas_core.trial import Trial, last_line

TRY_AGAIN = 75  # EX_TEMPFAIL of sysexits.h
MAX_LINE = 2**20
TAIL = 2000  # bytes of standard error that a failure keeps
POLL = 0.05


class Command:
    """Arguments with {name} in them. Other braces, and a shell's ${name}, stay as they are; {{name}} gives {name}."""

    def __init__(self, words: Sequence[str], variables: Collection[str]) -> None:
        self._words, self._names = words, [*variables, "id", "dir", "params"]
        name = "|".join([*map(re.escape, self._names), r"[^\W\d]\w*"])
        self._pattern = re.compile(rf"(?<!\$)\{{(?:\{{(?P<literal>{name})\}}|(?P<name>{name}))\}}")
        used = {found["name"] for word in words for found in self._pattern.finditer(word)}
        self.unsent = [] if used & {"dir", "params"} else [name for name in variables if name not in used]
        for word in words:
            for found in self._pattern.finditer(word):
                if found["name"] and found["name"] not in self._names:
                    alone = word == found[0] or word.endswith(f"={found[0]}")
                    if alone or difflib.get_close_matches(found["name"].lower(), self._names, cutoff=0.75):
                        error = unknown("placeholder", found["name"], self._names)
                        raise ValueError(f"{error} (to keep the braces, write {{{found[0]}}})")

    def fill(self, values: Mapping[str, Any]) -> list[str]:
        """An option for a variable that this trial lacks is left out; elsewhere such a variable is empty."""

        def text(found: re.Match[str]) -> str:
            if found["name"] not in self._names:
                return found[0][1:-1] if found["literal"] else found[0]
            value = values.get(found["name"], "")
            return value if isinstance(value, str) else json.dumps(value)

        absent = {f"{{{name}}}" for name in self._names if name not in values}
        filled: list[str] = []
        for before, word in zip(["", *self._words], self._words, strict=False):
            if word in absent and re.fullmatch(r"--?\w[\w.-]*", before):
                filled.pop()
            elif not (re.match(r"[\w.+-]+=", word) and word.partition("=")[2] in absent):
                filled.append(self._pattern.sub(text, word))
        return filled


@attrs.frozen
class _Job:
    trial: Trial
    folder: Path
    tree: ProcessTree
    deadline: float


class Program:
    def __init__(self, words: Sequence[str], opt: Optimizer, workers: int, timeout: float | None) -> None:
        self.capacity, self._timeout = checked_limits(workers, timeout, "--")
        self.command = Command(words, opt.problem.space.names)
        self._told = opt.declared.told
        self._journal = cast(Path, opt.path)
        self._environment = worker_environment(workers)
        self._jobs: list[_Job] = []

    def submit(self, trial: Trial) -> None:
        # The search's own id is in the name, so a new journal never meets the checkpoints of a deleted one.
        search = re.sub(r"\W", "", trial.search)[:6]
        folder = self._journal.with_name(f"{self._journal.stem}-{search}") / str(trial.id)
        folder.mkdir(parents=True, exist_ok=True)
        params = folder / "params.json"
        params.write_text(json.dumps(trial.params) + "\n")
        for log in folder.glob("std???.log"):  # of an earlier try
            log.replace(log.with_suffix(".previous.log"))
        command = self.command.fill({"id": trial.id, "dir": str(folder), "params": str(params)} | trial.params)
        with open(folder / "stdout.log", "wb") as out, open(folder / "stderr.log", "wb") as err:
            try:
                tree = ProcessTree(command, stdout=out, stderr=err, env=self._environment)
            except OSError as error:
                hint = "Give each argument as its own word. A script needs ./ before its name, a #! line and chmod +x"
                raise ValueError(f"cannot start {command[0]!r}: {error.strerror or error}. {hint}") from None
        self._jobs.append(_Job(trial, folder, tree, time.monotonic() + self._timeout))

    def wait(self) -> list[tuple[Trial, Outcome]]:
        start = time.monotonic()
        while not (ended := [job for job in self._jobs if self._is_over(job)]) and time.monotonic() < start + 1:
            time.sleep(min(POLL, 0.001 + (time.monotonic() - start) / 4))
        outcomes = [(job.trial, self._outcome(job)) for job in ended]
        self._jobs = [job for job in self._jobs if job not in ended]
        return outcomes

    def close(self) -> list[tuple[Trial, Outcome]]:
        ended = [job for job in self._jobs if job.tree.process.poll() == 0]
        for job in self._jobs:
            job.tree.kill()
        self._jobs = []
        return [(job.trial, self._outcome(job)) for job in ended]

    @staticmethod
    def _is_over(job: _Job) -> bool:
        return job.tree.process.poll() is not None or time.monotonic() > job.deadline

    def _outcome(self, job: _Job) -> Outcome:
        code = job.tree.process.poll()
        job.tree.kill()
        if code == TRY_AGAIN:
            return Lost(f"the program exited with code {TRY_AGAIN}")
        outcome = read_output(job.folder / "stdout.log", self._told)
        if code is None:
            outcome = Failed(f"timeout: no result after {self._timeout:g} s")
        elif code and (isinstance(outcome, Result) or outcome.raised):
            if isinstance(ending := death(code), Lost):
                return ending
            said = _tail(job.folder / "stderr.log") or _tail(job.folder / "stdout.log")
            outcome = attrs.evolve(ending, reason=f"{said}\n{ending.reason}: {last_line(said)}".strip("\n: "))
        return attrs.evolve(outcome, info={**(outcome.info or {}), "dir": str(job.folder)})


def _tail(log: Path) -> str:
    if not log.exists():  # the program has cleared its folder
        return ""
    with open(log, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL, 0))
        return file.read().decode(errors="replace").strip()


def read_output(log: Path, told: Sequence[str]) -> Result | Failed:
    """The last line that is a JSON object with an outcome, or else with an error; or else a last line of numbers."""
    if not log.exists():
        return Failed(f"the program deleted its own output, {log.name}", raised=True)
    names = {json.dumps(name, ensure_ascii=escaped)[1:-1] for name in told for escaped in (True, False)}
    key = re.compile(rf"""\{{(?:.*[\s,])?["']?(?:{"|".join(map(re.escape, names))})["']?\s*:|\{{\s*"error"\s*:""")
    chosen = last = ""
    with open(log, encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(MAX_LINE):
            last = line.strip() or last
            chosen = last if key.match(last) else chosen
    try:  # A broken last result is an error. An earlier line may be that of an earlier epoch.
        found = _parse(chosen or last)
    except ValueError, RecursionError:
        found = None
    if isinstance(found, dict):
        values = {name: math.nan if found[name] is None else found[name] for name in told if name in found}
        info = {name: value for name, value in found.items() if name not in told}
        if len(values) == len(told) and not info.get("error"):
            return Result(values, info)
        if found.get("error"):
            return Failed(str(found["error"]), info)
    elif isinstance(found, int | float | list) and not isinstance(found, bool):
        return Result(found)
    example = json.dumps(dict.fromkeys(told, 0.5), ensure_ascii=False)
    said = f"{_tail(log.with_name('stderr.log'))}\nIt printed {chosen or last!r:.500}"
    return Failed(f"{said}\nthe program must print one line of JSON like {example:.300}".strip(), raised=True)


def _parse(line: str) -> Any:
    """JSON, in which numbers may also be as bc and printf write them: .5, nan, -inf."""

    def mend(found: re.Match[str]) -> str:
        word = found[0].lower()
        return found[0] if word[0] == '"' else {".": "0.", "inf": "Infinity"}.get(word, "NaN")

    return json.loads(re.sub(r'"(?:[^"\\]|\\.)*+"?|(?<!\d)\.(?=\d)|-?\bnan\b|\binf\b', mend, line, flags=re.I))
