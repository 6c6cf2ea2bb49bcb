"""The `cenas` command: its loop by hand, search.toml, and what it prints."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cenas_core import Choice, Optimizer, Real, read_journal
from cenas_core.cli import main

TOML = """\
journal = "run.jsonl"  # größe
objectives = { accuracy = "max", size = "min" }
known.load = { linear = { depth = 1, lr = 50 } }
constraints.load = { high = 10 }
strategy = "random"
seed = 1

[space]
lr = { type = "real", low = 1e-5, high = 1e-1, log = true }
depth = { type = "integer", low = 2, high = 12 }
solver = { type = "choice", values = ["sgd", "adam"] }
"""


@pytest.fixture
def cenas(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("search.toml").write_text(TOML, "utf-8")

    def call(line, code=0):
        status = main(line.split())
        out, err = capsys.readouterr()
        assert status == code, err
        return err if code else out

    return call


def table(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def test_a_search_by_hand(cenas):
    asked = [json.loads(line) for line in cenas("ask search.toml -n 6").splitlines()]
    assert [trial["id"] for trial in asked] == list(range(6))
    assert all(t["params"]["depth"] + 50 * t["params"]["lr"] <= 10 for t in asked)
    cenas("tell search.toml 0 accuracy=0.9 size=10 --info by=Ada")
    cenas("tell search.toml 1 size=5 accuracy=-1e-3")
    cenas("tell search.toml 2 accuracy=0.8 size=20")
    cenas("fail search.toml 3 out of memory")
    cenas("release search.toml 4")
    assert json.loads(cenas("ask search.toml")) == asked[4]
    front = table(cenas("front search.toml --csv"))
    assert [row["id"] for row in front] == ["0", "1"]
    assert float(front[0]["lr"]) == asked[0]["params"]["lr"]
    assert float(front[0]["load"]) == asked[0]["params"]["depth"] + 50 * asked[0]["params"]["lr"]
    cenas("retract search.toml 0 bad mesh")
    assert [line.split()[0] for line in cenas("front run.jsonl").splitlines()] == ["id", "2", "1"]
    assert [row["id"] for row in table(cenas("trials run.jsonl --status pending --csv"))] == ["4", "5"]
    trials = read_journal("run.jsonl").trials
    assert (trials[0].info, trials[0].error, trials[3].error) == ({"by": "Ada"}, "bad mesh", "out of memory")
    assert cenas("report run.jsonl -o out/r.html").strip() == str(Path("out/r.html"))
    assert "out of memory" in Path("out/r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tell search.toml 0 acuracy=1 size=1", "did you mean 'accuracy'"),
        ("tell search.toml 0 accuracy=1", "lacks ['size']"),
        ("tell search.toml 0 accuracy=0,9 size=1", "decimal point"),
        ("tell search.toml 0 accuracy=1 accuracy=2 size=1", "twice"),
        ("tell search.toml 0 accuracy 1", "NAME=VALUE"),
        ("tell search.toml 7 accuracy=1 size=1", "no trial 7"),
        ("ask search.toml -n -1", "from 0 to"),
        ("ask run.jsonl", "is a journal"),
        ("front serch.toml", "serch.toml: No such file"),
        ("report search.toml -o run.jsonl", ".html"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cenas, line, message):
    cenas("ask search.toml")
    before = Path("run.jsonl").read_bytes()
    assert message in cenas(line, 1)
    assert Path("run.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("objectives", "objetives", "did you mean 'objectives'"),
        ("log = true", "lgo = true", "space.lr: unknown key 'lgo'; did you mean 'log'"),
        ("log = true", 'log = "false"', "true or false"),
        ("log = true", "log = True", "lower case"),
        ('type = "real"', 'tpye = "real"', "did you mean 'type'"),
        ('"integer"', '"int"', "did you mean 'integer'"),
        ("low = 2, ", "", "space.depth: 'low' is missing"),
        ("low = 2", "low = 20", "space.depth: low (20) is above"),
        ("high = 10", "hihg = 10", "constraints.load: unknown key 'hihg'; did you mean 'high'"),
        ("depth = 1,", "dept = 1,", "known.load: unknown variable 'dept'; did you mean 'depth'"),
        ("depth = 1,", "solver = 1,", "not all numbers"),
        ('"max"', '"maximize"', "objectives.accuracy"),
        ('"max"', "“max”", "straight quotes"),
        ('"run.jsonl"', r'"runs\new.jsonl"', "with / between folders"),
        ('"random"', '{ name = "nsga2", populaton_size = 4 }', "did you mean 'population_size'"),
        ("seed = 1\n\n[space]", "[space]\nseed = 1", "above the first [section]"),
        ("\nlr =", "\nmodel.lr =", "a name with a dot takes quotes"),
        ('["sgd", "adam"]', "[2024-01-01]", "cannot be a choice"),
        ("seed = 1", "seed = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_the_settings_is_named(cenas, old, new, message):
    Path("search.toml").write_text(TOML.replace(old, new), "utf-8")
    assert message in cenas("ask search.toml", 1)
    assert not Path("run.jsonl").exists()


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_settings_as_editors_save_them(cenas, encoding, end):
    Path("elsewhere").mkdir()
    Path("elsewhere/search.toml").write_text(TOML, encoding, newline=end)
    assert cenas("ask elsewhere/search.toml") == cenas("ask search.toml")
    assert Path("elsewhere/run.jsonl").exists()


def test_a_value_in_another_encoding_is_refused(cenas):
    Path("search.toml").write_text(TOML.replace("adam", "café"), "cp1252")
    assert "not UTF-8" in cenas("ask search.toml", 1)


def test_reading_applies_an_edited_limit_and_writes_nothing(cenas):
    assert cenas("front search.toml") == "" and not Path("run.jsonl").exists()
    cenas("ask search.toml -n 2")
    cenas("tell search.toml 0 accuracy=0.9 size=10")
    cenas("tell search.toml 1 accuracy=0.8 size=5")
    before = Path("run.jsonl").read_bytes()
    Path("search.toml").write_text("constraints.size = { high = 6 }\n" + TOML, "utf-8")
    assert [row["id"] for row in table(cenas("front search.toml --csv"))] == ["1"]
    assert Path("run.jsonl").read_bytes() == before


def test_telling_leaves_the_strategy_as_it_was(cenas):
    Path("search.toml").write_text(TOML.replace('"random"', '{ name = "nsga2", population_size = 4 }'), "utf-8")
    for id in range(4):
        cenas("ask search.toml")
        cenas(f"tell search.toml {id} accuracy=1 size={id}")
    assert Path("run.jsonl").read_text().count('"declare"') == 1
    assert [len(batch.trials) for batch in read_journal("run.jsonl").batches] == [4]


def test_an_exhausted_space_has_its_own_exit_code(cenas):
    Path("s.toml").write_text('objectives.y = "min"\nspace.n = { type = "integer", low = 1, high = 2 }')
    assert len(cenas("ask s.toml -n 5").splitlines()) == 2
    assert "each of the 2 points" in cenas("ask s.toml", 3)


def test_text_never_becomes_a_formula(cenas):
    texts = ["=1+1", "+A1", "-O2", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1", 'a;"=1']
    opt = Optimizer({"=c": Choice(texts), "x": Real(-2, -1)}, {"@y": "min"}, strategy="random", journal="j.jsonl")
    for text in texts:
        opt.add({"=c": text, "x": -1.5}, -3)
    opt.fail(opt.ask(), '=HYPERLINK("x")')
    for command in ("front", "trials"):
        text = cenas(f"{command} j.jsonl --csv")
        assert table(text)[0]["x"] == "-1.5"
        for delimiter in ",;\t":
            cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
            assert {
                cell for cell in cells if re.match(r"\s*[=+@-]", cell) and not re.fullmatch(r"[-\d.]+", cell)
            } == set()


@pytest.mark.parametrize(
    ("line", "absent"),
    [("--help", "numpy"), ("tell search.toml 0 accuracy=1 size=1", "scipy"), ("front search.toml", "scipy")],
)
def test_quick_commands_import_little(cenas, line, absent):
    Path("search.toml").write_text(TOML.replace('strategy = "random"', ""), "utf-8")
    cenas("ask search.toml")
    command = [sys.executable, "-X", "importtime", "-m", "cenas_core.cli", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "argparse" in modules and not modules & {
        absent,
        "sklearn",
        "plotly",
        "pandas",
        "urllib.request",
        "numpy.random",
    }
