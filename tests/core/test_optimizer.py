"""Each method of Optimizer, against answers worked out by hand."""

import itertools
import math

import numpy as np
import pytest
import threadpoolctl

from cenas_core import NSGA2, Choice, Exhausted, Integer, Optimizer, Proposal, RandomSearch, Real


@pytest.fixture(params=["memory", "journal"])
def make(request, tmp_path):
    def make(space=None, objectives=None, **options):
        journal = tmp_path / "run.jsonl" if request.param == "journal" else None
        options = {"strategy": "random", "seed": 0, "journal": journal, **options}
        return Optimizer(space or {"x": Real(0, 10)}, objectives or {"f": "min"}, **options)

    return make


class Counting:
    """Proposes 0, 1, 2 ... in threes, and keeps what `update` was given as its state."""

    def __init__(self):
        self.seen = None

    def start(self, problem):
        return ()

    def propose(self, state, history, pending, n, rng):
        self.seen = state, pending[:, 0].tolist()
        X = history.admit(np.arange(100.0)[:, None], 3)[0]
        return Proposal(X, {"first": X[0, 0]}, {"first": X[0, 0]})

    def update(self, state, results):
        first = None if results.note is None else float(results.note["first"])
        return (*state, (first, results.X[:, 0].tolist(), np.nan_to_num(results.F[:, 0], nan=99).tolist()))


def ids(trials):
    return [trial.id for trial in trials]


def test_a_trial_follows_its_result_and_hands_out_copies(make):
    opt = make(objectives={"gain": "max", "twice": "min"}, known={"twice": lambda p: 2 * p["x"]})
    trial = opt.ask()
    assert (trial.id, trial.status, trial.values, trial.error, trial.info) == (0, "pending", {}, None, {})
    x = trial.params["x"]
    opt.tell(0, 3, info={"files": ["a"]})
    trial.params["x"], trial.values["gain"] = -1, -1
    trial.info["files"].append("b")
    assert (trial.status, trial.params, trial.values) == ("done", {"x": x}, {"gain": 3, "twice": 2 * x})
    assert opt.trials[0].info == {"files": ["a"]}


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_result_that_is_not_finite_fails_one_trial(make, bad):
    opt = make()
    opt.tell(opt.ask(), 1)
    opt.tell(opt.ask(), bad, info={"step": 7})
    assert (opt.trials[1].status, opt.trials[1].error, opt.trials[1].info) == ("failed", f"f is {bad}", {"step": 7})
    assert ids(opt.front()) == [0]


def test_released_trials_come_first_and_failed_ones_never_again(make):
    opt = make()
    a, b, c = opt.ask_many(3)
    opt.release(c)
    opt.release(a)
    opt.fail(b, MemoryError("no room"))
    assert ids(opt.pending) == [0, 2]
    assert b.error == "MemoryError('no room')"
    assert [(t.id, t.params) for t in opt.ask_many(3)][:2] == [(0, a.params), (2, c.params)]
    assert opt.ask().id == 4


def test_front_best_knee_and_hypervolume(make):
    opt = make(objectives={"gain": "max", "cost": "min"}, constraints={"heat": (0, 8)})
    rows = [(1, 1, 0), (8, 2, 8), (10, 10, 3), (7, 3, 1), (20, 0, 8.5), (20, 0, -1)]
    for x, row in enumerate(rows):
        opt.add({"x": x}, row)
    assert ids(opt.front()) == [2, 1, 0]
    assert (opt.best("gain").id, opt.best("cost").id, opt.knee().id) == (2, 0, 1)
    assert opt.hypervolume([0, 11]) == opt.hypervolume({"cost": 11, "gain": 0}) == 1 * 1 + 8 * 8 + 10 * 1
    assert opt.hypervolume([5, 4]) == 3 * 2
    opt.retract(1, "bad mesh")
    assert ids(opt.front()) == [2, 3, 0]
    assert (opt.trials[1].status, opt.trials[1].values, opt.trials[1].error) == ("failed", {}, "bad mesh")


def test_the_hypervolume_of_many_objectives_comes_in_time():
    """Each point is a box of sides 1 or 2, and together they hold the cells that have at most two sides beyond 1."""
    opt = Optimizer({"x": Integer(0, 999)}, {f"f{j}": "max" for j in range(12)}, strategy="random")
    units = 10.0 ** np.linspace(-6, 6, 12)
    for x, pair in enumerate(itertools.combinations(range(12), 2)):
        opt.add({"x": x}, units * (1 + np.isin(range(12), pair)))
    assert opt.hypervolume([0] * 12) == pytest.approx(1 + 12 + 66, rel=0.05)


def test_best_says_why_there_is_none(make):
    opt = make(constraints={"heat": (None, 1)})
    with pytest.raises(ValueError, match="no trial is done"):
        opt.best()
    opt.add({"x": 1}, [0, 2])
    with pytest.raises(ValueError, match="meets the constraints"):
        opt.best()
    assert (opt.front(), opt.hypervolume([1])) == ([], 0)


def test_repeats_count_as_their_mean(make):
    opt = make()
    opt.add({"x": 5}, 2.5)
    opt.add({"x": 1}, 0)
    for _ in range(2):
        opt.enqueue({"x": 1}, repeats=3)
    first, second, other = opt.ask_many(3)
    assert first.params == second.params == {"x": 1} != other.params
    opt.tell(first, 3)
    assert (opt.best().params, opt.best().values) == ({"x": 1}, {"f": 1.5})
    opt.tell(second, 6)
    assert opt.best().params == {"x": 5}


def test_enqueue_counts_tuples_and_tells_true_from_one(make):
    opt = make({"c": Choice([(1, 2), True, 1, "other"])})
    for value in [(1, 2), (1, 2), True, 1, True]:
        opt.enqueue({"c": value})
    assert repr([trial.params["c"] for trial in opt.ask_many(9)]) == "[(1, 2), True, 1, 'other']"
    with pytest.raises(Exhausted, match="each of the 4 points"):
        opt.ask()


def test_add_many_is_all_or_nothing(make):
    opt = make()
    with pytest.raises(ValueError, match="unknown variable 'y'"):
        opt.add_many([({"x": 1}, 1), ({"y": 2}, 1)])
    assert opt.trials == []
    added = opt.add_many([({"x": 1}, 4, {"by": "hand"}), ({"x": 2}, None)])
    assert [(t.status, t.values, t.info) for t in added] == [("done", {"f": 4}, {"by": "hand"}), ("failed", {}, {})]


def test_batches_and_the_natural_size(make):
    opt = make(strategy=NSGA2(population_size=5))
    assert ids([opt.ask(), *opt.ask_many(), *opt.ask_many(0)]) == [0, 1, 2, 3, 4]
    assert ids(opt.ask_many(7)) == [5, 6, 7, 8, 9, 10, 11]
    assert [ids(batch.trials) for batch in opt.batches] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11]]
    assert [trial.batch for trial in opt.trials] == [0] * 5 + [1] * 5 + [2] * 2


def test_what_a_strategy_is_told(make):
    opt = make({"x": Integer(0, 99)}, {"f": "max"}, strategy=(strategy := Counting()))
    opt.ask_many(9)
    assert strategy.seen == ((), [0, 1, 2, 3, 4, 5])
    opt.tell(1, 10)
    opt.fail(0)
    for id in (5, 4, 3):  # three later results close the first batch without its straggler
        opt.tell(id, 10 * id)
    opt.tell(2, 20)
    opt.add({"x": 50}, 7)
    opt.ask()
    assert strategy.seen == (
        ((0, [0, 1], [99, -10]), (3, [3, 4, 5], [-30, -40, -50]), (None, [2, 50], [-20, -7])),
        [6, 7, 8],
    )
    opt.retract(4)
    opt.ask_many(3)
    assert strategy.seen[0][1] == (3, [3, 5], [-30, -50])
    assert [batch.stats for batch in opt.batches][:2] == [{"first": 0}, {"first": 3}]


def test_a_bug_in_a_strategy_strands_no_trial(make):
    class Once(Counting):
        def propose(self, state, history, pending, n, rng):
            return 1 / 0 if len(pending) else super().propose(state, history, pending, n, rng)

    opt = make({"x": Integer(0, 99)}, strategy=Once())
    with pytest.raises(ZeroDivisionError):
        opt.ask_many(5)
    assert ids(opt.ask_many(3)) == [0, 1, 2]


def test_rounding_on_a_log_scale_repeats_no_point(make):
    space = {"x": Real(0.2, 5, log=True)}
    x = space["x"]
    once = x.encode(x.decode(np.linspace(*x.box, 20_000)))
    twice = x.encode(x.decode(once))
    drifting = np.linspace(*x.box, 20_000)[once != twice][:1]

    class Stubborn(Counting):
        def propose(self, state, history, pending, n, rng):
            return Proposal(drifting[:, None])

        def update(self, state, results):
            return state

    assert len({trial.params["x"] for trial in make(space, strategy=Stubborn()).ask_many(3)}) == 3


def test_dataframe_and_close(make):
    with make() as opt:
        opt.add({"x": 2}, 4)
    assert opt.to_dataframe().to_dict("records") == [{"id": 0, "status": "done", "x": 2, "f": 4}]
    with pytest.raises(ValueError, match="closed"):
        opt.ask()


def test_each_batch_has_its_own_generator_and_one_blas_thread():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    class Watching(RandomSearch):
        def propose(self, state, history, pending, n, rng):
            return Proposal(history.sample(1, rng), stats={"draw": rng.random(), "threads": max(threads())})

    opt = Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy=Watching(), seed=0)
    opt.ask()  # which loads SciPy's BLAS
    with threadpoolctl.threadpool_limits(2):
        before = threads()
        opt.ask()
        assert threads() == before
    assert opt.batches[1].stats["threads"] == 1
    assert opt.batches[1].stats["draw"] == np.random.default_rng([0, 1]).random(2)[1]
