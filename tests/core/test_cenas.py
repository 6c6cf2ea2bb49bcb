"""Each algorithm of the CENAS paper against a hand calculation or scikit-learn, and the loop as a whole."""

import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import cenas_core as cc
from cenas_core import CENAS, Choice, Optimizer


def on_circle(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def test_clusters_follow_angles_and_ignore_length():
    F = on_circle(5, 6, 40, 42, 80, 83) * [[1], [9], [2], [1], [5], [1]]
    assert sorted(rows.tolist() for rows in cc.cluster_by_angle(F)) == [[0, 1], [2, 3], [4], [5]]


def test_a_cluster_gives_its_centre_and_a_large_one_its_ends_too():
    front = on_circle(10, 10.1, 10.3, 10.6, 25, 41, 59, 80)
    F = np.vstack([front, [2, 2]])
    alone = [front[:4].mean(axis=0), *front[4:]]
    for threshold, expected in [(4, alone), (3, [*alone, front[0], front[3]])]:
        assert np.allclose(np.sort(cc.select_references(F, threshold), axis=0), np.sort(expected, axis=0))


def test_knee_references_are_the_knee_and_the_extremes():
    assert cc.knee_references(np.array([[0, 1], [0.2, 0.2], [1, 0], [1, 1]])).tolist() == [[0, 1], [0.2, 0.2], [1, 0]]


@pytest.mark.parametrize(("alpha", "expected"), [(0, [True, False]), (0.2, [True, True]), (-0.2, [False, False])])
def test_alpha_domination(alpha, expected):
    # The differences are (1, 0.1) and (1, -0.1), and each must stay positive with α times the other added.
    assert cc.alpha_dominates(np.zeros((1, 2)), np.array([[1, 0.1], [1, -0.1]]), alpha).tolist() == [expected]


@pytest.mark.parametrize(("corner", "sign"), [(0.6, 1), (0.02, -1)])
def test_alpha_mends_an_imbalance_of_either_kind(corner, sign):
    F, reference = np.random.default_rng(0).random((400, 2)), np.full((1, 2), corner)
    plain, alpha = cc.label_samples(F, reference, math.inf)
    assert alpha == 0
    assert (plain == (corner > F).any(axis=1)).all()
    assert cc.imbalance_rate(plain) > 4
    good, alpha = cc.label_samples(F, reference)
    assert np.sign(alpha) == sign
    assert cc.imbalance_rate(good) <= 4


def test_the_split_is_three_to_two_in_each_class():
    good = np.arange(25) < 10
    train, validation = cc.divide_data(good, np.random.default_rng(0))
    assert sorted([*train, *validation]) == list(range(25))
    assert (good[train].sum(), (~good[train]).sum()) == (6, 9)


def test_auc_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    scores, good = rng.integers(5, size=60) / 4, rng.random(60) < 0.3
    assert cc.area_under_curve(scores, good) == pytest.approx(roc_auc_score(good, scores))


def test_the_ensemble_learns_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.random((500, 2))
    good = np.linalg.norm(X - 0.5, axis=1) < 0.22
    votes = cc.train_ensemble(X[:200], good[:200], rng)(X[200:])
    assert ((votes > 0.5) == good[200:]).mean() > 0.88
    assert (votes[good[200:]] > 0.5).mean() > 0.9


def test_the_gate_filters_only_with_a_reliable_classifier():
    scores = np.array([0.2, 0.9, 0.4, 0.6])
    assert cc.filter_offspring(scores, 0.8, 0.7).tolist() == [1, 3]
    assert cc.filter_offspring(scores / 4, 0.8, 0.7).tolist() == [1]
    for auc in (0.6, math.nan):
        assert cc.filter_offspring(scores, auc, 0.7).tolist() == [0, 1, 2, 3]


def search(strategy, budget=80, seed=0):
    """Each "big" lowers the error by its position and costs 1; a "bad" does both harm."""
    space = {f"x{i}": Choice(["small", "big", "bad", "worse"]) for i in range(10)}
    opt = Optimizer(space, {"error": "min", "cost": "min"}, strategy=strategy, seed=seed)
    for _ in range(budget):
        x = list((trial := opt.ask()).params.values())
        harm = x.count("bad") + 2 * x.count("worse")
        opt.tell(trial, [45 - sum(i for i, v in enumerate(x) if v == "big") + 3 * harm, x.count("big") + harm])
    return opt


def test_the_classifier_saves_evaluations():
    volumes = [
        np.mean([search(CENAS(classifier=classifier), 120, seed).hypervolume([60, 15]) for seed in range(4)])
        for classifier in ("esvm", None)
    ]
    assert volumes[0] > volumes[1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"references": "random", "domination": "pareto"},
        {"classifier": "rasm"},
        {"classifier": RandomForestClassifier(5)},
        {"classifier": make_pipeline(SVC())},
        {"references": lambda F, rng: np.median(F, axis=0, keepdims=True)},
    ],
)
def test_each_generation_records_what_it_did(options):
    opt = search(CENAS(**options))
    generations = opt.batches[1:-1]
    assert all(len(batch.trials) + batch.stats["skipped"] == 32 for batch in generations)
    assert all(batch.stats["auc"] >= 0.5 for batch in generations if batch.stats["skipped"])
    assert any(batch.stats["skipped"] for batch in generations)
    assert all(batch.stats["imbalance"] >= 1 and -1 < batch.stats["alpha"] < 1 for batch in generations)
    assert [t.params for t in search(CENAS(**options)).trials] == [t.params for t in opt.trials]


def test_the_papers_mutation_changes_one_variable():
    first, second = search(CENAS(mutation_rate=0), 14).batches
    for child in second.trials:
        assert min(sum(child.params[k] != v for k, v in parent.params.items()) for parent in first.trials) == 1


def test_a_researchers_mutation_makes_the_children():
    def mutation(params, rng):
        return params | {"x0": "big", f"x{rng.integers(1, 10)}": "small"}

    assert all(trial.params["x0"] == "big" for trial in search(CENAS(mutation=mutation), 30).trials[12:])


def test_the_auc_is_that_of_held_out_samples():
    """One neighbour is always right about its own samples, and no better than a coin about noise."""
    strategy, rng = CENAS(classifier=KNeighborsClassifier(1)), np.random.default_rng(0)
    opt = Optimizer({"x": cc.Real(0, 1)}, {"f": "min", "g": "min"}, strategy=strategy, seed=0)
    cc.run(opt, lambda params: rng.random(2), 150, progress=False)
    assert np.nanmean([batch.stats["auc"] for batch in opt.batches[1:]]) == pytest.approx(0.5, abs=0.15)


def test_a_sample_that_breaks_a_limit_is_poor_whatever_its_objectives():
    taught = []

    class Watching(KNeighborsClassifier):
        def fit(self, X, y):
            taught.append(X[y, 0])
            return super().fit(X, y)

    options = {"constraints": {"load": (None, 0.5)}, "strategy": CENAS(classifier=Watching(1)), "seed": 0}
    opt = Optimizer({"x": cc.Real(0, 1)}, {"f": "min", "g": "min"}, **options)
    for x in np.linspace(0, 1, 60):
        opt.add({"x": x}, [x, 1 - x, x])
    opt.ask()
    assert np.concatenate(taught).max() <= 0.5
