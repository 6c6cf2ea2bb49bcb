"""The Evaluator of `cenas run`: a program, started once for each trial."""

import difflib
import json
import math
import os
import re
import selectors
import subprocess
import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

import attrs

from cenas_core.cli.program_output import Output
from cenas_core.optimizer import Optimizer
from cenas_core.problem.space import unknown
from cenas_core.runner.evaluator import GRACE, Failed, Lost, Outcome, Result, Step, out_of_time
from cenas_core.runner.processes import Launcher, ProcessTree, checked_limits, death, worker_environment
from cenas_core.trial import Trial, last_line

TRY_AGAIN = 75  # EX_TEMPFAIL of sysexits.h
TAIL = 2000  # bytes of a log that a failure keeps
POLL = 0.05  # seconds between looks at the clock, and at programs whose output outlives them in their children
LINGER = 0.5  # seconds in which such a child, as `tee` is, may still pass on the result
CHUNK = 2**16  # bytes, which is what a pipe holds
MAX_CHUNKS = 64  # at one look, so that a program that never stops printing does not hold up the others


class Command:
    """Arguments with {name} in them. Other braces, and a shell's ${name}, stay as they are; {{name}} gives {name}."""

    def __init__(self, words: Sequence[str], variables: Collection[str], formulas: Collection[str] = ()) -> None:
        self._words, self._names = words, [*variables, *formulas, "id", "dir", "params"]
        name = "|".join([*map(re.escape, self._names), r"[^\W\d]\w*"])
        self._pattern = re.compile(rf"(?<!\$)\{{(?:\{{(?P<literal>{name})\}}|(?P<name>{name}))\}}")
        used = {found["name"] for word in words for found in self._pattern.finditer(word)}
        self.unsent = [] if used & {"dir", "params"} else [name for name in variables if name not in used]
        for word in words:
            self._refuse_misspellings(word)

    def _refuse_misspellings(self, word: str) -> None:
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


class _Job:
    """One running program. Its output comes through a pipe and is copied to its log, so a full disk cannot cut it."""

    def __init__(self, trial: Trial, folder: Path, tree: ProcessTree, output: Output, timeout: float) -> None:
        self.trial, self.folder, self.tree, self._output, self._timeout = trial, folder, tree, output, timeout
        self.pipe = cast(IO[bytes], tree.process.stdout)
        os.set_blocking(self.pipe.fileno(), False)
        self._start = time.monotonic()
        self._deadline = self._start + timeout
        self._exit = math.inf  # when it was first seen to have ended
        self._stopped = False
        self._logging = True
        self.steps: list[Step] = []  # not yet passed on

    def read(self) -> None:
        for _ in range(0 if self.pipe.closed else MAX_CHUNKS):
            try:
                data = os.read(self.pipe.fileno(), CHUNK)
            except BlockingIOError:
                return
            self._take(data)
            if not data:
                return

    def _take(self, data: bytes) -> None:
        """No bytes are the end of the output."""
        steps = self._output.feed(data)
        self.steps += [] if self._stopped else map(self._signed, steps)
        if not data:
            self.pipe.close()
        elif self._logging:
            self._log(data)

    def _log(self, data: bytes) -> None:
        try:
            with open(self.folder / "stdout.log", "ab") as log:
                log.write(data)
        except OSError as error:
            self._logging = False
            warnings.warn(f"the log in {self.folder} is cut short: {error.strerror}", stacklevel=2)

    def _signed[Message: (Step, Result, Failed)](self, message: Message) -> Message:
        info = {**(message.info or {}), "dir": str(self.folder)}
        return attrs.evolve(message, info=info, seconds=min(time.monotonic(), self._exit) - self._start)

    def stop(self) -> None:
        if not self._stopped:
            self._stopped, self._deadline = True, time.monotonic() + GRACE
            self.tree.terminate()

    def is_over(self) -> bool:
        now = time.monotonic()
        if not self.tree.has_ended():
            return now > self._deadline
        self._exit = min(self._exit, now)
        return self.pipe.closed or now > self._exit + LINGER

    def finish(self) -> Outcome:
        """Kills what is left, and judges the program by its exit code and by all that it has printed."""
        code = self.tree.process.poll()
        self.tree.kill()
        self.read()
        if not self.pipe.closed:  # a daemon holds it
            self._take(b"")
        if self._stopped:
            return Result({})
        if code is None:
            return self._signed(out_of_time(self._timeout))
        if code == TRY_AGAIN:
            return Lost(f"the program exited with code {TRY_AGAIN}")
        outcome = self._output.result()
        if isinstance(outcome, Failed) and not outcome.raised:  # the program says that the point is bad
            return self._signed(outcome)
        if code:
            if isinstance(ending := death(code), Lost):
                return ending
            said = self._tail("stderr.log") or self._tail("stdout.log")
            reason = f"{said}\n{ending.reason}: {last_line(said)}".strip("\n: ")
            return self._signed(attrs.evolve(ending, reason=reason))
        if isinstance(outcome, Failed):
            return self._signed(attrs.evolve(outcome, reason=f"{self._tail('stderr.log')}\n{outcome.reason}".strip()))
        return self._signed(outcome)

    def _tail(self, name: str) -> str:
        if not (log := self.folder / name).exists():  # the program has cleared its folder
            return ""
        with open(log, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAIL, 0))
            return file.read().decode(errors="replace").strip()


class Program:
    bad_point_advice = 'print {"error": "why"}'

    def __init__(self, words: Sequence[str], opt: Optimizer, workers: int, timeout: float | None) -> None:
        self.capacity, self._timeout = checked_limits(workers, timeout, "--")
        self.command = Command(words, opt.problem.space.names, opt.declared.known)
        self._outcomes, self._stepped = opt.declared.told, opt.steps is not None
        self._journal = cast(Path, opt.path)
        self._environment = worker_environment(workers)
        if self._stepped:  # or a Python program's reports would all arrive when it ends
            self._environment.setdefault("PYTHONUNBUFFERED", "1")
        self._launcher = Launcher()
        self._jobs: dict[int, _Job] = {}
        self._news: list[tuple[Trial, Outcome | Step]] = []

    def submit(self, trial: Trial) -> None:
        folder = self._make_folder(trial)
        formulas = {name: f"{value:.15g}" for name, value in trial.known.items()}  # 0.3 and 12, not 0.300…04 and 12.0
        facts = {"id": trial.id, "dir": str(folder), "params": str(folder / "params.json")}
        command = self.command.fill(formulas | facts | trial.params)
        with open(folder / "stderr.log", "wb") as errors:
            try:
                tree = self._launcher.start(command, self._environment, stdout=subprocess.PIPE, stderr=errors)
            except OSError as error:
                hint = "Give each argument as its own word. A script needs ./ before its name, a #! line and chmod +x"
                raise ValueError(f"cannot start {command[0]!r}: {error.strerror or error}. {hint}") from None
        self._jobs[trial.id] = _Job(trial, folder, tree, Output(self._outcomes, self._stepped), self._timeout)

    def _make_folder(self, trial: Trial) -> Path:
        # The search's own id is in the name, so a new journal never meets the checkpoints of a deleted one.
        search = re.sub(r"\W", "", trial.search)[:6]
        folder = self._journal.with_name(f"{self._journal.stem}-{search}") / str(trial.id)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "params.json").write_text(json.dumps(trial.params) + "\n")
        for log in folder.glob("std???.log"):  # of an earlier try
            log.replace(log.with_suffix(".previous.log"))
        (folder / "stdout.log").touch()
        return folder

    def resume(self, trial: Trial, go_on: bool) -> None:
        """A program does not wait for the answer to its report."""
        if not go_on and trial.id in self._jobs:
            self._jobs[trial.id].stop()

    def wait(self) -> list[tuple[Trial, Outcome | Step]]:
        start = time.monotonic()
        while not self._news and (waited := time.monotonic() - start) < 1:
            with selectors.PollSelector() as selector:
                for job in self._jobs.values():
                    if not job.pipe.closed:
                        selector.register(job.pipe, selectors.EVENT_READ, job)
                exiting = len(selector.get_map()) < len(self._jobs)  # a pipe closes a moment before its program ends
                readable = selector.select(min(POLL, 0.001 + waited / 50) if exiting else POLL)
            for key, _ in readable:
                key.data.read()
            for job in list(self._jobs.values()):
                self._collect(job, job.is_over())
        news, self._news = self._news, []
        return news

    def _collect(self, job: _Job, over: bool) -> None:
        outcomes = [job.finish()] if over else []
        self._news += [(job.trial, message) for message in [*job.steps, *outcomes]]
        job.steps = []
        if over:
            del self._jobs[job.trial.id]

    def close(self) -> list[tuple[Trial, Outcome | Step]]:
        for job in list(self._jobs.values()):
            if job.tree.process.poll() == 0:
                self._collect(job, over=True)
            else:
                job.tree.kill()
                job.pipe.close()
        self._launcher.close()
        news, self._news, self._jobs = self._news, [], {}
        return news
