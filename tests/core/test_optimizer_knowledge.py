"""What the user knows beforehand: some of a point's values, and earlier searches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cenas_core import Choice, Integer, Optimizer, RandomSearch, Real, Target, read_journal

nan = np.nan


def related(searches, space, objectives, **options):
    """What a strategy is given."""

    class Spy(RandomSearch):
        def propose(self, state, history, pending, n, rng):
            seen.extend(history.related)
            assert len(history) == len(history.evidence) == 0
            return super().propose(state, history, pending, n, rng)

    seen = []
    opt = Optimizer(space, objectives, related=searches, strategy=Spy(), **options)
    assert (opt.ask().id, opt.front(), opt.spent) == (0, [], 0)
    return seen


def earlier(space, objectives, rows, **options):
    opt = Optimizer(space, objectives, strategy="random", **options)
    opt.add_many(rows)
    return opt


def test_the_strategy_completes_a_partial_point_once(tmp_path):
    def script():
        space = {"solver": Choice(["sgd", "adam"]), "momentum": Real(0, 1, when={"solver": ["sgd"]}), "x": Real(0, 1)}
        opt = Optimizer(space, {"f": "min"}, strategy="nsga2", seed=0, journal=tmp_path / "j")
        opt.enqueue({"momentum": 0.9}, repeats=2)
        opt.enqueue({"solver": "adam", "x": 0.5})
        opt.enqueue({"x": 0.25})
        return opt

    first = script().ask()
    second, whole, last, free = (trial.params for trial in script().ask_many(4))
    assert [(p["solver"], p["momentum"]) for p in (first.params, second)] == [("sgd", 0.9)] * 2
    assert first.params != second
    assert (whole, last["x"], first.batch) == ({"solver": "adam", "x": 0.5}, 0.25, None)
    assert 0.25 not in (free["x"], script().ask().params["x"])


def test_a_partial_point_that_is_used_up_does_not_end_the_search():
    opt = Optimizer({"a": Integer(0, 1), "b": Integer(0, 1)}, {"f": "min"}, strategy="random", seed=0)
    opt.enqueue({"a": 1}, repeats=3)
    with pytest.warns(UserWarning, match="is dropped"):
        assert [trial.params["a"] for trial in opt.ask_many(9)] == [1, 1, 0, 0]
    with pytest.raises(ValueError, match="at least one"):
        opt.enqueue({})


def test_a_partial_point_outlives_a_change_that_it_fits(tmp_path):
    def opened(high):
        return Optimizer(
            {"n": Integer(0, high), "x": Real(0, 1)}, {"f": "min"}, strategy="random", journal=tmp_path / "j"
        )

    for n in (900, 3):
        opened(999).enqueue({"n": n})
    assert opened(99).ask().params["n"] == 3


def test_variables_may_differ(tmp_path):
    theirs = {"Depth": Real(0, 20), "act": Choice(["gelu", "relu", "tanh"]), "gone": Real(0, 1)}
    rows = [({"Depth": 15, "act": "relu", "gone": 0}, 1), ({"Depth": 3, "act": "gelu", "gone": 0}, None)]
    rows += [({"Depth": 3.7, "act": "tanh", "gone": 0}, 2)]
    earlier(theirs, {"f": "min"}, rows, journal=tmp_path / "old")
    ours = {"depth": Integer(1, 9), "act": Choice(["relu", "tanh"]), "new": Integer(0, 4)}
    ours["slope"] = Integer(0, 2, when={"act": ["relu"]})
    (evidence,) = related([tmp_path / "old", str(tmp_path / "old")], ours, {"f": "min"})
    assert_array_equal(evidence.X, [[15, 0, nan, nan], [3, nan, nan, nan], [4, 1, nan, 1]])
    assert_array_equal(evidence.Y, [[1], [nan], [2]])
    assert evidence.failed.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ({"a": "min", "b": "max"}, {"b": "max", "a": "max"}, [-2, -1]),
        ({"a": "min", "b": "max"}, {"B": "max", "c": "min", "d": "min"}, [-2, nan, nan]),
        ({"a": "min", "error": "min"}, {"accuracy": "max", "a": "min"}, [2, 1]),
        ({"secs": "min", "acc": "max"}, {"accuracy": "max", "seconds": "min"}, [-2, 1]),
        ({"a": Target(5), "b": "max"}, {"a": Target(-3), "b": Target(7)}, [4, -5]),
    ],
)
def test_objectives_may_differ(theirs, ours, expected):
    space = {"x": Real(0, 1)}
    (evidence,) = related(earlier(space, theirs, [({"x": 0}, [1, 2])]), space, ours)
    assert_array_equal(evidence.Y, [expected])


def test_our_constraints_apply_to_their_results():
    space = {"x": Real(0, 1)}
    old = earlier(space, {"f": "min"}, [({"x": 0}, [1, 7])], constraints={"heat": (None, 9)})
    (evidence,) = related([old], space, {"f": "min"}, constraints={"noise": (0, None), "heat": (None, 5)})
    assert_array_equal(evidence.G, [[nan, 2]])


def test_a_search_that_cannot_be_related_is_refused_before_anything_is_written(tmp_path):
    space, journal = {"x": Real(0, 1)}, tmp_path / "new"
    (tmp_path / "results.csv").write_text("x,f\n1,2\n")
    for search, message in [
        (earlier({"y": Real(0, 1)}, {"f": "min"}, []), r"shares no variable.*\['y'\]"),
        (earlier(space, {"a": "min", "b": "min"}, []), "not clear which belong together"),
        (tmp_path / "absent", "related= .* no journal at"),
        (tmp_path / "results.csv", "related= .* not the start of a cenas journal"),
        ({"x": 1}, "paths of journals"),
    ]:
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            Optimizer(space, {"f": "min"}, related=[search], journal=journal)
    assert not journal.exists()
    assert related([earlier(space, {"f": "min"}, [], journal=journal)], space, {"f": "min"}) == []
    with pytest.raises(ValueError, match="own journal"):
        Optimizer(space, {"f": "min"}, related=[journal], journal=journal)


def test_predictions_follow_the_results_and_a_snapshot_does_not(tmp_path):
    space, known = {"x": Real(0, 1), "kind": Choice(["a", "b"])}, {"square": lambda p: p["x"] ** 2}
    opt = Optimizer(space, {"f": "max"}, known=known, strategy="random", journal=tmp_path / "j")
    with pytest.raises(ValueError, match="no trial is done"):
        opt.recommend()
    opt.add_many(({"x": i / 8, "kind": "ab"[i == 8]}, 10 + i) for i in range(9))
    point, before = {"x": 0.45, "kind": "a"}, opt.snapshot()
    assert opt.predict(point)["square"].mean == 0.45**2
    for record in (opt, read_journal(opt.path)):
        assert (record.predict(point)["f"].mean, record.recommend().id) == (pytest.approx(13.6, abs=0.2), 8)
    for trial in opt.trials:
        opt.correct(trial, trial.values["f"] + 100)
    assert opt.predict(point)["f"].mean == pytest.approx(113.6, abs=0.2)
    assert before.estimates.predict(point)["f"].mean == pytest.approx(13.6, abs=0.2)
    assert Optimizer(space | {"kind": Choice(["a"])}, {"f": "max"}, journal=opt.path).recommend().id == 7
