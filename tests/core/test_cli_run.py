"""`cenas run`, with real programs."""

import json
import math
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import cenas_core
from cenas_core import Failed, Optimizer, Real, Result, read_journal
from cenas_core.cli import main
from cenas_core.cli.program import Command, Program
from cenas_core.cli.program_output import Output

TEXTS = ["a b", "$(touch hit); `touch hit`", "{id}", "'\"*"]
TOML = f"""\
objectives.y = "min"
strategy = "random"
space.x = {{ type = "real", low = -1, high = 1 }}
space.text = {{ type = "choice", values = {json.dumps(TEXTS)} }}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("search.toml").write_text(TOML)

    def call(script, options, code=0):
        Path("sim").write_text(f"#!/bin/sh\n{script}\n")
        Path("sim").chmod(0o755)
        program = ["./sim", "{id}", "{x}", "{text}", "{dir}"]
        assert main(["run", "search.toml", *options.split(), "--", *program]) == code
        return read_journal("search.jsonl").trials

    return call


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_values_arrive_untouched_as_arguments_and_as_a_file(run):
    script = 'printf %s "$3" > "$4/text"; echo working >&2; echo "{\\"y\\": $2, \\"cells\\": 7}"; echo bye'
    trials = run(script, "--budget 24 --workers 3")
    assert len(trials) == 24 and not Path("hit").exists()
    for trial in trials:
        folder = Path(trial.info["dir"])
        assert trial.values == {"y": trial.params["x"]} and trial.info["cells"] == 7
        assert (folder / "text").read_text() == trial.params["text"]
        assert json.loads((folder / "params.json").read_text()) == trial.params
        assert (folder / "stderr.log").read_text() == "working\n"
    assert [len(run(script, f"--budget {budget}")) for budget in (24, 26)] == [24, 26]


def test_workers_run_at_the_same_time(run):
    script = "touch up$1; until [ -e up0 -a -e up1 -a -e up2 ]; do sleep 0.01; done; echo 1"
    assert [trial.status for trial in run(script, "--budget 3 --workers 3 --timeout 30")] == ["done"] * 3


def test_every_way_of_ending(run):
    script = """case $1 in
        1) echo '{"y": 1}'; echo "mesh failed" >&2; exit 3;;
        2) if [ -e "$4/checkpoint" ]; then echo 2; else touch "$4/checkpoint"; echo '{"y": 9}'; exit 75; fi;;
        3) exit 75;;
        4) sleep 600 & echo $! > child; wait;;
        5) echo '{"error": "too hot"}'; exit 1;;
        6) kill -SEGV $$;;
        7) echo '{"y": "good"}';;
        *) echo 0;;
    esac"""
    trials = run(script, "--budget 8 --workers 2 --timeout 1")
    assert [trial.values for trial in trials if trial.status == "done"] == [{"y": 0}, {"y": 2}]
    reasons = {1: "code 3: mesh failed", 3: "lost 3 times", 4: "timeout", 5: "too hot", 6: "SIGSEGV", 7: "be a number"}
    for id, reason in reasons.items():
        assert reason in trials[id].error.splitlines()[-1]
    assert gone(int(Path("child").read_text()))


def test_a_broken_program_spends_no_budget(run, capsys):
    assert {trial.status for trial in run("echo no licence >&2; exit 2", "--budget 50", code=1)} == {"pending"}
    message = capsys.readouterr().err
    assert "no licence" in message and '{"error"' in message and "Failed(" not in message
    assert main(["run", "search.toml", "--", "./absent"]) == 1
    assert "cannot start './absent'" in capsys.readouterr().err
    assert [trial.status for trial in run("echo 1", "--budget 10")] == ["done"] * 10


def test_a_run_with_nothing_but_bad_points_says_why(run, capsys):
    assert main(["run", "search.toml", "--budget", "3", "--", "echo", '{"error": "too hot at {x}"}']) == 1
    message = capsys.readouterr().err
    assert "all 3 failed. The last was trial 2: too hot" in message and "gives the program ['text']" in message


def test_a_new_journal_gets_new_folders(run):
    first = run("echo 1", "--budget 1")[0].info["dir"]
    Path("search.jsonl").unlink()
    assert run("echo 1", "--budget 1")[0].info["dir"] != first


def test_ctrl_c_stops_the_programs_and_keeps_their_trials(run):
    program = ["sh", "-c", "echo $$ > p; mv p pid; exec sleep 600"]
    start = "import signal, sys; signal.signal(2, signal.default_int_handler); from cenas_core.cli import main"
    with subprocess.Popen(
        [sys.executable, "-c", f"{start}; sys.exit(main())", "run", "search.toml", "--", *program]
    ) as p:
        while not Path("pid").exists() and p.poll() is None:
            time.sleep(0.02)
        p.send_signal(signal.SIGINT)
    assert p.returncode == 130 and gone(int(Path("pid").read_text()))
    assert [trial.status for trial in run("echo 1", "--budget 1")] == ["done"]


@pytest.mark.parametrize(
    ("words", "filled"),
    [
        ("--x {x} --on={on} {x}/{x}", "--x|-1e-05|--on=true|-1e-05/-1e-05"),
        ("--m {m} --m={m} m={m} last", "last"),
        ("{m} {x}", "|-1e-05"),
        ('{"a":{x}} ${x} {{x}} {} {1..3} s/{foo}/', '{"a":-1e-05}|${x}|{x}|{}|{1..3}|s/{foo}/'),
    ],
)
def test_placeholders(words, filled):
    assert "|".join(Command(words.split(), ["x", "on", "m"]).fill({"x": -1e-5, "on": True})) == filled


@pytest.mark.parametrize("word", ["{dept}", "--depth={dept}", "run-{Depth}.cfg"])
def test_a_misspelt_placeholder_is_refused(word):
    with pytest.raises(ValueError, match="did you mean 'depth'"):
        Command([word], ["depth"])


@pytest.mark.parametrize(
    ("printed", "values"),
    [
        ('{"y": 1}\n{"y": 2}\n{"log": "bye"}\n100\n', {"y": 2}),
        ('10%\r90%\r{"y": -.5}', {"y": -0.5}),
        ('{"y": inf, "note": ".5 nan"}\r\n', {"y": float("inf")}),
        ("working\n1e-3\n\n", 0.001),
        ('{"y": 1, "error": null}', {"y": 1}),
        ("{\"y\": 1}\n{'y': 2}\n", None),
        ('{"y": 1}\n{"y": ', None),
        ('{"y": 1}\n{"error": "diverged"}', None),
        ("12\ndone\n", None),
        ("", None),
        ('{"y": 1}\ntesting... [{3}] {"y": 2} done\n', {"y": 2}),
        ('{"y": 1}\n\x1b[2K{"y": 3}{"y": 2}\x1b[0m\n', {"y": 2}),
        pytest.param('{"y": 1}\n{"curve": [' + "0.5, " * 300_000 + '0], "y": 2}\n', {"y": 2}, id="long"),
        ('{"y": 1}\n{', None),
        ('{"y": 1}\n{"curve": [1, 2\nbye\n', None),
        ('{"y": 1}\n{"test": {"y": 2}, "y', None),
        ('{"y": 1}\n{\n  "y": 2\n}\n', None),
        ('{"y": 1}\n{ y: 2 }\n', None),
    ],
)
@pytest.mark.parametrize("chunk", [7, 2**16])
def test_the_last_result_counts_and_never_an_earlier_one(printed, values, chunk):
    outcome = read(b"\xff\n" + printed.encode(), ["y"], max(chunk, len(printed) // 100))
    assert isinstance(outcome, Failed) if values is None else isinstance(outcome, Result) and outcome.values == values


def read(printed, outcomes, chunk=100):
    output = Output(outcomes, stepped=False)
    for start in range(0, len(printed), chunk):
        assert output.feed(printed[start : start + chunk]) == []
    output.feed(b"")
    return output.result()


def test_a_line_past_the_limit_is_no_result(monkeypatch):
    monkeypatch.setattr("cenas_core.cli.program_output.MAX_LINE", 1000)
    assert "a line of over" in read(b'{"y": 1}\n{"log": "' + b"x" * 5000 + b'", "y": 2}\n', ["y"]).reason


def test_null_is_a_missing_measurement_and_step_is_only_info_without_steps():
    assert read(b'{"y": 1, "z": null, "step": 3}', ["y", "z"]) == Result({"y": 1, "z": None}, {"step": 3})
    assert math.isnan(read(b'{"y": null}', ["y"]).values["y"])
    assert read(b'{"y": 1}', ["y", "z"]).raised


def test_a_program_that_can_write_no_file_still_gives_its_result(run):
    [trial] = run("""echo '{"y": 9}'; trap '' XFSZ; ulimit -f 0; echo '{"y": 1}'""", "--budget 1")
    assert trial.values == {"y": 1}


def test_daemons_serve_later_trials_and_end_with_the_run(run):
    daemon = "import os, time; os.setsid(); open('up', 'w').write(str(os.getpid())); time.sleep(600)"
    script = f"""[ $1 = 0 ] && ({sys.executable} -Sc "{daemon}" > /dev/null &)
        until [ -s up ]; do sleep 0.01; done; kill -0 $(cat up) && echo 1"""
    assert [trial.status for trial in run(script, "--budget 2")] == ["done"] * 2
    assert gone(int(Path("up").read_text()))


def test_a_formula_is_a_placeholder(run):
    Path("search.toml").write_text(TOML + "known.rest = { linear = { x = -1 }, constant = 1 }\n")
    assert main(["run", "search.toml", "--budget", "2", "--", "echo", "{rest}"]) == 0
    for trial in read_journal("search.jsonl").trials:
        assert trial.values["y"] == pytest.approx(1 - trial.params["x"], rel=1e-14)


def test_a_timeout_that_every_trial_exceeds_spends_no_budget(run, capsys):
    assert {trial.status for trial in run("sleep 600", "--budget 50 --timeout 0.02", code=1)} == {"pending"}
    assert "Raise the timeout" in capsys.readouterr().err


def test_reports_stops_and_the_end_of_a_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cenas_core.cli.program.GRACE", 0.5)
    monkeypatch.setattr("cenas_core.stopping.StoppingRule.should_stop", lambda self, id: id in (1, 2))
    script = r"""report() { echo "epoch $1: {\"step\": $1, \"y\": $2}"; }
    case $0 in
        0) report 1 9; report 3 8; sleep 0.1; touch saved; echo '{"y": 7, "model": "m"}';;
        1) (trap 'sleep 0.1; touch cleaned; exit' TERM; report 1 9; while :; do sleep 0.01; done); :;;
        2) trap '' TERM; report 1 9; report 2 8; echo $$ > deaf; sleep 600;;
        3) report 1 9; report 2 8; report 2 8;;
        4) report 3 9; report 4 8; sleep 600;;
    esac"""
    opt = Optimizer({"x": Real(0, 1)}, {"y": "min"}, steps=3, strategy="random", journal="j")
    cenas_core.run(opt, Program(["sh", "-c", script, "{id}"], opt, 1, None), 4, progress=False)
    ends = [(trial.status, list(trial.curve), trial.latest["y"]) for trial in opt.trials]
    assert ends[:4] == [("done", [1, 3], 7), ("stopped", [1], 9), ("stopped", [1], 9), ("done", [1, 2], 8)]
    assert ends[4:] == [("done", [3], 9)]
    assert Path("saved").exists() and Path("cleaned").exists() and gone(int(Path("deaf").read_text()))
    assert opt.trials[0].info["model"] == "m" and all("dir" in trial.info and trial.seconds for trial in opt.trials)
