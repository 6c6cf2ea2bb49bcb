"""Sheets that go out, are filled in by hand, and come back again and again."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cenas_core import Optimizer, Real, read_journal
from cenas_core.cli import main
from cenas_core.cli.sheets.add import Options, add_sheet
from cenas_core.cli.sheets.typos import odd_results

TOML = """\
objectives = { yield = "max", purity = "max" }
strategy = "random"
seed = 0
space.temp = { type = "real", low = 20, high = 90 }
space.loading = { type = "real", low = 0.5, high = 2.5 }
"""
HEAD = "temp,loading,yield,purity\n"
USUAL = HEAD + "30,1,60,91\n40,1,71,92\n50,1,83,95\n60,1,77,90\n"


class Lab:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, command, *words, code=0):
        status = main([command, "s.toml", *map(str, words)])
        out, err = self._capsys.readouterr()
        assert status == code, err
        return err if code else out

    def sheet(self, *words):
        return list(csv.DictReader(io.StringIO(self(*words, "--csv"))))

    def add(self, rows, *options, name="week.csv", code=0):
        if not isinstance(rows, str):
            writer = csv.DictWriter(text := io.StringIO(), rows[0])
            writer.writeheader()
            writer.writerows(rows)
            rows = text.getvalue()
        Path(name).write_bytes(rows.encode())
        before = Path("s.jsonl").read_bytes()
        said = self("add", name, *options, code=code)
        if code:
            assert Path("s.jsonl").read_bytes() == before
        else:  # whatever was added, adding it again changes nothing
            after = Path("s.jsonl").read_bytes()
            self("add", name)
            assert Path("s.jsonl").read_bytes() == after
        return said

    @property
    def trials(self):
        return read_journal("s.jsonl").trials

    @property
    def results(self):
        return [(trial.status, trial.values.get("yield"), trial.values.get("purity")) for trial in self.trials]


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(TOML)
    (lab := Lab(capsys))("ask", "-n", 0)
    return lab


def test_a_sheet_is_filled_in_bit_by_bit(lab):
    rows = lab.sheet("ask", "-n", 5)
    asked = [trial.params for trial in lab.trials]
    assert list(rows[0]) == ["id", "temp", "loading", "yield", "purity", "status", "comment"]
    assert "Still pending: trials 0-4." in lab.add(rows)
    rows[0] |= {"temp": "56", "loading": "0.498", "yield": "80", "comment": "cloudy"}
    rows[1] |= {"temp": "", "loading": f"{asked[1]['loading']:.10g}", "yield": "70", "purity": "92"}
    rows[2] |= {"temp": "33", "status": "Failed"}
    rows[3] |= {"status": "cancelled"}
    assert "purity is still missing in row 2" in lab.add(rows)
    assert lab.results == [
        ("done", 80, None),
        ("done", 70, 92),
        *((s, None, None) for s in ("failed", "cancelled", "pending")),
    ]
    assert [t.params for t in lab.trials[:3]] == [{"temp": 56, "loading": 0.498}, asked[1], asked[2] | {"temp": 33}]
    older = [dict(row) for row in rows]
    rows[0] |= {"purity": "91"}
    rows[1] |= {"temp": f"{asked[1]['temp']:.1f}", "loading": f"{asked[1]['loading']:.2f}"}
    rows[2] |= {"status": "", "yield": "61", "purity": "88"}  # it worked at the second attempt
    rows[3] |= {"status": "", "yield": "62"}  # and this one was run after all
    lab.add(rows[::-1])
    expected = [("done", 80, 91), ("done", 70, 92), ("done", 61, 88), ("done", 62, None), ("pending", None, None)]
    assert lab.results == expected and lab.trials[0].info["comment"] == "cloudy"
    lab.add(older, name="backup.csv")
    assert lab.results == expected


def test_a_sheet_with_decimal_commas_comes_back(lab):
    lab("ask", "-n", 2, "--decimal", "comma", "-o", "week.csv")
    asked = [trial.params for trial in lab.trials]
    lab.add(Path("week.csv").read_text().replace(";;;;", ";80,125;91,5;;"))
    assert lab.results == [("done", 80.125, 91.5)] * 2 and [trial.params for trial in lab.trials] == asked
    assert "week.csv exists" in lab("ask", "-o", "week.csv", code=1) and len(lab.trials) == 2


def test_ids_and_results_are_enough(lab):
    lab("ask", "-n", 2)
    assert "is it 'Temperature'" in lab.add("id,Temperature,yield\n1,56,80\n", code=1)
    lab.add("id,yield\n1,80\n")
    lab.add("ID,Purity (%)\n1.0,91%\n", name="hplc.csv")
    assert lab.results == [("pending", None, None), ("done", 80, 91)]
    assert "no trial has the id '7'" in lab.add("id,yield\n7,80\n", code=1)
    assert "row 3: row 2 has the same id" in lab.add("id,yield\n0,80\n0,81\n", code=1)


def test_the_users_own_numbering_closes_no_trial(lab):
    lab("ask", "-n", 3)
    rows = "id," + HEAD + "".join(f"{i},{20 + i},2.5,{60 + i},90\n" for i in range(1, 6))
    assert "not this search's" in lab.add(rows)
    assert [trial.status for trial in lab.trials] == ["pending"] * 3 + ["done"] * 5
    assert lab.add(rows + "6,26,2.5,66,90\n").startswith("Added: 1.")


def test_an_id_that_was_dragged_down_is_not_the_later_trial_of_that_id(lab):
    rows = [row | {"yield": "70", "purity": "90"} for row in lab.sheet("ask", "-n", 3)]
    rows.append(rows[0] | {"id": "4", "temp": "45", "purity": ""})
    lab.add(rows)
    lab("ask", "-n", 2)
    rows[3]["purity"] = "93"
    lab.add(rows)
    assert lab.results[3:] == [("done", 70, 93), ("pending", None, None), ("pending", None, None)]


def test_a_row_without_an_id_finds_its_trial_though_rounded(lab):
    rows = lab.sheet("ask", "-n", 3)
    lab.add(HEAD + "".join(f"{float(r['temp']):.5g},{float(r['loading']):.5g},7{r['id']},90\n" for r in rows[::-1]))
    assert lab.results == [("done", 70, 90), ("done", 71, 90), ("done", 72, 90)]


def test_an_export_that_a_spreadsheet_shortened_is_nothing_new(lab):
    lab("ask", "-n", 3)
    lab("tell", 0, "yield=80.123456789012", "purity=")
    lab("tell", 1, "yield=1", "purity=2")
    lab("retract", 1)
    lab("fail", 2)
    rows = lab.sheet("trials")
    rows[0] |= {"yield": "80.1235", "temp": f"{float(rows[0]['temp']):.4g}"}
    assert lab.add(rows) == "Added: 0. Already in the journal: 3.\n"


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize(("wrong", "right"), [("71", "72"), ("71", "NaN"), ("40", "45")])
@pytest.mark.parametrize("name", ["week.csv", "week-v2.csv"])
def test_a_corrected_cell_replaces_the_wrong_one(lab, ids, wrong, right, name):
    sheet = USUAL
    if ids:
        lab("ask", "-n", 4)
        sheet = "".join(f"{id},{line}\n" for id, line in zip(["id", *range(4)], USUAL.splitlines(), strict=True))
    lab.add(sheet)
    said = lab.add(corrected := sheet.replace(wrong, right), name=name, code=1)
    assert "row 3: it differs from trial 1" in said and "--correct" in said
    assert "Corrected: 1." in lab.add(corrected, "--correct", name=name)
    _, trial, _, _ = lab.trials
    expected = {"72": (40, 72), "NaN": (40, None), "45": (45, 71)}[right]
    assert (trial.params["temp"], trial.values.get("yield")) == expected


def test_repeats_are_told_from_corrections(lab):
    lab.add(USUAL)
    lab.add(USUAL + "30,1,62,91\n")  # the earlier row is still there
    assert "repeated in row 2" in lab.add(
        HEAD + "30,1,64,91\n70,2,75,93\n", name="next.csv"
    )  # a control in a new batch
    assert "--repeat" in lab.add(HEAD + "30,1,66,91\n", name="one.csv", code=1)
    lab.add(HEAD + "30,1,66,91\n", "--repeat", name="one.csv")
    assert [trial.values["yield"] for trial in lab.trials if trial.params["temp"] == 30] == [60, 62, 64, 66]


def test_a_retracted_result_returns_only_if_it_is_changed(lab):
    rows = [row | {"yield": "70", "purity": "90"} for row in lab.sheet("ask", "-n", 2)]
    lab.add(rows)
    lab("retract", 0)
    rows[1]["status"] = "retracted"
    lab.add(rows)
    assert [trial.retracted for trial in lab.trials] == [True, True]
    rows[0]["yield"] = rows[1]["yield"] = "75"
    assert "row 3: it is marked as retracted" in lab.add(rows, code=1)
    lab.add(rows[:1])
    assert lab.results[0] == ("done", 75, 90)


def test_no_measured_number_is_lost(lab):
    said = lab.add("temp,loading,yield,purity,status,\n30,1,61,NaN,,\n40,1,62,,failed,\n50,1,63,90,,7.5\n")
    assert "failed rows 2, 3 are kept as notes" in said
    assert [t.info.get("yield") for t in lab.trials] == [61, 62, None] and lab.trials[2].info["column 6"] == "7.5"
    assert "has a result" in lab.add("temp,loading,yield,purity,status\n70,1,64,,cancelled\n", code=1)
    assert "failed row 2 are kept" in lab.add("id,yield,purity,status\n1,62,88,failed\n")
    assert lab.trials[1].info["purity"] == 88
    lab.add(HEAD + "50,1,63,\n")  # a blank erases nothing
    assert lab.results[2:] == [("done", 63, 90)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("70,1,921,90", "row 6, column 'yield': 921 is far from the other results, 60 to 83"),
        ("70,1,80,9.2", "row 6, column 'purity': 9.2 is far from the other results, 90 to 95"),
        ("560,1,80,90", "row 6, column 'temp': 560 is far outside 20 to 90"),
    ],
)
def test_a_likely_typing_mistake_is_named_until_the_user_insists(lab, row, message):
    assert message in lab.add(USUAL + row, code=1)
    lab.add(USUAL)
    assert message in lab.add(USUAL + row, code=1)
    assert lab.add(USUAL + row, "--force").startswith("Added: 1.")


def test_a_percent_sign_that_earlier_weeks_lacked_is_named(lab):
    lab.add(HEAD + "30,1,12,91\n")
    assert "a % sign makes 80% into 0.8" in lab.add(HEAD + "40,1,80%,92\n", code=1)


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        ([60, 75, 83, 921], [921]),
        ([5, 20, 41, 60, 83, 921], [921]),
        ([-60, -75, -83, -921], [-921]),
        ([*range(60, 84, 3), 921, 788], [788, 921]),
        ([60, 75, 83, 0.71], [0.71]),
        ([60, 75, 83, 8.3], []),  # a poor result
        ([60, 75, 83, 0], []),
        ([80, 81, 82, 95], []),
        ([60, 75, 83, 1e9], []),  # a penalty
        ([60, 75, 83, 921.0384756], []),  # nobody typed it
        ([0.01, 0.1, 1, 10, 100, 1000], []),
        ([60, 921], []),
    ],
)
def test_which_results_are_odd(values, odd):
    assert sorted(odd_results(values, [])) == odd


def test_results_stay_after_a_range_is_narrowed(lab):
    rows = [row | {"yield": "70", "purity": "90"} for row in lab.sheet("ask", "-n", 6)]
    Path("s.toml").write_text(TOML.replace("low = 20, high = 90", "low = 50, high = 55"))
    assert "outside the bounds" in lab.add(rows)
    assert [trial.params["temp"] for trial in lab.trials] == [float(row["temp"]) for row in rows]


CELLS = st.sampled_from(["", "1", "2"])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from("12"), CELLS, CELLS), min_size=1, max_size=6), st.randoms())
def test_filling_in_the_blanks_of_repeats_ends_as_the_full_sheet_would(tmp_path_factory, rows, random):
    opt = Optimizer({"x": Real(0, 9)}, {"a": "min", "b": "min"}, strategy="random")
    path = tmp_path_factory.getbasetemp() / "repeats.csv"
    full = [(x, a or random.choice("12"), b or random.choice("12")) for x, a, b in rows]
    for sheet in (rows, rows, random.sample(full, len(full)), rows):
        path.write_text("x,a,b\n" + "\n".join(map(",".join, sheet)))
        add_sheet(opt, path, Options())
    held = [(trial.params["x"], trial.values["a"], trial.values["b"]) for trial in opt.trials]
    assert sorted(held) == sorted(tuple(map(float, row)) for row in full)


def test_a_note_is_corrected_and_one_in_another_encoding_is_named(lab):
    Path("week.csv").write_bytes("temp,loading,yield,purity,by\n30,1,60,91,Zoë\n".encode("cp1252"))
    assert "--encoding cp1252 --correct" in lab("add", "week.csv")
    assert "Corrected: 1" in lab("add", "week.csv", "--encoding", "cp1252", "--correct")
    assert [(t.info["by"], t.values["yield"]) for t in read_journal("s.jsonl").trials] == [("Zoë", 60)]
    assert "Corrected" not in lab("add", "week.csv", "--encoding", "cp1252", "--correct")


def test_settings_that_break_a_formulas_limit_are_named(lab, capsys):
    Path("s.toml").write_text(TOML + "known.sum.linear = { temp = 1, loading = 1 }\nconstraints.sum.high = 55\n")
    assert "limit on sum, which is 61 in row 5" in lab.add(USUAL)
    assert main(["predict", "s.toml", "temp=70", "loading=1"]) == 0
    assert "break the limit on sum" in capsys.readouterr().err
