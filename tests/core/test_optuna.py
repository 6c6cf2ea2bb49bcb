"""The sampler inside the real Optuna, with the cases that Optuna ships for samplers."""

import functools
import pickle

import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.testing import pytest_samplers as cases

from cenas_core import NSGA2, Integer, Optimizer, Real
from cenas_core.integrations.optuna import CenasSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)
SPACE = {"x": FloatDistribution(1e-3, 1, log=True), "n": IntDistribution(0, 9)}


class TestOptunasOwnCases(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.MultiObjectiveSamplerTestCase
):
    @pytest.fixture
    def sampler(self):
        return functools.partial(CenasSampler, seed=0)


def study_with(strategy="random", directions=("minimize",), storage=None, **options):
    sampler = CenasSampler(strategy, **{"seed": 0} | options)
    return optuna.create_study(
        directions=directions, sampler=sampler, storage=storage, study_name="s", load_if_exists=True
    )


def mirrored(study):
    study.ask().relative_params  # noqa: B018  makes the sampler catch up
    return study.sampler._mirror.opt


@pytest.mark.parametrize("strategy", [None, NSGA2(population_size=4)], ids=["default", "nsga2"])
def test_a_declared_space_gives_exactly_the_trials_of_direct_use(strategy):
    known = lambda p: p["n"] * p["x"]  # noqa: E731
    space = {"x": Real(1e-3, 1, log=True), "n": Integer(0, 9)}
    opt = Optimizer(space, {"a": "max", "b": "min"}, known={"b": known}, strategy=strategy, seed=0)
    study = study_with(strategy, ["maximize", "minimize"], search_space=SPACE, known={1: known})
    for i in range(20):
        ours, theirs = opt.ask(), study.ask(SPACE)
        assert theirs.params == ours.params
        if i == 5:
            opt.fail(ours)
            study.tell(theirs, state=optuna.trial.TrialState.PRUNED)
        else:
            opt.tell(ours, value := ours.params["x"] + ours.params["n"])
            study.tell(theirs, [value, known(theirs.params)])


def test_an_inferred_space_learns_its_conditions_and_never_repeats():
    def objective(trial):
        if trial.suggest_categorical("kind", ["tree", None]) == "tree":
            return trial.suggest_int("depth", 2, 12, step=2)
        return trial.suggest_float("rate", 0, 0.5, step=0.1)

    study = study_with()
    study.enqueue_trial({"kind": "tree", "depth": 2})
    study.enqueue_trial({"kind": None, "rate": 0.3})
    study.optimize(objective, 12)
    assert sorted(trial.value for trial in study.trials) == pytest.approx(
        [0, 0.1, 0.2, 0.3, 0.4, 0.5, 2, 4, 6, 8, 10, 12]
    )
    study.optimize(objective, 2)  # the space is used up, and Optuna still gets its trials
    assert len(study.trials) == 14


def test_a_stored_study_continues_with_its_results_and_new_points(tmp_path):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(tmp_path / "log")))
    for _ in range(2):
        study = study_with(storage=storage, search_space=SPACE)
        study.optimize(lambda trial: trial.suggest_float("x", 1e-3, 1, log=True) + trial.suggest_int("n", 0, 9), 5)
    assert len({trial.params["x"] for trial in study.trials}) == 10
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    assert mirrored(study).best().params == study.best_params


def test_two_processes_with_one_seed_see_each_others_running_trials():
    storage, space = optuna.storages.InMemoryStorage(), {"n": IntDistribution(0, 9)}
    studies = [study_with(storage=storage, search_space=space) for _ in range(2)]
    assert sorted(studies[i % 2].ask(space).params["n"] for i in range(10)) == list(range(10))


def test_under_hyperband_the_strategy_hears_of_every_bracket():
    def objective(trial):
        trial.report(x := trial.suggest_float("x", 0, 1), 0)
        trial.should_prune()  # which sets the brackets up
        return x

    study = study_with()
    study.pruner = optuna.pruners.HyperbandPruner(1, 81)
    study.optimize(objective, 20)
    assert [trial.status for trial in mirrored(study).trials] == ["done"] * 20 + ["pending"]


def test_a_sampler_that_is_used_again_forgets_the_first_study():
    first, second = study_with(search_space=SPACE), study_with()
    second.sampler = first.sampler
    for study, value in [(first, 1), (first, 2), (second, 3)]:
        study.tell(study.ask(SPACE), value)
    assert [trial.values for trial in mirrored(second).trials] == [{"<objective 0>": 3}, {}]


def test_fixed_values_are_recorded_as_they_were_tried():
    study = study_with(search_space=SPACE)
    study.enqueue_trial({"x": 0.5})
    study.tell(trial := study.ask(SPACE), 1.0)
    assert [t.params for t in mirrored(study).trials if t.status == "done"] == [trial.params]


def test_the_default_finds_a_constrained_optimum():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("disc", x**2 + y**2 - 0.5)
        return x + y

    study = study_with(None, ["maximize"])
    study.optimize(objective, 30)
    assert study.best_value == pytest.approx(1, abs=0.03)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="Optuna's distributions"):
        CenasSampler(search_space={"x": Real(0, 1)})
    with pytest.raises(ValueError, match="position"):
        study_with(search_space=SPACE, known={"size": len}).ask(SPACE)
