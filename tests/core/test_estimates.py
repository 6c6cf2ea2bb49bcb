"""`predict`, `recommend` and the importances, against functions whose true values are known."""

import numpy as np
import pytest

from cenas_core import Choice, Estimate, Optimizer, Real, Target, read_journal

SQUARE = {"a": Real(0, 1), "b": Real(0, 1)}


def observed(f, n, seed=0, space=SQUARE, objectives=None, **options):
    opt = Optimizer(space, objectives or {"y": "min"}, strategy="random", seed=seed, **options)
    for trial in opt.ask_many(n):
        opt.tell(trial, f(**trial.params))
    return opt


def hill(a, b):
    return 900 - 400 * (a - 0.3) ** 2 + 40 * np.sin(6 * a * b)


def test_intervals_hold_nine_in_ten_true_values_and_the_recommendation_beats_the_luckiest():
    inside, lucky, advised = [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        opt = observed(lambda a, b, rng=rng: hill(a, b) + rng.normal(0, 20), 50, seed, objectives={"y": "max"})
        points = [{"a": a, "b": b} for a, b in rng.random((30, 2))]
        estimates = opt.estimates().predict_many(points)
        inside += [e["y"].low <= hill(**p) <= e["y"].high for p, e in zip(points, estimates, strict=True)]
        lucky.append(hill(**opt.best().params))
        advised.append(hill(**opt.recommend().params))
        assert opt.estimates().noisy and 10 < opt.estimates().noise("y") < 35
    assert 0.82 < np.mean(inside) < 0.98
    assert np.mean(advised) > np.mean(lucky)


def test_without_noise_the_recommendation_is_the_best_result():
    opt = observed(hill, 30)
    assert not opt.estimates().noisy and opt.recommend() == opt.best()


def test_with_several_objectives_it_is_the_feasible_knee():
    options = {"objectives": {"f": "min", "g": "min"}, "constraints": {"heat": (None, 0.7)}}
    opt = observed(lambda a, b: [a + b / 9, (1 - a) ** 3 + b / 9, 1 - b], 30, **options)
    assert opt.recommend() == opt.knee() and opt.recommend().values["heat"] <= 0.7


def test_a_journal_alone_predicts_every_outcome_in_the_users_units(tmp_path):
    declared = {"known": {"cost": lambda p: 3 * p["a"]}, "constraints": {"heat": (0, 5)}, "journal": tmp_path / "j"}
    opt = observed(lambda a, b: [40 + 20 * a, -1e6 * b], 15, objectives={"y": Target(50)}, **declared)
    for record in (opt, read_journal(tmp_path / "j")):
        means = {name: estimate.mean for name, estimate in record.predict({"a": 0.25, "b": 0.5}).items()}
        assert means == pytest.approx({"y": 45, "heat": -5e5, "cost": 0.75}, rel=0.02)
    assert opt.predict({"a": 0.25, "b": 0.5})["cost"] == Estimate(0.75, 0.75, 0.75)


def test_a_penalty_or_a_far_result_does_not_bend_the_prediction():
    opt = observed(lambda a, b: 1e9 if b > 0.8 else a + 1, 25)
    with pytest.warns(UserWarning):
        opt.add({"a": 0.5, "b": 90}, 1.5)
    assert opt.predict({"a": 0.5, "b": 0.5})["y"].mean == pytest.approx(1.5, abs=0.01)


def test_level_results_predict_their_level_and_too_few_are_refused():
    assert observed(lambda a, b: 7, 5).predict({"a": 0, "b": 0})["y"].mean == pytest.approx(7)
    with pytest.raises(ValueError, match="at least 3 results"):
        observed(hill, 2).predict({"a": 0, "b": 0})


def test_importances_are_shares_of_variance():
    space = SQUARE | {"c": Choice(["off", "on"]), "idle": Real(0, 1)}
    shares = observed(lambda a, b, c, idle: 6 * a + 3 * b + (c == "on"), 40, space=space).estimates().importances()
    assert shares["y"] == pytest.approx({"a": 3 / 4, "b": 0.75 / 4, "c": 0.25 / 4, "idle": 0}, abs=0.04)
    rng = np.random.default_rng(0)
    assert sum(observed(lambda a, b: rng.normal(), 60).estimates().importances()["y"].values()) < 0.2


def test_an_estimate_shows_the_digits_that_its_interval_allows():
    assert str(Estimate(0.94123, 0.92345, 0.96111)) == "0.941 (0.923 to 0.961)"
    assert str(Estimate(1234.5, 1100.2, 1400.9)) == "1234 (1100 to 1401)"


def test_a_penalty_is_never_recommended_where_the_model_expects_the_best():
    rng = np.random.default_rng(0)
    opt = observed(lambda a, b: (a - 0.5) ** 2 + (b - 0.5) ** 2 + rng.normal(0, 0.05), 40)
    diverged = opt.add({"a": 0.5, "b": 0.5}, 1e9)
    assert opt.estimates().noisy and opt.estimates().ranking()[-1].id == diverged.id
