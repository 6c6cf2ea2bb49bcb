"""`cenas add`: files as spreadsheets and Optuna save them."""

import csv
import io
from pathlib import Path

import optuna
import pytest

from cenas_core import Choice, Optimizer, read_journal
from cenas_core.cli import main
from cenas_core.cli.results import add_results

TOML = """\
objectives = { accuracy = "max", size = "min" }
strategy = "random"
[space]
lr = { type = "real", low = 0, high = 2 }
depth = { type = "integer", low = 2, high = 2000 }
solver = { type = "choice", values = ["sgd", "café", "-O2"] }
bias = { type = "choice", values = [true, false] }
shift = { type = "real", low = -5, high = 5, when = { solver = ["sgd"] } }
"""
HEAD = "lr,depth,solver,bias,shift,accuracy,size\n"
CLEAN = HEAD + "1.125,1500,sgd,true,-1.25,0.93,12500\n0.02,5,café,false,,0.875,1234.5\n"
EXPECTED = [
    ({"lr": 1.125, "depth": 1500, "solver": "sgd", "bias": True, "shift": -1.25}, {"accuracy": 0.93, "size": 12500}),
    ({"lr": 0.02, "depth": 5, "solver": "café", "bias": False}, {"accuracy": 0.875, "size": 1234.5}),
]
GERMAN = CLEAN.translate(str.maketrans(",.", ";,"))


@pytest.fixture
def add(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("search.toml").write_text(TOML, "utf-8")

    def call(content, *options, code=0):
        Path("r.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        capsys.readouterr()
        status = main(["add", "search.toml", "r.csv", *options])
        out, err = capsys.readouterr()
        assert status == code, err
        return err if code else out

    return call


def results():
    return [(trial.params, trial.values) for trial in read_journal("search.jsonl").trials]


SAVED = {
    "clean": CLEAN,
    "excel utf-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "german": GERMAN,
    "german thousands": "sep=;\n" + GERMAN.replace("1500", "1.500").replace("1234,5", "1.234,50 €"),
    "french thousands": GERMAN.replace("12500", "12\u202f500").replace("0,93", "93\xa0%"),
    "quoted decimal commas": "\n".join(",".join(f'"{c}"' for c in row.split(";")) for row in GERMAN.splitlines()),
    "formatted": CLEAN.replace("12500", '"12,500"').replace("0.875", "87.5%").replace("-1.25", "(1.25)"),
    "typed": CLEAN.replace(",", " , ").replace("true", "TRUE").replace("-1", "−1").replace("0.02", "2E-02"),
    "titles": "Runs of March; by lr,,\n\n" + CLEAN.replace("accuracy", "Accuracy") + ",,,\n# the end\n",
    "units": CLEAN.replace(HEAD, HEAD + "-,,,,mm,%,m2\n"),
    "joined files": CLEAN.replace("\n0.02", "\n\ufeff" + HEAD + "0.02"),
    "index and empty columns": "".join(f"{i or ''},{row},,\n" for i, row in enumerate(CLEAN.splitlines())),
    "ones and zeros": CLEAN.replace("true", "1").replace("false", "0"),
    "decomposed": CLEAN.replace("é", "e\u0301").replace(",,", ",n/a,").replace("1500", "1500.0"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_same_results_once(add, form):
    assert add(SAVED[form]) == "Added: 2." + " Rows of units: 1." * (form == "units") + "\n"
    assert results() == EXPECTED
    assert add(CLEAN) == "Added: 0. Already in the journal: 2.\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.875", "#DIV/0!"), "row 3, column 'accuracy': '#DIV/0!' is not a number"),
        (CLEAN.replace("0.875", ""), "row 3, column 'accuracy': there is no result"),
        (CLEAN.replace("0.875", "1.2.3"), "row 3, column 'accuracy'"),
        (CLEAN.replace("0.875", "10²"), "row 3, column 'accuracy'"),
        ("\n\n" + CLEAN.replace(",5,", ",5.5,"), "row 5, column 'depth'"),
        (CLEAN.replace("0.02", "3"), "row 3, column 'lr': 3.0 is outside"),
        (CLEAN.replace("café", "cafe"), "row 3, column 'solver': unknown value 'cafe'; did you mean 'café'"),
        (CLEAN.replace(",,", ",1,"), "row 3, column 'shift': leave it empty"),
        (CLEAN.replace("0.875", "0,875"), "row 3 has 8 cells"),
        (CLEAN.replace("café", '"café'), "row 3: a quotation mark"),
        (CLEAN.replace("size", "size (kB)"), "no column is named 'size'; is it 'size (kB)'"),
        (CLEAN.replace("size", "size,size"), "columns 7 and 8 both hold 'size'"),
        (f"run,{HEAD}1,1,5,café,true,,1,1\nAverage,1,5,café,true,,1,1\n", "row 3 is a summary"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08", "Save As"),
        ("", "empty"),
        (HEAD + "1\n" * 100_001, "limit of 100,000 rows"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_is_located_and_nothing_is_added(add, content, message):
    assert message in add(content, code=1)
    assert results() == []


def test_optunas_export_of_one_objective_with_a_constraint_and_a_choice_of_none(add):
    opt = Optimizer({"depth": Choice([None, 4])}, {"loss": "min"}, constraints={"heat": (None, 0)}, strategy="random")
    study = optuna.create_study()
    for depth in (None, 4):
        study.enqueue_trial({"depth": depth})
        (trial := study.ask()).suggest_categorical("depth", [None, 4])
        trial.set_constraint("heat", -1)
        study.tell(trial, 0.5)
    study.trials_dataframe().to_csv("r.csv")
    add_results(opt, Path("r.csv"), None, None)
    assert [(t.params["depth"], t.values) for t in opt.trials] == [(d, {"loss": 0.5, "heat": -1}) for d in (None, 4)]


def test_numbered_rows_that_are_not_yet_filled_in_are_left_out(add):
    add("".join(f"{i},{row}\n" for i, row in enumerate([*CLEAN.splitlines(), ",,,,,,"])))
    assert results() == EXPECTED


def test_an_encoding_can_be_given(add):
    add(GERMAN.encode("cp1252"), "--encoding", "cp1252")
    assert results() == EXPECTED


@pytest.mark.parametrize(("mark", "size"), [("point", 1.234), ("comma", 1234)])
def test_a_doubtful_number_is_not_guessed(add, mark, size):
    content = HEAD.replace(",", ";") + "1;5;café;true;;1;1.234\n"
    assert "row 2, column 'size': '1.234' may be 1.234 or 1234" in add(content, code=1)
    add(content, "--decimal", mark)
    assert results()[0][1]["size"] == size


def test_repeats_failures_and_retractions_are_each_added_once(add):
    content = CLEAN + CLEAN.splitlines()[2] + "\n1,9,café,true,,NaN,1\n"
    add(CLEAN)
    assert add(content) == "Added: 2. Failures among them: 1. Already in the journal: 2.\n"
    main(["retract", "search.toml", "0"])
    assert add(content).startswith("Added: 0.")
    assert [trial.status for trial in read_journal("search.jsonl").trials] == ["failed", "done", "done", "failed"]


@pytest.mark.parametrize(("wrong", "right"), [("0.875", "0.785"), ("0.875", "NaN"), ("0.02", "0.2")])
def test_a_corrected_cell_names_the_result_to_retract(add, wrong, right):
    add(CLEAN)
    summary, advice, pair = add(corrected := CLEAN.replace(wrong, right)).splitlines()
    assert summary.startswith("Added: 1.") and "cenas retract" in advice
    assert pair.startswith("  r.csv, row 3 and <Trial 1 done: accuracy=0.875")
    main(["retract", "search.toml", "1"])
    assert add(corrected) == "Added: 0. Already in the journal: 2.\n"
    assert add(HEAD + "1,9,café,true,,0.5,1\n" * 2) == "Added: 2.\n"  # new rows under an old name correct nothing


def test_an_exported_sheet_can_be_filled_in(add, capsys):
    add(CLEAN + "1,9,-O2,true,,0.5,1\n")
    main(["ask", "search.toml", "-n", "3"])
    capsys.readouterr()
    main(["trials", "search.toml", "--csv"])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    rows[3] |= {"accuracy": 0.7, "size": 3, "lr": f"{float(rows[3]['lr']):.15g}"}
    rows[4] |= {"status": "failed"}
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    assert "Results of pending trials among them: 2. Already in the journal: 3." in add(text.getvalue())
    trials = read_journal("search.jsonl").trials
    assert [trial.status for trial in trials[3:]] == ["done", "failed", "pending"]
    assert trials[3].values == {"accuracy": 0.7, "size": 3}


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("named", [False, True])
def test_optunas_export(add, named):
    def objective(trial):
        lr = trial.suggest_float("lr", 0, 2)
        if trial.number == 1:
            raise KeyError("before it has all its values")
        depth = trial.suggest_int("depth", 2, 2000)
        trial.suggest_categorical("bias", [True, False])
        if trial.suggest_categorical("solver", ["sgd", "café", "-O2"]) == "sgd":
            trial.suggest_float("shift", -5, 5)
        if trial.number in (2, 3):
            raise KeyError if trial.number == 2 else optuna.TrialPruned
        return (depth, lr) if named else (lr, depth)

    study = optuna.create_study(directions=["maximize", "minimize"], sampler=optuna.samplers.RandomSampler(0))
    if named:
        study.set_metric_names(["size", "accuracy"])
    study.optimize(objective, 20, catch=[KeyError])
    study.ask()
    assert add(study.trials_dataframe().to_csv()).startswith("Added: 18. Failures among them: 1.")
    kept = [trial for trial in study.trials[:20] if trial.number not in (1, 3)]
    values = [{"accuracy": t.params["lr"], "size": t.params["depth"]} if t.values else {} for t in kept]
    assert results() == [(trial.params, v) for trial, v in zip(kept, values, strict=True)]
