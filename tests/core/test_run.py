"""`run`, with evaluations that raise, crash and hang, and with drivers that are stopped and killed."""

import ctypes
import errno
import functools
import multiprocessing.connection
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from cenas_core import Failed, Integer, Lost, Optimizer, Real, Result, read_journal, run


def line(journal=None, size=100):
    """Asks x = 0, 1, 2 ... in turn."""
    opt = Optimizer({"x": Integer(0, size - 1)}, {"f": "min"}, strategy="random", seed=0, journal=journal)
    for x in range(min(size, 30)):
        opt.enqueue({"x": x})
    return opt


def statuses(record):
    return "".join(trial.status[0] for trial in record.trials)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class Scripted:
    """Ends its oldest trial at each wait."""

    def __init__(self, answer, capacity=1):
        self.answer, self.capacity, self.held, self.submitted, self.closed = answer, capacity, [], [], 0

    def submit(self, trial):
        self.held.append(trial)
        self.submitted.append(trial.id)
        assert len(self.held) <= self.capacity

    def wait(self):
        yield (trial := self.held.pop(0)), self.answer(trial)

    def close(self):
        self.closed += 1


def test_the_budget_counts_the_whole_journal(tmp_path, capsys):
    seen = []
    for budget in (3, 5, 5):
        run(line(tmp_path / "j"), lambda p: seen.append(p["x"]) or Result(-p["x"], {"n": len(seen)}), budget)
    assert seen == [0, 1, 2, 3, 4]
    assert read_journal(tmp_path / "j").best().info == {"n": 5}
    assert capsys.readouterr().err.count("Nothing is left to do") == 1


def test_the_bar_shows_the_best_feasible_values_and_the_failures(capsys):
    opt = Optimizer({"x": Real(0, 1)}, {"gain": "max", "cost": "min"}, constraints={"heat": (0, 1)}, strategy="random")
    opt.add({"x": 0}, [7, 9, 0])
    results = iter([[5, 2, 1], [99, 0, 2], Failed("bad"), [float("nan"), 0, 0]])
    run(opt, lambda p: next(results), 5)
    assert "5/5" in (last := capsys.readouterr().err.split("\r")[-1])
    assert "2 failed, best gain=7, cost=2" in last


def test_a_used_up_space_is_a_normal_end_and_trials_asked_by_hand_are_left(capsys):
    opt = line(size=6)
    opt.ask()
    run(opt, evaluator := Scripted(lambda trial: 1, capacity=4), 50)
    assert (statuses(opt), evaluator.closed) == ("pddddd", 1)
    assert "each of the 6 points" in (said := capsys.readouterr().err)
    assert "Trials [0] were asked outside a run" in said


def test_no_trial_starts_after_the_time_limit(monkeypatch):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def answer(trial):
        clock[0] += 4
        return 1

    run(opt := line(), Scripted(answer, capacity=2), time_limit=10)
    assert statuses(opt) == "dddd"  # started at 0, 0, 4 and 8


def test_a_lost_trial_is_tried_three_times():
    evaluator = Scripted(lambda t: Lost("node gone") if t.id == 1 or evaluator.submitted == [0] else 1)
    run(opt := line(), evaluator, 3)
    assert (evaluator.submitted, statuses(opt)) == ([0, 0, 1, 1, 1, 2], "dfd")
    assert opt.trials[1].error == "lost 3 times: node gone"


def test_an_exception_or_a_malformed_result_costs_one_trial():
    run(opt := line(), lambda p: [None, 1, {"g": 1}][p["x"]], 4)
    assert statuses(opt) == "fdff"
    assert "evaluate returned None" in opt.trials[0].error
    assert "unknown outcome 'g'" in opt.trials[2].error
    assert opt.trials[3].error.startswith("Traceback")
    assert opt.trials[3].error.endswith("IndexError: list index out of range\n")


@pytest.mark.parametrize(("earlier", "budget", "stopped"), [(0, 3, "ppp"), (0, 20, "p" * 8), (2, 20, "dd" + "p" * 8)])
def test_first_trials_that_all_raise_are_released(tmp_path, earlier, budget, stopped):
    run(line(tmp_path / "j"), lambda p: 1, earlier)
    with pytest.raises(RuntimeError, match=r"(?s)all raised.*Traceback.*KeyError: 'typo'"):
        run(line(tmp_path / "j"), lambda p: p["typo"], budget)
    assert statuses(read_journal(tmp_path / "j")) == stopped
    run(opt := line(tmp_path / "j"), lambda p: p["x"], budget)
    assert [trial.values["f"] for trial in opt.trials[earlier:]] == list(range(earlier, budget))


def test_a_function_that_has_worked_may_raise_any_number_of_times():
    run(opt := line(), lambda p: 1 / (p["x"] == 0), 20)
    assert statuses(opt) == "d" + "f" * 19


def test_quick_errors_do_not_condemn_a_function_whose_good_trials_are_slow():
    evaluator = Scripted(lambda trial: Failed("no", raised=True) if trial.id else 1, capacity=2)
    evaluator.wait = lambda: [(trial := evaluator.held.pop(), evaluator.answer(trial))]  # trial 0 ends last
    run(opt := line(), evaluator, 20)
    assert statuses(opt) == "d" + "f" * 19


def test_a_result_is_not_lost_to_its_info_or_silently_to_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("cenas_core.storage.journal.MAX_LINE", 1000)
    with pytest.warns(UserWarning, match="kept without its info"):
        run(opt := line(tmp_path / "j"), lambda p: Result(7, {"log": "x" * 1000}), 1)
    assert opt.best().values == {"f": 7}

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    opt.tell = full
    with pytest.raises(OSError, match=r"trial 1 ended with Result\(values=0.125"):
        run(opt, lambda p: 0.125, 2)


def test_a_trial_that_someone_fails_meanwhile_does_not_stop_the_run():
    opt = line()
    with pytest.warns(UserWarning, match="trial 1 ended with .* already failed"):
        run(opt, lambda p: (p["x"] == 1 and opt.fail(1)) or 1, 3)
    assert statuses(opt) == "dfd"


def test_a_signal_while_recording_waits_and_finished_work_is_collected(request):
    opt, handler = line(), signal.default_int_handler
    request.addfinalizer(functools.partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler)))
    tell = opt.tell
    opt.tell = lambda trial, *result, **_: (trial.id or signal.raise_signal(signal.SIGINT), tell(trial, *result))
    evaluator = Scripted(lambda trial: 1, capacity=3)
    evaluator.close = lambda: [(evaluator.held[0], Result(2))]
    with pytest.raises(KeyboardInterrupt):
        run(opt, evaluator, 9)
    assert (statuses(opt), opt.ask().id, signal.getsignal(signal.SIGINT)) == ("ddp", 2, handler)


def catching(number):
    try:  # as scikit-learn's networks do
        signal.raise_signal(number)
    except BaseException:
        return 0.5


def converting(number):
    try:
        signal.raise_signal(number)
    except BaseException as error:
        raise RuntimeError("training was interrupted") from error


def handling(number):
    before = signal.signal(number, lambda *_: None)
    signal.raise_signal(number)
    signal.signal(number, before)
    return 0.5


@pytest.mark.parametrize("swallow", [catching, converting, handling])
@pytest.mark.parametrize(("number", "interrupt"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_an_interrupt_that_the_evaluation_swallows_leaves_no_result(swallow, number, interrupt, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(functools.partial(signal.signal, signal.SIGINT, before))
    with pytest.raises(interrupt):
        run(opt := line(), lambda p: swallow(number) if p["x"] == 1 else 1, 5)
    assert (statuses(opt), opt.ask().id, signal.set_wakeup_fd(-1)) == ("dp", 1, -1)


def test_a_full_disk_names_every_result_that_it_costs(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def wait():
        monkeypatch.setattr("cenas_core.storage.journal.Journal.append", full)
        return [(trial, trial.id + 0.125) for trial in evaluator.held[:2]]

    evaluator = Scripted(None, capacity=4)
    evaluator.wait, evaluator.close = wait, lambda: [(evaluator.held[2], 2.125)]
    with pytest.raises(OSError, match="No space") as caught:
        run(line(tmp_path / "j"), evaluator, 9)
    assert [note.partition(",")[0] for note in caught.value.__notes__] == [
        f"trial {id} ended with Result(values={id}.125" for id in range(3)
    ]


def test_seconds_and_missing_measurements_are_recorded():
    opt = Optimizer({"x": Real(0, 1)}, {"f": "min", "g": "min"}, strategy="random")
    answers = iter([{"f": 1, "g": None}, Failed("bad")])
    run(opt, lambda p: time.sleep(0.02) or next(answers), 2)
    assert (opt.trials[0].values, opt.trials[0].missing) == ({"f": 1}, ("g",))
    assert all(trial.seconds >= 0.02 for trial in opt.trials)


def test_run_works_outside_the_main_thread():
    thread = threading.Thread(target=run, args=(opt := line(), lambda p: 1, 2))
    thread.start()
    thread.join()
    assert statuses(opt) == "dd"


def test_each_way_to_die_costs_one_trial_and_leaves_no_process(tmp_path):
    def evaluate(params):
        x = params["x"]
        bare = {"env": {}} if x == 8 else {}  # its worker is alive until the end, and leads to it
        child = os.fork() if x == 1 else subprocess.Popen(["/bin/sleep", "600"], start_new_session=x != 6, **bare).pid
        if not child:
            time.sleep(600)
        (tmp_path / f"{child}.pid").touch()
        if x == 1:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if x == 2:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            ctypes.PyDLL(None).sleep(600)  # without letting go of the GIL
        if x == 3 or (x == 4 and not (tmp_path / "once").exists()):
            (tmp_path / ("once" if x == 4 else "always")).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sys.exit(3) if x == 5 else (lambda: 0) if x == 6 else (i for i in "") if x == 7 else x

    before = psutil.Process().children()
    run(opt := line(), evaluate, 9, workers=2, timeout=2)
    assert statuses(opt) == "dfffdfffd"
    reasons = {1: "SIGSEGV", 2: "timeout", 3: "out of memory", 5: "exited with code 3", 6: "number", 7: "number"}
    assert all(reason in opt.trials[x].error for x, reason in reasons.items())
    assert set(psutil.Process().children()) <= set(before)
    pids = [int(file.stem) for file in tmp_path.glob("*.pid")]
    assert len(pids) == 12
    until(lambda: all(map(gone, pids)))


def test_a_worker_that_dies_halfway_through_its_answer_is_not_waited_for():
    def evaluate(params):
        def cut(pipe, message):
            os.write(pipe.fileno(), message[:10])
            os.kill(os.getpid(), signal.SIGUSR1)

        if not os.fork():  # as a data loader does
            time.sleep(600)
        multiprocessing.connection.Connection._send = cut
        return 1

    run(opt := line(), evaluate, 1, workers=1)
    assert "SIGUSR1" in opt.trials[0].error


def test_workers_run_side_by_side_and_share_the_cores(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)

    def evaluate(params):
        import threadpoolctl

        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return Result(1, {"threads": [*threads, int(os.environ["OMP_NUM_THREADS"])]})

    run(opt := line(), evaluate, 6, workers=2, timeout=60)
    assert len(list(tmp_path.iterdir())) == 2
    assert {threads for trial in opt.trials for threads in trial.info["threads"]} == {1}


def test_a_function_that_a_worker_cannot_load_blames_no_trial():
    class Unloadable:
        def __call__(self, params):
            return 1

        def __reduce__(self):
            return __import__, ("a_module_that_is_missing",)

    with pytest.raises(RuntimeError, match=r"(?s)could not load evaluate.*a_module_that_is_missing"):
        run(opt := line(), Unloadable(), 5, workers=1)
    assert (statuses(opt), opt.ask().id) == ("p", 0)


SCRIPT = """
import os, pathlib, signal, subprocess, sys, time
from cenas_core import Integer, Optimizer, run

def evaluate(params):  # in __main__ with no guard, as in a notebook
    if params["x"] >= 3:
        if sys.argv[1] == "workers":
            subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path(f"{os.getpid()}.pid").touch()
        if sys.argv[1] == "die":
            os.kill(os.getpid(), 9)
        time.sleep(600)
    return params["x"]

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
opt = Optimizer({"x": Integer(0, 99)}, {"f": "min"}, strategy="random", seed=0, journal="j")
for x in range(30):
    opt.enqueue({"x": x})
run(opt, lambda params: evaluate(params), 6, workers=2 if sys.argv[1] == "workers" else None)
"""


@pytest.mark.parametrize(
    ("mode", "number", "code"),
    [("workers", "SIGINT", -2), ("workers", "SIGTERM", 143), ("workers", "SIGKILL", -9), ("alone", "SIGTERM", 143)],
)
def test_a_stopped_driver_leaves_its_results_and_no_process(tmp_path, mode, number, code):
    (tmp_path / "search.py").write_text(SCRIPT)
    command = [sys.executable, "search.py", mode]
    with subprocess.Popen(command, cwd=tmp_path, process_group=0) as driver:
        try:
            until(lambda: len(list(tmp_path.glob("*.pid"))) == (2 if mode == "workers" else 1))
            family = [child.pid for child in psutil.Process(driver.pid).children(recursive=True)]
            os.killpg(driver.pid, getattr(signal, number))  # as a terminal does
            assert driver.wait(60) == code
        finally:
            driver.kill()
    until(lambda: all(map(gone, family)))
    assert statuses(read_journal(tmp_path / "j")).rstrip("p") == "ddd"
    run(opt := line(tmp_path / "j"), lambda p: p["x"], 6)
    assert [trial.values["f"] for trial in opt.trials] == [0, 1, 2, 3, 4, 5]


def test_a_point_that_kills_the_run_itself_is_given_up(tmp_path):
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", SCRIPT, "die"], cwd=tmp_path).returncode == -9
    run(opt := line(tmp_path / "j"), lambda p: 1, 6)
    assert (statuses(opt), opt.trials[3].error) == ("dddfdd", "lost 3 times: the run that held it died")
    assert list(tmp_path.glob("j.run-*")) == []
