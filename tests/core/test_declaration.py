"""Grids, guesses, targets, values outside the space, and rounding at a limit."""

import math
from decimal import Decimal

import numpy as np
import pytest

from cenas_core import CMAES, Choice, Integer, Optimizer, Problem, Real, Target
from cenas_core.problem.space import Space

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (Real(-0.3, 0.7, step=0.1), [float(Decimal(k) / 10) for k in range(-3, 8)]),
        (Real(1e-30, 4e-30, step=1e-30), [1e-30, 2e-30, 3e-30, 4e-30]),
        (Real(1e6 + 0.1, 1e6 + 0.3, step=0.1), [1000000.1, 1000000.2, 1000000.3]),
        (Real(0, 1, step=1 / 3), [0, 1 / 3, 2 / 3, 1]),
        (Real(0, 1, step=0.1 + 0.2), [0, 0.3, 0.6, 0.9]),
        (Real(0.01, 0.7, step=0.23, log=True), [0.01, 0.24, 0.47, 0.7]),
        (Integer(-5, 6, step=4), [-5, -1, 3]),
        (Integer(8, 40, step=8, log=True), [8, 16, 24, 32, 40]),
    ],
)
def test_a_grid_has_exactly_its_clean_values(variable, expected):
    opt = Optimizer({"x": variable}, {"y": "min"}, strategy="random", seed=0)
    asked = sorted(trial.params["x"] for trial in opt.ask_many(20))
    assert asked == expected
    assert {type(value) for value in asked} == {type(variable.low)}


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Real(0, 1, step=0), "above 0"),
        (lambda: Real(0, 1, step=-0.1), "above 0"),
        (lambda: Real(0, 1, step=2), "wider"),
        (lambda: Real(0, 1e9, step=1e-9), "too fine"),
        (lambda: Integer(0, 9, step=0.5), "whole number"),
        (lambda: Real(0, 1, guess=3), "outside"),
        (lambda: Real(0, 1, guess=math.nan), "finite"),
        (lambda: Choice(["a", "b"], guess="c"), "not one of"),
        (lambda: Target(math.inf), "finite"),
        (lambda: Space({"x": Real(0, 1, step=0.25)}).check({"x": 0.3}), r"off the grid.*0\.25 is on it"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()


def test_guesses_become_coordinates():
    space = Space(
        {
            "rate": Real(1e-5, 1, log=True, guess=3e-4),
            "heat": Real(20, 90, step=5, guess=37),
            "norm": Choice(["batch", None], guess=None),
            "other": Choice(["batch", None]),
        }
    )
    assert np.isnan(space.guess).tolist() == [False, False, False, True]
    assert space.decode(np.nan_to_num(space.guess)[None]) == [
        {"rate": 3e-4, "heat": 35, "norm": None, "other": "batch"}
    ]


def test_the_cma_family_starts_at_the_guess_with_steps_in_its_units():
    problem = Problem({"x": Real(100, 200, step=0.5, guess=130)}, {"y": "min"})
    gaussian = CMAES(step_size=4).start(problem).gaussian
    assert (gaussian.mean, gaussian.deviations) == (60, 8)


def test_values_outside_the_space_keep_their_place():
    space = Space({"a": Real(0.5, 2.5), "b": Real(20, 30, step=5), "c": Real(1, 100, log=True)})
    params = {"a": 0.4, "b": 26.0, "c": 1000.0}
    assert params not in space
    assert space.check(params, strict=False) == params
    assert space.unit(space.encode([params]))[0] == pytest.approx([-0.05, 1.7 / 3, 1.5])
    extreme = space.unit(space.encode([{"a": 1e308, "b": -1e308, "c": 0}]))[0]
    assert np.isfinite(extreme).all() and extreme[2] < 0


@pytest.mark.parametrize(("heat", "far"), [(19.5, False), (95, False), (560, True), (5.6, True), (-56, True)])
def test_a_likely_typing_mistake(heat, far):
    assert Space({"heat": Real(20, 90)}).far_outside({"heat": heat}) == ["heat"] * far


def test_holding_a_variable_makes_it_exist():
    space = {"solver": Choice(["adam", "sgd"]), "decay": Real(1, 99, log=True, when={"solver": "sgd"}), "x": Real(0, 1)}
    opt = Optimizer(space, {"y": "min"}, strategy="random", seed=0)
    assert {(t.params["solver"], t.params["decay"]) for t in opt.ask_many(9, fixed={"decay": 55})} == {("sgd", 55)}
    with pytest.raises(ValueError, match="exists only when"):
        opt.ask(fixed={"solver": "adam", "decay": 55})


def test_a_target_is_a_distance_and_a_model_sees_its_sign():
    problem = Problem({"x": Real(0, 1)}, {"viscosity": Target(50), "yield": "max"})
    results = [{"viscosity": 47, "yield": 80}]
    assert problem.arrays(results)[0].tolist() == [[3, -80]]
    assert problem.signed(results).tolist() == [[-3, -80]]


def meets(value, low, high):
    return Problem({"x": Real(0, 1)}, {"y": "min"}, constraints={"g": (low, high)}).meets_constraints({"g": value})


@pytest.mark.parametrize("unit", [1e-18, 1, 1e7, 1e18])
def test_rounding_is_allowed_for_in_any_units(unit):
    assert meets((0.1 + 0.2) * unit, None, 0.3 * unit)
    assert meets((1 - 0.9) * unit, 0.1 * unit, None)
    assert not meets(0.3000000001 * unit, None, 0.3 * unit)
    assert not meets(1e-9 * unit, None, 0)


def test_a_limit_of_zero_tells_rounding_from_a_small_value():
    assert meets(0.1 + 0.2 - 0.3, None, 0)
    assert meets(1000.3 - 1000.1 - (0.1 + 0.1 + 1000 - 1000), 0, 0)
    assert not any(meets(value, None, 0) for value in (1.6e-19, 1e-17, 0.5, 2**-20, math.inf, math.nan))


def test_single_precision_meets_its_limit_and_a_count_does_not_pass_its_own():
    assert meets(float(np.float32(0.9)), 0.9, None)
    assert not meets(0.89999999, 0.9, None)
    assert not meets(2**24 + 4, None, 2**24 + 3)
    assert not meets(10**14 + 1, None, 10**14)


def test_long_lists_of_choices_share_a_bounded_number_of_features():
    space = Space({"few": Choice([1, 2, 3])} | dict.fromkeys("abcdefghij", Choice(range(10_000))))
    features = space.features(space.sample(50, np.random.default_rng(0)))
    assert features.shape == (50, 3 + 10 * 199)
    assert (features.sum(axis=1) == 11).all()
