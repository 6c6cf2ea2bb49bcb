"""The commands of docs/cli.md and docs/experiments.md are run as they stand."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cenas_core import read_journal
from cenas_core.cli import main
from cenas_core.cli.arguments import parser

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)


def blocks(page):
    """The language, the file's name if it has one, and the text."""
    return BLOCK.findall((ROOT / "docs" / page).read_text("utf-8"))


def cenas(line):
    program, *words = shlex.split(line)
    assert program == "cenas"
    return main(words)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_five_weeks_of_experiments(capsys):
    page = blocks("experiments.md")
    for (language, title, text), (following, _, shown) in zip(page, [*page[1:], ("", "", "")], strict=True):
        if title:
            if language == "csv" and Path(title).exists():  # the page fills in the very sheet that was asked
                asked, filled = (list(csv.reader(t.splitlines())) for t in (Path(title).read_text("utf-8"), text))
                assert asked[0] == filled[0] and [row[0] for row in asked] == [row[0] for row in filled]
            Path(title).write_text(text, "utf-8")
        for line in text.splitlines() if language == "sh" else ():
            code, printed = cenas(line), "".join(capsys.readouterr())
            assert code == (following == "text" and shown.startswith("cenas:")), printed
        if language == "sh" and following == "text" and line.startswith("cenas add"):  # no model has a say in these
            assert printed == shown
    assert [trial.status for trial in read_journal("lab.jsonl").trials] == ["done"] * 28
    with open("paint1.csv") as file:
        assert [sum(float(row[n]) for n in ("resin", "pigment", "water")) for row in csv.DictReader(file)] == [100] * 6


def test_the_command_page():
    shutil.copytree(ROOT / "examples/beam", ".", dirs_exist_ok=True)
    *scripts, _ = (text for language, _, text in blocks("cli.md") if language == "sh")
    assert [line for line in "".join(scripts).splitlines() if cenas(line)] == []
    trials = read_journal("beam.jsonl").trials
    assert [trial.status for trial in trials[19:27]] == [
        *("done", "failed", "pending", "done", "pending", "cancelled"),
        *("done", "done"),  # from earlier.csv
    ]
    assert trials[22].values == {"mass": 3.1, "sag": 2.4, "stress": 125}
    assert (trials[27].params["width"], trials[27].params["height"]) == (25, 60)


def test_the_job_array(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copytree(ROOT / "examples/beam", ".", dirs_exist_ok=True)
    tasks = [subprocess.Popen(["sh", "-c", blocks("cli.md")[-1][2]]) for _ in range(2)]
    assert [task.wait() for task in tasks] == [0, 0]
    assert [trial.status for trial in read_journal("beam.jsonl").trials] == ["done"] * 24


def test_the_page_has_every_command_and_option():
    text = (ROOT / "docs/cli.md").read_text("utf-8")
    commands = parser()._subparsers._group_actions[0].choices
    options = {
        action.option_strings[0] for sub in commands.values() for action in sub._actions if action.option_strings
    }
    assert [word for word in [*commands, *options - {"-h"}] if not re.search(rf"[ `]{word}[ `\n]", text)] == []
