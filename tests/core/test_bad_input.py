"""A mistake raises an error that says what to do, and changes nothing. Odd but valid input simply works."""

import enum
import math
import shutil
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cenas_core import NSGA2, Choice, Integer, Optimizer, Real, read_journal, run

X, F = {"x": Real(0, 1)}, {"f": "min"}
SPACE = {"x": Real(0, 1), "solver": Choice(["sgd", "adam"]), "momentum": Real(0, 1, when={"solver": "sgd"})}
POINT = {"x": 0.5, "solver": "adam"}
DECLARATIONS = {
    "swap them": lambda: Real(2, 1),
    "needs low > 0": lambda: Real(0, 1, log=True),
    "must be finite": lambda: Real(0, math.inf),
    "must be a number": lambda: Real("0", 1),
    "not a whole number": lambda: Integer(0, 1.5),
    r"beyond ±2\*\*51": lambda: Integer(0, 2**53 + 1),
    r"beyond 2\*\*44": lambda: Integer(1, 2**50, log=True),
    "at least one value": lambda: Choice([]),
    "takes a list": lambda: Choice("abc"),
    "listed twice": lambda: Choice([1, 1.0]),
    "choose among names": lambda: Choice([len]),
    "enums too": lambda: Choice(enum.StrEnum("Solver", "sgd adam")),
    "limit of 10000 values": lambda: Choice(range(10**15)),
    "when= lists more": lambda: Real(0, 1, when={"n": range(10**15)}),
    "needs 1 to 1000": lambda: Optimizer(dict.fromkeys(map(str, range(1001)), Real(0, 1)), F),
    "limit of 16": lambda: Optimizer(X, dict.fromkeys(map(str, range(17)), "min")),
    "1001 outcomes": lambda: Optimizer(X, F, constraints=dict.fromkeys(map(str, range(1000)), (0, 1))),
    "Real, Integer or Choice": lambda: Optimizer({"x": (0, 1)}, F),
    "'min' or 'max'": lambda: Optimizer(X, {"f": "minimize"}),
    "mapping by name": lambda: Optimizer(X, ["f"]),
    "both a variable and an outcome": lambda: Optimizer(X, {"x": "min"}),
    "no value meets": lambda: Optimizer(X, F, constraints={"g": (2, 1)}),
    r"must be \(low, high\)": lambda: Optimizer(X, F, constraints={"g": 3}),
    "function of params": lambda: Optimizer(X, F, known={"g": 3}),
    "did you mean 'solver'": lambda: Optimizer(SPACE | {"y": Real(0, 1, when={"solvr": ["sgd"]})}, F),
    "circle": lambda: Optimizer({"a": Choice([1], when={"b": [1]}), "b": Choice([1], when={"a": [1]})}, F),
    "did you mean 'nsga2'": lambda: Optimizer(X, F, strategy="nsga"),
    "give an instance": lambda: Optimizer(X, F, strategy=NSGA2),
    "seed must be at least 0": lambda: Optimizer(X, F, seed=-1),
}
CALLS = {
    "did you mean 'loss'": lambda opt: opt.tell(1, {"los": 1, "time": 1}),
    r"lacks \['time'\]": lambda opt: opt.tell(1, {"loss": 1}),
    "has 3 values; give 2": lambda opt: opt.tell(1, [1, 2, 3]),
    "has 1 values; give 2": lambda opt: opt.tell(1, 1.0),
    "'time' must be a number": lambda opt: opt.tell(1, [1, "2"]),
    "must be a number, not None": lambda opt: opt.tell(1, None),
    r"not 1j": lambda opt: opt.tell(1, [1j, 1]),
    "too large for a float": lambda opt: opt.tell(1, [10**400, 1]),
    "leave it out": lambda opt: opt.tell(1, {"loss": 1, "time": 1, "size": 1}),
    "info must be a mapping": lambda opt: opt.tell(1, [1, 2], "model.pt"),
    "over the limit of 64 MiB": lambda opt: opt.tell(1, [1, 2], {"blob": "x" * 2**26}),
    "already done; to correct it, retract": lambda opt: opt.tell(0, [1, 2]),
    "no trial 2": lambda opt: opt.tell(2, [1, 2]),
    "no trial -1": lambda opt: opt.fail(-1),
    "or its id, not True": lambda opt: opt.tell(True, [1, 2]),
    r"add\(\) takes params": lambda opt: opt.tell(POINT, [1, 2]),
    "another optimizer": lambda opt: opt.tell(Optimizer(X, F, strategy="random").ask_many(2)[1], [1, 2]),
    "no result to retract": lambda opt: opt.retract(1),
    "already done": lambda opt: opt.release(0),
    "'x': 2.0 is outside": lambda opt: opt.enqueue(POINT | {"x": 2}),
    "lack a value for 'momentum'": lambda opt: opt.add(POINT | {"solver": "sgd"}, [1, 2]),
    "leave 'momentum' out": lambda opt: opt.add(POINT | {"momentum": 0}, [1, 2]),
    "cannot go together": lambda opt: opt.enqueue(POINT | {"momentum": 0}),
    "'lion' is not one of": lambda opt: opt.enqueue(POINT | {"solver": "lion"}),
    "add_many takes": lambda opt: opt.add_many([POINT]),
    "repeats must be from 0 to 100000": lambda opt: opt.enqueue(POINT, 10**12),
    "n must be from 0 to 100000": lambda opt: opt.ask_many(10**12),
    "n must be a whole number": lambda opt: opt.ask_many(2.5),
    "several objectives": lambda opt: opt.best(),
    "one finite value for each": lambda opt: opt.hypervolume([1]),
    "budget must be a whole number": lambda opt: run(opt, len, budget="9"),
    "workers must be from 1": lambda opt: run(opt, len, 9, workers=-1),
    "time_limit must be a number of seconds": lambda opt: run(opt, len, time_limit=math.nan),
    "timeout=0": lambda opt: run(opt, len, 9, timeout=0),
    "evaluate must be a function": lambda opt: run(opt, 9),
    "run takes an Optimizer": lambda opt: run(len, opt),
    "cannot be sent to a worker": lambda opt: run(opt, lambda p: opt.trials, 9, workers=2),
}


@pytest.mark.parametrize("message", DECLARATIONS)
def test_a_wrong_declaration(message):
    with pytest.raises((TypeError, ValueError), match=message):
        DECLARATIONS[message]()


def test_a_wrong_call_changes_nothing(tmp_path):
    path, known = tmp_path / "run.jsonl", {"size": lambda p: p["x"]}
    opt = Optimizer(SPACE, {"loss": "min", "time": "min"}, known=known, strategy="random", journal=path)
    opt.tell(opt.ask_many(2)[0], [1, 2])
    before = path.read_bytes()
    for message, call in CALLS.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call(opt)
        assert path.read_bytes() == before, message
    opt.tell(1, [3, 4])
    assert [trial.status for trial in opt.trials] == ["done", "done"]


def test_a_trial_of_a_copied_journal_is_refused(tmp_path):
    opt = Optimizer(X, F, strategy="random", seed=0, journal=tmp_path / "a")
    copy = Optimizer(X, F, strategy="random", seed=1, journal=shutil.copy(tmp_path / "a", tmp_path / "b"))
    opt.ask()
    with pytest.raises(ValueError, match="a copy of this journal"):
        opt.tell(copy.ask(), 1)


def test_numbers_of_every_library(tmp_path):
    import pandas

    torch = pytest.importorskip("torch", reason="the core is also tested alone")
    opt = Optimizer({np.str_("x"): Real(np.int8(0), torch.tensor(1))}, F, strategy="random", journal=tmp_path / "j")
    halves = [np.float16(0.5), np.longdouble(0.5), np.array(0.5), np.array([[0.5]]), Decimal("0.5"), Fraction(1, 2)]
    halves += [torch.tensor([0.25], requires_grad=True) * 2, torch.tensor(0.5, dtype=torch.bfloat16)]
    for half in halves:
        opt.tell(np.int64(opt.ask().id), half)
        opt.add({"x": half}, {"f": half})
    opt.tell(opt.ask(), pandas.Series({"f": 0.5}))
    assert {repr(trial.values) for trial in read_journal(tmp_path / "j").trials} == {"{'f': 0.5}"}


def test_no_info_costs_a_result(tmp_path):
    circle = []
    circle.append(circle)
    info = {"path": Path("a"), "curve": np.arange(2), "nan": math.nan, (1, 2): circle, "name": "\udc80", "n": 2**70}
    opt = Optimizer(X, F, strategy="random", journal=tmp_path / "j")
    opt.tell(opt.ask(), 1, info)
    opt.fail(opt.ask(), "start\udc80" + "x" * 10**6 + "end")
    done, failed = read_journal(tmp_path / "j").trials
    assert done.info == {"path": "a", "curve": [0, 1], "nan": "nan", "(1, 2)": ["…"], "name": r"\udc80", "n": 2**70}
    assert (failed.error[:11], failed.error[-3:], len(failed.error)) == (r"start\udc80", "end", 20_000)


def test_odd_choices_are_the_same_after_a_resume(tmp_path):
    values = [None, True, 1, False, 0, "1", 2.0, 2**70 + 1, (), (1, (True, None)), (1, (1, None)), "a\n\u2028é"]
    space = {"c": Choice(values), "only": Choice([(3, 3)]), "r": Real(2, 2), "i": Integer(2**51, 2**51)}
    Optimizer(space, F, strategy="random", journal=tmp_path / "j").ask_many(6)
    opt = Optimizer(space, F, strategy="random", journal=tmp_path / "j")
    assert len(opt.ask_many(99)) == 6
    expected = [{"c": value, "only": (3, 3), "r": 2.0, "i": 2**51} for value in values]
    assert sorted(repr(trial.params) for trial in opt.trials) == sorted(map(repr, expected))
    assert (tmp_path / "j").read_text().count('"declare"') == 1


FLOATS = st.floats(allow_nan=False, allow_infinity=False)
VARIABLES = st.one_of(
    st.tuples(FLOATS, FLOATS).map(lambda ends: Real(*sorted(ends))),
    st.tuples(*[FLOATS.map(abs).filter(bool)] * 2).map(lambda ends: Real(*sorted(ends), log=True)),
    st.tuples(*[st.integers(-(2**51), 2**51)] * 2).map(lambda ends: Integer(*sorted(ends))),
    st.tuples(*[st.integers(1, 2**44)] * 2).map(lambda ends: Integer(*sorted(ends), log=True)),
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(VARIABLES)
@pytest.mark.filterwarnings("error")
def test_no_value_leaves_its_bounds_or_comes_twice(variable):
    opt = Optimizer({"x": variable, "y": Real(0, 1)}, F, strategy=NSGA2(population_size=8), seed=0)
    run(opt, lambda p: -abs(p["x"]), 24, progress=False)
    assert all(variable.low <= trial.params["x"] <= variable.high for trial in opt.trials)
    assert len({repr(trial.params) for trial in opt.trials}) == 24
