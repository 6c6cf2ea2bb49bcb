"""What every strategy must do. A strategy sits a case out by refusing its problem when the Optimizer is made."""

import math
import pickle
import random
import shutil

import numpy as np
import pytest
import sklearn.svm  # noqa: F401  its import draws from the global generator, which a test below watches

import cenas_core as cc
from cenas_core import Choice, Exhausted, Integer, Optimizer, Real
from cenas_core.strategies import NAMES

# Each name with its defaults, and then options that take other paths, sized so that short runs reach their models.
STRATEGIES = {
    **{name: name for name in NAMES},
    "cenas-rasm": cc.CENAS(population_size=6, offspring=8, classifier="rasm", references="knees", archive="paper"),
    "nsga2-hypervolume": cc.NSGA2(population_size=6, selection="hypervolume"),
    "nsga2-asm": cc.NSGA2(population_size=6, screen="asm", pre_children=3),
    "mocmaes-rasm": cc.MOCMAES(population_size=6, screen="rasm", pre_children=3),
    "mocmaes-steady": cc.MOCMAES(population_size=6, steady_state=True),
    "cmaes-plain": cc.CMAES(active=False, restarts=False, population_size=2),
    "acmes-euclidean": cc.ACMES(metric="euclidean", training_set="best", training_size=8, pre_children=30),
}
MIXED = {
    "a": Real(1e-4, 1, log=True),
    "b": Integer(2, 12),
    "width": Choice([16, 32, 64], ordered=True),
    "solver": Choice(["sgd", "adam", None]),
    "momentum": Real(0, 0.99, when={"solver": ["sgd"]}),
}
NUMERIC = {"a": Real(1e-4, 1, log=True), "b": Integer(2, 12), "c": Real(-3, 5)}
REAL = {"a": Real(1e-4, 1, log=True), "b": Real(2, 12), "c": Real(-3, 5)}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=STRATEGIES)
def make(request):
    """Makes an Optimizer on the first of the spaces, and the most objectives, that the strategy takes."""

    def make(*spaces, goal="min", **options):
        for space in spaces or (MIXED, NUMERIC, REAL):
            for names in ("fg", "f"):
                try:
                    strategy = STRATEGIES[request.param]
                    return Optimizer(space, dict.fromkeys(names, goal), strategy=strategy, **{"seed": 0, **options})
                except ValueError as error:
                    refusal = str(error)
                    assert any(name in refusal for name in NAMES), "a refusal names a strategy that fits"
        pytest.skip(refusal)

    return make


def result(opt, params):
    x = [v for v in params.values() if isinstance(v, int | float)]
    both = [sum((v - 0.3) ** 2 for v in x), sum((v - 4) ** 2 for v in x) + (params.get("solver") == "adam")]
    return both[: opt.problem.n_objectives]


def loop(opt, n, f=result):
    for _ in range(n):
        trial = opt.ask()
        opt.tell(trial, f(opt, trial.params))
    return [trial.params for trial in opt.trials]


def assert_sound(opt):
    points = [trial.params for trial in opt.trials if trial.batch is not None]
    assert len({repr(p) for p in points}) == len(points)
    for params in points:
        for name, variable in opt.problem.space.variables.items():
            assert (name in params) == all(params[parent] in values for parent, values in variable.when.items())
            if isinstance(variable, Choice):
                assert params[name] in variable.values
            elif name in params:
                assert type(params[name]) is type(variable.low)
                assert variable.low <= params[name] <= variable.high


def test_a_seed_fixes_the_run_and_signs_do_not_matter(make):
    before = pickle.dumps((np.random.get_state(), random.getstate()))
    opt = make()
    points = loop(opt, 50)
    assert_sound(opt)
    assert loop(make(goal="max"), 50, lambda *a: [-v for v in result(*a)]) == points
    assert loop(make(seed=1), 3) != points[:3]
    assert pickle.dumps((np.random.get_state(), random.getstate())) == before


def unruly_step(opt, step):
    """Asks ahead, tells in any order, and fails, releases, adds, enqueues and retracts."""
    rng = random.Random(step)
    pending, done, action = opt.pending, [t for t in opt.trials if t.status == "done"], rng.random()
    if not pending or (action < 0.3 and len(pending) < 9):
        opt.ask_many(rng.randint(1, 3))
    elif action < 0.36:
        opt.fail(rng.choice(pending), "crash")
    elif action < 0.39:
        opt.release(rng.choice(pending))
    elif action < 0.44:
        params = rng.choice(pending).params | {"a": rng.uniform(0.1, 1)}
        opt.add(params, result(opt, params))
    elif action < 0.46 and done:
        opt.enqueue(rng.choice(done).params, repeats=2)
    elif action < 0.475 and done:
        opt.retract(rng.choice(done), "wrong")
    else:
        trial = rng.choice(pending)
        opt.tell(trial, result(opt, trial.params))


def test_resuming_at_any_event_changes_nothing(make, tmp_path):
    whole = make(journal=tmp_path / "whole.jsonl")
    in_memory = make()
    for step in range(110):
        if step % 10 == 9:
            shutil.copy(tmp_path / "whole.jsonl", tmp_path / "copy.jsonl")
            resumed = make(journal=tmp_path / "copy.jsonl")
        for opt in [whole, in_memory] + ([resumed] if step >= 9 else []):
            unruly_step(opt, step)
            assert opt.trials == whole.trials
    assert_sound(whole)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda params, values: [math.nan] * len(values),
        lambda params, values: [math.inf] * len(values) if params["b"] > 6 else values,
        lambda params, values: [1.0] * len(values),
        lambda params, values: [v * scale for v, scale in zip(values, (1e300, 1e-300), strict=False)],
    ],
    ids=["all failed", "some failed", "constant", "wild scales"],
)
def test_awkward_results(make, spoil):
    opt = make()
    assert len(loop(opt, 45, lambda opt, params: spoil(params, result(opt, params)))) == 45
    assert_sound(opt)


@pytest.mark.parametrize(
    "space",
    [{"a": Real(0, 1)}, {"a": Real(0, 1e-300), "b": Real(-1e300, 1e300), "c": Real(2, 2), "d": Integer(3, 3)}],
    ids=["one variable", "odd ranges"],
)
def test_awkward_spaces(make, space):
    opt = make(space)
    loop(opt, 45, lambda opt, params: result(opt, {k: math.tanh(v) for k, v in params.items()}))
    assert_sound(opt)


def test_a_finite_space_is_used_up_exactly(make):
    opt = make(
        {"a": Integer(0, 5), "b": Integer(0, 5)},
        known={"sum": lambda p: p["a"] + p["b"]},
        constraints={"sum": (2, 8)},
        canonical=lambda p: dict(zip("ab", sorted(p.values()), strict=True)),
    )
    expected = {(a, b) for a in range(6) for b in range(a, 6) if 2 <= a + b <= 8}
    assert {(p["a"], p["b"]) for p in loop(opt, len(expected))} == expected
    with pytest.raises(Exhausted):
        opt.ask()


def test_limits_on_formulas_hold_and_told_ones_filter_the_front(make):
    opt = make(known={"load": lambda p: p["a"] * p["b"]}, constraints={"load": (0.05, 2), "heat": (None, 6)})
    points = loop(opt, 45, lambda opt, params: [*result(opt, params), params["b"]])
    assert all(0.05 <= p["a"] * p["b"] <= 2 for p in points)
    assert opt.front()
    assert all(trial.params["b"] <= 6 for trial in opt.front())


def test_more_asks_than_a_generation_holds(make):
    opt = make()
    for _ in range(2):
        trials = opt.ask_many(45)
        assert len(trials) == 45
        for trial in reversed(trials):
            opt.tell(trial, result(opt, trial.params))
    assert_sound(opt)


def test_a_mixture_beside_a_grid_and_a_held_variable(make):
    space = {"a": Real(0.1, 0.6), "b": Real(0, 1, step=0.01), "c": Real(0, 1), "heat": Real(20, 90, step=0.5)}
    opt = make(space, known={"total": cc.Linear({"a": 1, "b": 1, "c": 1})}, constraints={"total": (1, 1)})
    loop(opt, 25)
    for trial in opt.ask_many(3, fixed={"a": 0.25, "heat": 55}):
        assert (trial.params["a"], trial.params["heat"]) == (0.25, 55)
        opt.tell(trial, result(opt, trial.params))
    points = loop(opt, 5)
    assert all(abs(p["a"] + p["b"] + p["c"] - 1) < 1e-12 and p["b"] == round(p["b"], 2) for p in points)
    assert_sound(opt)
