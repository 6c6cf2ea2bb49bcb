"""`cenas add`: files as spreadsheets and Optuna save them."""

from pathlib import Path

import optuna
import pytest

from cenas_core import Choice, Optimizer, Real, read_journal
from cenas_core.cli import main
from cenas_core.cli.sheets.add import Options, add_sheet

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
    "french thousands": GERMAN.replace("12500", "12\u202f500"),
    "quoted decimal commas": "\n".join(",".join(f'"{c}"' for c in row.split(";")) for row in GERMAN.splitlines()),
    "thousands": CLEAN.replace("12500", '"12,500"').replace("1234.5", '"$1,234.50"'),
    "percentages": CLEAN.replace("0.93", "93%").replace("0.875", "87.5 %"),
    "units in the header": CLEAN.replace("size", "Size (kB)").replace("shift", "Shift [°C]").replace("lr", "lr / s"),
    "units in the cells too": CLEAN.replace("size", "size (kB)").replace("12500", "12500 kB"),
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
        (CLEAN.replace("0.02", ""), "row 3, column 'lr': the setting is missing"),
        (CLEAN.replace("0.875", "87.5%"), "row 3, column 'accuracy': it has a % sign, unlike row 2"),
        (CLEAN.replace("0.875", '"0,875"'), "row 2, column 'lr': '1.125' may be 1.125 or 1125, since row 2 has"),
        (CLEAN.replace("12500", '"12,500"'), "row 2, column 'size': '12,500' may be 12500 or 12.5"),
        (GERMAN.replace("1,125", "1.125"), "row 2, column 'lr': '1.125' may be 1.125 or 1125, since row 2 has"),
        (CLEAN.replace("-1.25", "(1.25)"), "if it is negative, write -1.25"),
        (CLEAN.replace("0.875,1234.5", "0,875,"), "row 3: it has 8 cells"),
        (HEAD + "1 g,5 m,,,,1 g,2 g\n" + CLEAN.removeprefix(HEAD), "row 2, column 'lr': '1 g' is not a number"),
        (CLEAN.replace("0.875", "1.2.3"), "row 3, column 'accuracy'"),
        (CLEAN.replace("0.875", "10²"), "row 3, column 'accuracy'"),
        ("\n\n" + CLEAN.replace(",5,", ",5.5,"), "row 5, column 'depth'"),
        (CLEAN.replace("0.02", "20"), "row 3, column 'lr': 20 is far outside 0 to 2"),
        (CLEAN.replace("café", "cafe"), "row 3, column 'solver': unknown value 'cafe'; did you mean 'café'"),
        (CLEAN.replace(",,", ",1,"), "row 3, column 'shift': leave it empty"),
        (CLEAN.replace("0.875", "0,875"), "row 3: it has 8 cells"),
        (CLEAN.replace("café", '"café'), "row 3: a quotation mark"),
        (CLEAN.replace("size", "file size"), "no column is named 'size'; is it 'file size'"),
        (CLEAN.replace("size", "size,size"), "columns 7 and 8 both hold 'size'"),
        (f"run,{HEAD}1,1,5,café,true,,1,1\nAverage,1,5,café,true,,1,1\n", "row 3: this is a summary"),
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


def test_all_mistakes_are_named_at_once(add):
    rows = [
        "1,5,adam,true,,0.5,1",
        "1,6,adam,true,,0.5,1",
        "1,7,café,true,,?,1",
        "90,8,café,true,,1,1",
        "1,9,café,,,1,1",
    ]
    assert add(HEAD + "\n".join(rows), code=1).splitlines()[1:5] == [
        "  rows 2, 3, column 'solver': unknown value 'adam'; use one of ['sgd', 'café', '-O2']",
        "  row 4, column 'accuracy': '?' is not a number",
        "  row 5, column 'lr': 90 is far outside 0 to 2; is it a typing mistake?",
        "  row 6, column 'bias': the setting is missing",
    ]


def test_a_column_can_be_named(add):
    add(CLEAN.replace("size", "Größe"), "--column", "size=Größe")
    assert results() == EXPECTED


def test_names_that_differ_only_in_case_keep_their_columns(tmp_path):
    opt = Optimizer({"T": Real(0, 9), "t": Real(0, 9)}, {"y": "min"}, strategy="random")
    (path := tmp_path / "r.csv").write_text("t (h),T (K),Y\n1,2,3\n")
    add_sheet(opt, path, Options())
    assert opt.trials[0].params == {"T": 2, "t": 1}


def test_a_sheet_longer_than_a_line_of_the_journal(tmp_path, monkeypatch):
    monkeypatch.setattr("cenas_core.storage.journal.MAX_LINE", 2**16)
    names = [f"concentration_of_additive_number_{i}" for i in range(30)]
    opt = Optimizer(dict.fromkeys(names, Real(0, 200)), {"y": "min"}, strategy="random", journal=tmp_path / "j.jsonl")
    (path := tmp_path / "r.csv").write_text(
        "\n".join([",".join([*names, "y"]), *(f"{i}," * 30 + "1" for i in range(200))])
    )
    assert add_sheet(opt, path, Options()) == "Added: 200."
    assert read_journal(opt.path).trials[-1].params == dict.fromkeys(names, 199)


def test_optunas_export_of_one_objective_with_a_constraint_and_a_choice_of_none(add):
    opt = Optimizer({"depth": Choice([None, 4])}, {"loss": "min"}, constraints={"heat": (None, 0)}, strategy="random")
    study = optuna.create_study()
    for depth in (None, 4):
        study.enqueue_trial({"depth": depth})
        (trial := study.ask()).suggest_categorical("depth", [None, 4])
        trial.set_constraint("heat", -1)
        study.tell(trial, 0.5)
    study.trials_dataframe().to_csv("r.csv")
    add_sheet(opt, Path("r.csv"), Options())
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
    assert add(content).startswith("Added: 2. Failures among them: 1. Already in the journal: 2.\n")
    main(["retract", "search.toml", "0"])
    assert add(content).startswith("Added: 0.")
    assert [trial.status for trial in read_journal("search.jsonl").trials] == ["failed", "done", "done", "failed"]


@pytest.mark.parametrize("steps", [None, 3])
def test_optunas_pruned_trials_are_kept_as_stopped(tmp_path, steps):
    study = optuna.create_study()
    for losses in ([0.9, 0.6, 0.5], [2.0, 1.8]):
        (trial := study.ask()).suggest_float("x", 0, 1)
        for epoch, loss in enumerate(losses):
            trial.report(loss, epoch)
        study.tell(trial, 0.5) if len(losses) == 3 else study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    study.trials_dataframe(("value", "params", "state", "intermediate_values")).to_csv(path := tmp_path / "r.csv")
    opt = Optimizer({"x": Real(0, 1)}, {"loss": "min"}, steps=steps, strategy="random")
    add_sheet(opt, path, Options())
    done, pruned = opt.trials
    assert (pruned.status, pruned.latest, opt.front()) == ("stopped", {"loss": 1.8}, [done])
    assert pruned.curve == ({1: {"loss": 2.0}, 2: {"loss": 1.8}} if steps else {})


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
    content, columns = study.trials_dataframe().to_csv(), ["--column", "accuracy=values_0", "size=values_1"]
    if not named:
        assert "--column accuracy=values_0 --column size=values_1" in add(content, code=1)
    summary = add(content, *([] if named else columns))
    assert summary.startswith("Added: 19. Failures among them: 1. Stopped early among them: 1.")
    assert add(content, *([] if named else columns)).startswith("Added: 0.")
    kept = [trial for trial in study.trials[:20] if trial.number != 1]
    values = [{"accuracy": t.params["lr"], "size": t.params["depth"]} if t.values else {} for t in kept]
    assert results() == [(trial.params, v) for trial, v in zip(kept, values, strict=True)]
