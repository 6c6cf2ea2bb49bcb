"""The `cenas` command: its loop by hand, search.toml, and what it prints."""

import csv
import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cenas_core import Choice, Linear, Optimizer, Real, Target, read_journal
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
        ("tell search.toml 0 accuracy= size=", "no outcome has a value"),
        ("tell search.toml 0 accuracy=1 size=1 --params depth=120", "depth: 120 is far outside 2 to 12"),
        ("tell search.toml 0 accuracy=1 size=1 --params solver=adm", "did you mean 'adam'"),
        ("tell search.toml 0 accuracy=1 size=1 --step 1", "needs steps"),
        ("ask search.toml --fixed dept=3", "did you mean 'depth'"),
        ("ask search.toml --fixed depth=30", "outside [2, 12]"),
        ("ask search.toml -o search.toml", "search.toml exists"),
        ("enqueue search.toml lr=0,01", "decimal point"),
        ("cancel search.toml", "give the ids"),
        ("cancel search.toml 0 1", "no trial 1"),
        ("retry search.toml 0", "is pending"),
        ("predict search.toml depth=3", "lack a value for"),
        ("recommend search.toml", "no trial is done"),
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
        ('"max"', "{ taget = 1 }", "did you mean 'target'"),
        ('"max"', '{ target = "1" }', "must be a number"),
        ("low = 2, ", "low = 2, guess = 40, ", "space.depth: guess (40) is outside"),
        ("seed = 1", "steps = 0", "steps must be from 1"),
        ("seed = 1", 'related = ["may.jsonl"]', "no journal at"),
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


def test_the_file_has_every_argument_of_the_optimizer(cenas):
    Optimizer({"a": Real(0, 1)}, {"v": "min"}, journal="may.jsonl").add({"a": 0.5}, 3)
    Path("s.toml").write_text("""
        objectives.v = { target = 50 }
        known.total = { linear = { a = 1, b = 2 }, constant = 0.5 }
        constraints.total = { low = 1.5, high = 1.5 }
        steps = 9
        related = ["may.jsonl"]
        space.a = { type = "real", low = 0, high = 1, step = 0.1, guess = 0.4 }
        space.b = { type = "real", low = 0, high = 1 }
        space.n = { type = "integer", low = 1, high = 10, step = 3 }
        space.c = { type = "choice", values = ["x", "y"], guess = "y" }
    """)
    asked = [json.loads(line)["params"] for line in cenas("ask s.toml -n 4").splitlines()]
    assert [p["a"] + 2 * p["b"] for p in asked] == pytest.approx([1] * 4)
    record = read_journal("s.jsonl")
    assert (record.steps, record.problem.objectives) == (9, {"v": Target(50)})
    assert record.problem.known == {"total": Linear({"a": 1, "b": 2}, 0.5)}
    variables = record.problem.space.variables
    assert (variables["a"], variables["n"].step, variables["c"].guess) == (Real(0, 1, step=0.1, guess=0.4), 3, "y")


def test_held_and_enqueued_variables(cenas):
    cenas("enqueue search.toml depth=4 solver=adam --repeats 2")
    asked = [json.loads(line)["params"] for line in cenas("ask search.toml -n 2").splitlines()]
    assert [(params["depth"], params["solver"]) for params in asked] == [(4, "adam")] * 2
    sheet = table(cenas("ask search.toml -n 2 --csv --fixed lr=0.01 depth=7"))
    assert [(row["id"], row["lr"], row["depth"], row["size"]) for row in sheet] == [(i, "0.01", "7", "") for i in "23"]


def test_info_that_would_spill_out_of_its_cell_stays_in_the_journal(cenas, capsys):
    cenas("ask search.toml")
    cenas(f"tell search.toml 0 accuracy=0.9 size=7 --info log={'x' * 40_000} --info rig=B")
    assert main(["trials", "search.toml", "-o", "all.csv"]) == 0
    assert "['log']" in capsys.readouterr().err
    [row] = table(Path("all.csv").read_text(encoding="utf-8-sig"))
    assert (row["log"], row["rig"]) == ("", "B")
    cenas("add search.toml all.csv --correct")
    assert len(read_journal("run.jsonl").trials[0].info["log"]) == 40_000


def test_telling_what_was_made_late_and_corrected(cenas):
    cenas("ask search.toml")
    cenas("tell search.toml 0 accuracy=9.3 size= --params depth=13 --seconds 4.5 --info rig=B")
    trial = (record := read_journal("run.jsonl")).trials[0]
    assert (trial.status, trial.missing, trial.params["depth"]) == ("done", ("size",), 13)
    assert "--correct" in cenas("tell search.toml 0 accuracy=0.93 size=7", 1)
    cenas("tell search.toml 0 size=7")
    assert "--correct" in cenas("tell search.toml 0 accuracy=0.93 size=7", 1)
    cenas("tell search.toml 0 accuracy=0.93 --correct")
    [row] = table(cenas("trials search.toml --csv"))
    assert [row[title] for title in ("accuracy", "size", "depth", "seconds", "rig")] == [
        "0.93",
        "7.0",
        "13",
        "4.5",
        "B",
    ]
    assert len(record.trials) == 1


def test_reporting_steps_by_hand(cenas):
    Path("search.toml").write_text("steps = 3\n" + TOML, "utf-8")
    cenas("ask search.toml")
    assert cenas("tell search.toml 0 accuracy=0.5 --step 1") == "continue\n"
    cenas("trials search.toml -o all.csv")
    assert cenas("add search.toml all.csv").startswith("Added: 0.")  # a report is not a result
    assert cenas("tell search.toml 0 accuracy=0.8 size=2 --step 3") == "done\n"
    assert read_journal("run.jsonl").trials[0].curve == {1: {"accuracy": 0.5}, 3: {"accuracy": 0.8, "size": 2}}


def test_cancel_and_retry(cenas):
    cenas("ask search.toml -n 5")
    cenas("fail search.toml 0 timeout: no result after 5 s")
    cenas("fail search.toml 1 it buckled")
    cenas("cancel search.toml 2")
    assert "trial 0 again" in cenas("retry search.toml --timed-out")
    assert json.loads(cenas("ask search.toml"))["id"] == 0
    assert cenas("cancel search.toml --pending") == "Cancelled: trials 0, 3, 4.\n"
    assert "trial 1 again" in cenas("retry search.toml --failed")
    assert [row["id"] for row in table(cenas("trials search.toml --csv --status cancelled"))] == list("0234")


def parabola(noise):
    """A search whose true optimum is 10 at x = 0.5. With noise, x = 0.3 has the best reading by luck."""
    Path("s.toml").write_text('objectives.y = "max"\nspace.x = { type = "real", low = 0, high = 1 }')
    opt, rng = Optimizer({"x": Real(0, 1)}, {"y": "max"}, journal="s.jsonl"), random.Random(0)
    for i in range(41):
        opt.add({"x": i / 40}, 10 - 20 * (i / 40 - 0.5) ** 2 + noise * (4 if i == 12 else rng.gauss(0, 1)))


def test_noisy_results_lead_with_the_recommendation(cenas):
    parabola(noise=0.5)
    [best], [recommended] = table(cenas("front s.toml --csv")), table(cenas("recommend s.jsonl --csv"))
    assert float(best["x"]) == 0.3 and abs(float(recommended["x"]) - 0.5) < 0.15
    assert 9 < float(recommended["y_low"]) < float(recommended["y_high"]) < float(best["y"])
    lead = cenas("front s.toml").split("\n\n")[0]
    assert "noisy" in lead and lead.endswith(cenas("recommend s.toml").rstrip())


def test_predictions(cenas):
    parabola(noise=0)
    assert cenas("front s.toml").startswith("id ")
    assert float(cenas("predict s.toml x=0.26").splitlines()[1].split()[1]) == pytest.approx(8.848, abs=0.02)
    Path("plans.csv").write_text("X (mm);y\n0,26;\n0,81;\n")
    rows = table(cenas("predict s.jsonl plans.csv --csv"))
    assert [float(row["y_mean"]) for row in rows] == pytest.approx([8.848, 8.078], abs=0.02)


def test_a_watched_report_follows_the_journal(cenas, monkeypatch):
    pages = []

    def sleep(seconds):
        pages.append(Path("report.html").read_text("utf-8"))
        if len(pages) > 1:
            raise KeyboardInterrupt
        main(["fail", "search.toml", "0", "the mesh tore"])

    cenas("ask search.toml")
    monkeypatch.setattr("cenas_core.cli.commands.reading.sleep", sleep)
    cenas("report search.toml --watch")
    assert ["the mesh tore" in page for page in pages] == [False, True]


def test_an_empty_front_says_why(cenas, capsys):
    cenas("ask search.toml")
    cenas("tell search.toml 0 accuracy=1 size=1 --params depth=12")
    assert main(["front", "search.toml"]) == 0 and "load" in capsys.readouterr().err


def test_an_exhausted_space_has_its_own_exit_code(cenas):
    Path("s.toml").write_text('objectives.y = "min"\nspace.n = { type = "integer", low = 1, high = 2 }')
    assert len(cenas("ask s.toml -n 5").splitlines()) == 2
    assert "each of the 2 points" in cenas("ask s.toml", 3)


def test_text_never_becomes_a_formula(cenas):
    texts = [("a;=1", 2), "a,=1", "=1+1", "+A1", "-O2", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1", 'a;"=1']
    opt = Optimizer({"=c": Choice(texts), "x": Real(-2, -1)}, {"@y": "min"}, strategy="random", journal="j.jsonl")
    for text in texts:
        opt.add({"=c": text, "x": -1.5}, -3, {"=k": ["a;=1"], "by": "@me"})
    opt.fail(opt.ask(), '=HYPERLINK("x")')
    assert table(cenas("trials j.jsonl --csv"))[0]["x"] == "-1.5"
    assert table(cenas("trials j.jsonl --csv --decimal comma"), ";")[0]["x"] == "-1,5"
    for line in ("front j.jsonl --csv", "trials j.jsonl --csv", "trials j.jsonl --csv --decimal comma"):
        text = cenas(line)
        for delimiter in ",;\t":
            cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
            assert [c for c in cells if re.match(r"\s*[=+@-]", c) and not re.fullmatch(r"[-\d.,]+", c)] == []


@pytest.mark.parametrize(
    ("line", "absent"),
    [
        ("--help", "numpy"),
        ("tell search.toml 0 accuracy=1 size=1", "scipy._lib._util"),
        ("trials search.toml", "scipy._lib._util"),
    ],
)
def test_quick_commands_import_little(cenas, line, absent):
    """SciPy alone is quick to import. Each of its subpackages is slow, and loads `_lib._util`."""
    Path("search.toml").write_text(TOML.replace('strategy = "random"', ""), "utf-8")
    cenas("ask search.toml")
    command = [sys.executable, "-X", "importtime", "-m", "cenas_core.cli", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "argparse" in modules and not modules & {absent, "sklearn", "plotly", "pandas", "urllib.request"}
