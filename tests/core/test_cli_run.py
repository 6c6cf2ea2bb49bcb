"""`cenas run`, with real programs."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from cenas_core import Failed, Result, read_journal
from cenas_core.cli import main
from cenas_core.cli.program import Command, read_output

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
    trials = run(script, "--budget 8 --workers 2 --timeout 1.5")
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
    ],
)
def test_the_last_result_counts_and_never_an_earlier_one(tmp_path, printed, values):
    (log := tmp_path / "stdout.log").write_bytes(b"\xff\n" + printed.encode())
    outcome = read_output(log, ["y"])
    assert isinstance(outcome, Failed) if values is None else isinstance(outcome, Result) and outcome.values == values
