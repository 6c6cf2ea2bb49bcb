"""Threads, processes and readers on one journal, and searches that are killed."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from cenas_core import Exhausted, Integer, Optimizer, read_journal
from cenas_core.storage import locks


def reopen(path):
    return Optimizer({"x": Integer(0, 59)}, {"f": "min"}, strategy="random", seed=0, journal=path)


def python(*arguments):
    """In a process of its own, since these fork, and this one may have threads."""
    done = subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("sharing", ["an optimizer in memory", "an optimizer", "a journal"])
def test_threads_with_a_reader(tmp_path, sharing):
    shared = reopen(None if "memory" in sharing else tmp_path / "j")

    def work(_):
        opt = reopen(tmp_path / "j") if sharing == "a journal" else shared
        for _ in range(15):
            trial = opt.ask()
            opt.tell(trial, trial.params["x"])
            assert shared.best().values["f"] <= trial.params["x"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert sorted((t.params["x"], t.values["f"]) for t in shared.trials) == [(x, x) for x in range(60)]


def test_processes():
    assert "120 trials" in python("-m", "benchmarks.reliability.sharing", "--processes=4", "--trials=120")


def test_forked_processes_share_the_optimizer_that_they_inherit(tmp_path):
    script = f"""
import multiprocessing
from cenas_core import Integer
from cenas_core import Optimizer
opt = Optimizer({{"x": Integer(0, 9)}}, {{"f": "min"}}, strategy="random", journal={str(tmp_path / "j")!r})
def work(value):
    opt.tell(opt.ask(), value)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(10))
print(sorted(trial.values["f"] for trial in opt.trials) == list(range(10)))
"""
    assert python("-c", script) == "True\n"


FORKING = """
import multiprocessing, os, signal, sys, threading, time
from cenas_core import Integer
from cenas_core import Optimizer
from cenas_core import run

def search(evaluate=lambda params: 1, budget=2, **options):
    run(opt := Optimizer({"x": Integer(0, 9)}, {"f": "min"}, strategy="random", **options), evaluate, budget)
    return opt

def exit_code(target, stop=False):
    (child := multiprocessing.get_context("fork").Process(target=target)).start()
    if stop:
        child.terminate()
    child.join(20)
    code = child.exitcode
    child.kill()
    return code
"""
FORKS = {
    "a sibling was killed inside tqdm": """
import tqdm
tqdm.tqdm(disable=True)
assert exit_code(lambda: (tqdm.tqdm.get_lock().acquire(), os.kill(os.getpid(), 9))) == -9
assert exit_code(search) == 0
assert not search().pending
""",
    "another thread was in an ask": """
inside = threading.Event()
slow = {"known": {"size": lambda params: inside.set() or time.sleep(600)}, "constraints": {"size": (0, 1)}}
threading.Thread(target=search, kwargs=slow, daemon=True).start()
inside.wait()
assert exit_code(search) == 0
""",
    "an evaluation ends its own child": """
opt = search(lambda params: exit_code(lambda: time.sleep(600), stop=True), 10)
assert [trial.values for trial in opt.trials] == [{"f": -signal.SIGTERM}] * 10
""",
    "a child outlives its killed run": """
def die(params):
    if not os.fork():
        os.close(theirs)
        os.read(ours, 1)  # until this script ends
    os.kill(os.getpid(), 9)

ours, theirs = os.pipe()
if not os.fork():
    search(die, journal=sys.argv[1])
os.wait()
assert any(time.sleep(0.05) or not search(journal=sys.argv[1]).pending for _ in range(100))
""",
}


@pytest.mark.parametrize("case", FORKS)
def test_a_fork_inherits_nothing_that_hangs_a_run(tmp_path, case):
    python("-c", FORKING + FORKS[case], tmp_path / "j")


def test_random_kills():
    arguments = ["--kills=16", "--budget=45", "--strategies", "cenas", "cmaes"]
    assert "16 kills: nothing lost" in python("-m", "benchmarks.reliability.kills", *arguments)


def test_reading_neither_waits_nor_writes(tmp_path):
    opt = reopen(path := tmp_path / "j")
    opt.add({"x": 3}, 3)
    with filelock.FileLock(f"{path}.lock"), open(path, "ab", buffering=0) as writer:
        writer.write(b'{"crc":"0123')  # in the middle of a line
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
        assert read_journal(path).best().params == opt.best().params == {"x": 3}
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_snapshot_stays_as_it_was(tmp_path):
    opt = reopen(tmp_path / "j")
    best, asked = opt.add({"x": 3}, 3), opt.ask()
    snapshot = opt.snapshot()
    opt.retract(best)
    opt.tell(asked, 9)
    assert [trial.status for trial in snapshot.trials] == ["done", "pending"]
    assert [trial.values for trial in (*snapshot.front, snapshot.knee)] == [{"f": 3}] * 2


def test_locked_keeps_other_writers_out_between_calls(tmp_path):
    opt, other = reopen(tmp_path / "j"), filelock.FileLock(tmp_path / "j.lock", blocking=False)
    with opt.locked():
        opt.add({"x": 3}, 3)
        with pytest.raises(filelock.Timeout):
            other.acquire()
    with other:
        assert len(read_journal(opt.path).trials) == 1


def test_a_long_wait_for_the_lock_is_explained(tmp_path, monkeypatch):
    opt = reopen(tmp_path / "j")
    monkeypatch.setattr(locks, "PATIENCE", 0.01)
    with filelock.FileLock(tmp_path / "j.lock"), ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(locks.warnings, "warn", lambda message, **_: pytest.fail(message))
        with pytest.raises(pytest.fail.Exception, match=r"still waiting for .*j\.lock"):
            pool.submit(opt.ask).result()


def test_only_the_trials_of_a_dead_run_are_taken_back(tmp_path):
    one, other = reopen(tmp_path / "j"), reopen(tmp_path / "j")
    by_hand = one.ask()
    with one.lease() as living, other.lease() as lease:
        held = living.ask(1)[0]
        assert [by_hand.id, held.id, lease.ask(1)[0].id] == [0, 1, 2]
    assert [trial.id for trial in other.ask_many(3)] == [1, 2, 3]
    assert sorted(file.name for file in tmp_path.iterdir() if "run" in file.name) == []


@pytest.mark.parametrize("budget", [60, 99])
def test_a_busy_run_seldom_looks_for_dead_ones_but_always_before_it_ends(tmp_path, monkeypatch, budget):
    one, other, looks = reopen(tmp_path / "j"), reopen(tmp_path / "j"), []
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    monkeypatch.setattr(locks.FileLocks, "is_present", lambda *_: looks.append(None) or len(looks) != 2)
    with one.lease() as dying, other.lease() as lease:
        dying.ask(1)
        assert [lease.ask(1, budget)[0].id for _ in range(60)] == [*range(1, 60), 0]
        assert len(looks) == 2
        with pytest.raises(Exhausted):
            lease.ask(1)


def test_a_run_that_holds_no_trial_ends_without_the_lock(tmp_path, monkeypatch):
    opt = reopen(tmp_path / "j")
    with opt.lease() as lease:
        opt.tell(lease.ask(1)[0], 1)
        monkeypatch.setattr(locks.FileLocks, "writer", lambda _: pytest.fail("it would wait for a suspended process"))
