"""The sampler inside the real Optuna, with the cases that Optuna ships for samplers."""

import functools
import math
import pickle

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.testing import pytest_samplers as cases

from cenas_core import NSGA2, Integer, Optimizer, Real
from cenas_core.integrations.optuna import CenasPruner, CenasSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)
SPACE = {"x": FloatDistribution(1e-3, 1, log=True), "n": IntDistribution(0, 9)}


class TestOptunasOwnCases(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.MultiObjectiveSamplerTestCase
):
    @pytest.fixture
    def sampler(self):
        return functools.partial(CenasSampler, seed=0)


def study_with(strategy="random", directions=("minimize",), storage=None, pruner=None, **options):
    sampler = CenasSampler(strategy, **{"seed": 0} | options)
    return optuna.create_study(
        directions=directions, sampler=sampler, pruner=pruner, storage=storage, study_name="s", load_if_exists=True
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


def training(first=0, steps=20, sign=1, ask_every=1):
    """An objective whose curves fall to (x - 0.3)² + (y - 0.6)², and the list that counts its steps."""
    taken = []

    def objective(trial):
        end = (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.6) ** 2
        for step in range(steps):
            taken.append(step)
            trial.report(sign * (end + 1 / (step + 1) - 1 / steps), step + first)
            if step % ask_every == 0 and trial.should_prune():
                raise optuna.TrialPruned
        return sign * end

    return objective, taken


def test_pruned_trials_teach_the_sampler_where_they_would_have_ended():
    study = study_with(None, pruner=optuna.pruners.SuccessiveHalvingPruner(2, 3))
    study.optimize(training()[0], 25)
    opt = mirrored(study)
    pruned = [trial for trial in study.trials if trial.state == optuna.trial.TrialState.PRUNED]
    assert len(pruned) == sum(trial.status == "stopped" for trial in opt.trials) > 5
    assert not any(trial.status == "failed" for trial in opt.trials)
    assert study.best_value < 1e-3
    forecasts = [trial._forecast["<objective 0>"] for trial in opt.trials if trial.status == "stopped"]
    ends = [trial.value - 1 / (trial.last_step + 1) + 1 / 20 for trial in pruned]
    assert forecasts == pytest.approx(ends, abs=0.1)


def test_a_trial_that_is_pruned_without_a_report_or_for_nan_is_a_bad_point():
    study = study_with(search_space=SPACE)
    for reports in ([], [1.0, math.nan], [1.0, 0.5]):
        trial = study.ask(SPACE)
        for step, value in enumerate(reports):
            trial.report(value, step)
        study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    assert [trial.status for trial in mirrored(study).trials] == ["failed", "failed", "stopped", "pending"]


@pytest.mark.parametrize(
    ("steps", "options"), [(20, {}), (None, {"first": 1}), (20, {"sign": -1, "first": 1}), (None, {"ask_every": 3})]
)
def test_the_pruner_saves_most_steps_and_keeps_a_good_trial(steps, options):
    objective, taken = training(**options)
    direction = "maximize" if "sign" in options else "minimize"
    study = optuna.create_study(
        direction=direction, sampler=optuna.samplers.RandomSampler(0), pruner=CenasPruner(steps)
    )
    study.optimize(objective, 20)
    study.pruner = pickle.loads(pickle.dumps(study.pruner))
    study.optimize(objective, 20)
    ends = sorted((t.params["x"] - 0.3) ** 2 + (t.params["y"] - 0.6) ** 2 for t in study.trials)
    assert len(taken) < 0.4 * 40 * 20
    assert abs(study.best_value) <= ends[1]


def test_the_pruner_stops_a_diverged_trial_and_names_a_wrong_length():
    study = study_with(pruner=CenasPruner(steps=5))
    trial = study.ask()
    assert not trial.should_prune()
    trial.report(math.nan, 1)
    assert trial.should_prune()
    trial.report(1.0, 6)
    with pytest.raises(ValueError, match="reported step 6, but CenasPruner has steps=5"):
        trial.should_prune()


@pytest.mark.parametrize("read", [lambda p: p["width"], lambda p: p.get("width", 0)], ids=["index", "get"])
def test_a_formula_that_reads_an_unsearched_parameter_gives_way_to_the_results(read):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return x, trial.suggest_int("width", 1, 100 + trial.number)  # its range keeps changing

    study = study_with(directions=["minimize"] * 2, known={1: read})
    with pytest.warns(UserWarning, match=r"known\[1\] reads a parameter"):
        study.optimize(objective, 8)
    done = [list(trial.values.values()) for trial in mirrored(study).trials if trial.status == "done"]
    assert done == [trial.values for trial in study.trials[:8]]


@pytest.mark.parametrize("declared", [False, True])
def test_ranges_past_the_limits_on_variables_do_not_stop_a_study(declared):
    space = {
        "seed": IntDistribution(0, 2**63 - 1),
        "far": IntDistribution(2**60, 2**60 + 2**20, step=2**10),
        "flops": IntDistribution(1, 10**18, log=True),
        "fine": FloatDistribution(0, 1e6, step=1e-12),
        "word": CategoricalDistribution(list(range(10_001))),
    }
    study = study_with(search_space=space if declared else None)
    for _ in range(4):
        study.tell(study.ask(space), 1.0)
    opt = mirrored(study)
    assert list(opt.problem.space.variables) == ["seed", "far", "flops", "fine"]
    assert [trial.status for trial in opt.trials] == ["done"] * 4 + ["pending"]


def test_too_many_objectives_are_left_to_chance():
    study = study_with(directions=["minimize"] * 17)
    with pytest.warns(UserWarning, match="draws at random"):
        study.optimize(lambda trial: [trial.suggest_float("x", 0, 1)] * 17, 3)
    assert len({trial.params["x"] for trial in study.trials}) == 3
