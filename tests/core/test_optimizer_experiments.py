"""What happens to trials in a laboratory: other settings, late measurements, corrections and changes of plan."""

import math

import numpy as np
import pytest

from cenas_core import (
    CMAES,
    NSGA2,
    Choice,
    Exhausted,
    Integer,
    Linear,
    Optimizer,
    RandomSearch,
    Real,
    Target,
    read_journal,
)
from cenas_core.strategies import NAMES

SPACE = {"temp": Real(20, 90), "time": Real(0, 10)}
TWO = {"yield": "max", "purity": "max"}


class Spy(RandomSearch):
    """Keeps the last history, and as its state what `update` was given."""

    seen = []  # noqa: RUF012

    def start(self, problem):
        return ()

    def propose(self, state, history, pending, n, rng):
        self.seen[:] = history, state
        return super().propose(None, history, pending, n, rng)

    def update(self, state, results):
        return (*state, ("batch" if results.note is not None else "added", np.nan_to_num(-results.F[:, 0]).tolist()))


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)

    def make(space=SPACE, objectives=TWO, **options):
        return Optimizer(space, objectives, **{"strategy": Spy(), "seed": 0, "journal": tmp_path / "j", **options})

    return make


def learnt(opt):
    """The history and the updates that the next ask sees."""
    opt.cancel(opt.ask())
    return tuple(Spy.seen)


def test_what_was_really_made(make):
    opt = make(known={"energy": Linear({"temp": 2})})
    near, far, failed = opt.ask_many(3)
    asked = near.params
    opt.tell(near, [80, 90], params={"temp": round(asked["temp"])})
    opt.tell(far, [70, 90], params={"time": (far.params["time"] + 5) % 10})
    opt.fail(failed, "spilt", params={"temp": 90.5})
    for trial in (near, read_journal(opt.path).trials[0]):
        assert (trial.params, trial.asked) == (asked | {"temp": round(asked["temp"])}, asked)
        assert trial.values["energy"] == 2 * round(asked["temp"])
    history, updates = learnt(opt)
    assert history.evidence.X.tolist() == opt.declared.space.encode([t.params for t in opt.trials[:3]]).tolist()
    assert ("batch", [80]) in [(kind, values[:1]) for kind, values in updates]
    assert ("added", [70]) in [(kind, values[:1]) for kind, values in updates]  # it is not the sample that was drawn


def test_another_choice_takes_its_variables_with_it(make):
    opt = make({"gas": Choice(["air", "argon"]), "flow": Real(0, 1, when={"gas": ["argon"]})}, {"y": "max"})
    opt.enqueue({"gas": "argon", "flow": 0.5})
    opt.tell(trial := opt.ask(), 1, params={"gas": "air"})
    assert trial.params == {"gas": "air"}
    opt.enqueue({"gas": "argon", "flow": 0.5})  # as when the script runs again
    assert opt.ask().params != trial.asked
    with pytest.raises(ValueError, match="lack a value for 'flow'"):
        opt.correct(trial, params={"gas": "argon"})


def test_a_point_that_was_not_made_can_be_asked_again(make):
    opt = make({"n": Integer(1, 3)}, {"y": "max"})
    unmade, changed = opt.ask_many(2)
    (third,) = {1, 2, 3} - {unmade.params["n"], changed.params["n"]}
    opt.cancel(unmade, "no reagent")
    opt.tell(changed, 1, params={"n": third})
    assert {trial.params["n"] for trial in opt.ask_many(9)} == {1, 2, 3} - {third}


def test_cancelled_and_retried_trials_cost_nothing_and_teach_nothing(make):
    opt = make()
    trials = opt.ask_many(4)
    for trial in trials[:3]:
        opt.fail(trial, "timeout", {"log": "old"})
    assert learnt(opt)[0].failed.sum() == opt.spent == 3
    opt.retry([0, trials[1], 1])
    opt.cancel(trials[2:])
    assert (opt.spent, trials[0].info, trials[0].error) == (0, {}, None)
    resumed = make()
    assert [trial.status for trial in resumed.trials[:4]] == ["pending", "pending", "cancelled", "cancelled"]
    assert [trial.id for trial in resumed.ask_many(2)] == [0, 1]
    history, updates = learnt(resumed)
    assert (len(history), len(history.evidence), [value for _, values in updates for value in values]) == (0, 0, [])
    resumed.retry(2)
    resumed.tell(2, [1, 1])
    for call, message in [(resumed.retry, "only a failed or cancelled"), (resumed.cancel, "already done")]:
        with pytest.raises(ValueError, match=message):
            call([3 if call == resumed.retry else 0, 2])
    assert (resumed.trials[0].status, resumed.trials[3].status) == ("pending", "cancelled")


def test_a_missing_measurement_is_learnt_from_and_filled_in_later(make):
    opt = make()
    opt.tell(trial := opt.ask(), {"yield": 80, "purity": None}, {"by": "Kim"})
    assert (trial.status, trial.values, trial.missing, opt.front()) == ("done", {"yield": 80}, ("purity",), [])
    assert "purity must still be told for the trials 0" in repr(opt.front())
    assert opt.trials.rows()[0]["note"] == "lacks purity"
    history, _ = learnt(opt)
    assert (len(history), history.evidence.Y[0, 0], history.evidence.failed[0]) == (0, -80, False)
    with pytest.raises(ValueError, match=r"has yield = 80\.0 already"):
        opt.tell(trial, [81, 91])
    make().tell(trial.id, {"purity": 91}, {"assay": "HPLC"})
    assert (opt.knee().values, trial.info) == ({"yield": 80, "purity": 91}, {"by": "Kim", "assay": "HPLC"})
    history, updates = learnt(opt)
    assert history.F.tolist() == history.evidence.Y.tolist() == [[-80, -91]]
    assert [values for _, values in updates if values] == [[80]]
    with pytest.raises(ValueError, match="already done"):
        opt.tell(trial, {"yield": 80, "purity": 91})


def test_only_none_says_that_a_value_is_missing(make):
    opt = make()
    for values in ({"yield": 80}, None):
        with pytest.raises((ValueError, TypeError)):
            opt.tell(opt.ask(), values)
    assert len(opt.pending) == 2


def test_a_missing_measurement_outlives_a_change_of_mind(make):
    make().add({"temp": 50, "time": 1}, [80, None])
    assert make(SPACE | {"time": Real(0, 20)}).trials[0].missing == ("purity",)
    opt = make(objectives={"yield": "max"})
    assert (opt.best().values, len(learnt(opt)[0])) == ({"yield": 80}, 1)


def test_each_outcome_is_the_mean_of_the_repeats_that_have_it(make):
    opt = make()
    opt.add_many(({"temp": 50, "time": 1}, values) for values in ([60, None], [80, 90], [100, 92]))
    assert (opt.knee().id, opt.knee().values) == (1, {"yield": 80, "purity": 91})
    assert "mean of 3" in repr(opt.front())


def test_a_correction_keeps_the_trial_and_what_it_does_not_name(make):
    opt = make()
    trial = opt.add({"temp": 50, "time": 1}, [921, 90], {"by": "Kim"}, seconds=5)
    learnt(opt)
    opt.correct(trial, {"yield": 92.1}, params={"time": 2})
    assert (trial.params, trial.values) == ({"temp": 50, "time": 2}, {"yield": 92.1, "purity": 90})
    assert (trial.info, trial.seconds, opt.spent) == ({"by": "Kim"}, 5, 1)
    assert learnt(opt)[0].F.tolist() == [[-92.1, -90]]
    opt.retract(trial)
    assert trial.retracted_values == {"yield": 92.1, "purity": 90}
    opt.correct(trial, [70, None])
    assert [(t.values, t.retracted) for t in (trial, make().trials[0])] == [({"yield": 70}, False)] * 2


def test_results_outside_the_space_are_kept_as_they_are(make):
    opt = make({"load": Real(0.5, 2.5, step=0.5)}, {"y": "max"})
    opt.add_many([({"load": 0.498}, 3), ({"load": 1.2}, 2), ({"load": 1.5}, 1)])
    with pytest.warns(UserWarning, match=r"load = 25.0 is far outside \[0.5, 2.5\]") as caught:
        opt.add({"load": 25}, 0)
    assert caught[0].filename == __file__
    assert [(t.params["load"], t.outside) for t in read_journal(opt.path).trials] == [
        (0.498, True),
        (1.2, True),
        (1.5, False),
        (25, True),
    ]
    assert "outside the space" in repr(opt.front())
    history, _ = learnt(opt)
    assert history.evidence.X[:, 0] == pytest.approx([-0.004, 1.4, 2, 49])
    assert history.evidence.complete.tolist() == [True, True, True, False]
    assert history.X[:, 0].tolist() == [0, 1, 2]  # a population takes the near ones, at points of the space
    assert len(opt.ask_many(9)) == 4


def test_a_narrower_range_a_new_grid_and_a_new_guess_keep_the_evidence(make):
    make(objectives={"y": "max"}).add_many(({"temp": temp, "time": 1}, temp) for temp in (25, 52, 60))
    opt = make(SPACE | {"temp": Real(50, 70, step=5, guess=55)}, {"y": "max"})
    assert [trial.outside for trial in opt.trials] == [True, True, False]
    assert learnt(opt)[0].evidence.Y[:, 0].tolist() == [-25, -52, -60]
    assert read_journal(opt.path).problem.space.variables["temp"] == Real(50, 70, step=5, guess=55)
    assert not any(trial.outside for trial in make(objectives={"y": "max"}).trials)


def test_targets_and_linear_formulas_are_in_the_journal(make):
    declared = {"objectives": {"viscosity": Target(50)}, "known": {"cost": Linear({"temp": 2}, constant=1)}}
    opt = make(**declared)
    opt.add_many([({"temp": 30, "time": 1}, 47), ({"temp": 40, "time": 1}, 52), ({"temp": 50, "time": 1}, 10)])
    record, before = read_journal(opt.path), opt.path.read_bytes()
    assert (record.problem.objectives, record.problem.known) == tuple(declared.values())
    assert record.front().rows() == [{"id": 1, "status": "done", "viscosity": 52, "cost": 81, "temp": 40, "time": 1}]
    assert record.hypervolume([40]) == record.hypervolume([60]) == 8
    make(**declared)
    assert opt.path.read_bytes() == before
    assert make(objectives={"viscosity": Target(12)}).best().id == 2


@pytest.mark.parametrize("journal", [True, False])
def test_a_transaction_is_all_or_nothing(make, journal):
    opt = make() if journal else make(journal=None)
    first, second = opt.ask_many(2)

    def sheet():
        opt.tell(first, [80, None], params={"temp": 56})
        opt.tell(first, {"purity": 90})
        opt.cancel(second)
        assert opt.add({"temp": 30, "time": 1}, [1, 1]).id == 2
        assert opt.knee() is first
        assert not journal or len(read_journal(opt.path).pending) == 2

    def mistaken():
        with opt.transaction():
            sheet()
            opt.tell(9, [1, 1])

    with pytest.raises(ValueError, match="no trial 9"):
        mistaken()
    assert (first.status, first.params == first.asked, second.status, len(opt.trials)) == (
        "pending",
        True,
        "pending",
        2,
    )
    with opt.transaction():
        sheet()
    assert [trial.status for trial in (make() if journal else opt).trials] == ["done", "cancelled", "done"]
    assert first.values == {"yield": 80, "purity": 90}


@pytest.mark.parametrize("name", NAMES)
def test_every_strategy_holds_variables(name):
    space = {"rate": Real(1e-5, 1, log=True), "n": Integer(0, 20), "x": Real(0, 1)}
    objectives = {"f": "min", "g": "min"} if name in ("mocmaes", "cenas") else {"f": "min"}
    opt = Optimizer(space, objectives, strategy=name, seed=0)
    for fixed in ({"rate": math.pi / 1e4}, None, {"n": 7, "x": 0.25}):
        trials = opt.ask_many(5, fixed=fixed)
        assert [(fixed or {}).items() <= trial.params.items() for trial in trials] == [True] * 5
        for trial in trials:
            opt.tell(trial, [trial.params["x"] + trial.params["rate"], -trial.params["x"]][: len(objectives)])
    assert len({repr(trial.params) for trial in opt.trials}) == 15


@pytest.mark.parametrize("strategy", [NSGA2(population_size=4), CMAES(population_size=4)])
def test_points_that_wait_neither_leak_into_a_held_batch_nor_get_lost(make, strategy):
    generation = [trial.params for trial in make(objectives={"y": "max"}, strategy=strategy, journal=None).ask_many()]
    opt = make(objectives={"y": "max"}, strategy=strategy)
    opt.release(opt.ask())
    for temp in (30, 55):
        opt.enqueue({"temp": temp, "time": 1})
    held = opt.ask_many(6, fixed={"temp": 55})
    assert ([trial.params["temp"] for trial in held], held[0].params["time"]) == ([55] * 6, 1)
    for trial in held:
        opt.tell(trial, 1)
    rest = make(objectives={"y": "max"}, strategy=strategy).ask_many()
    assert [trial.params for trial in rest] == [generation[0], {"temp": 30, "time": 1}, *generation[1:]]


def test_holding_what_cannot_be_held(make):
    opt = make({"gas": Choice(["air", "argon"]), "flow": Integer(1, 2, when={"gas": ["argon"]})}, {"y": "max"})
    for fixed, message in [({"flw": 1}, "'flow'"), ({"flow": 3}, "outside"), ({"gas": "air", "flow": 1}, "only when")]:
        with pytest.raises(ValueError, match=message):
            opt.ask(fixed=fixed)
    assert opt.ask(fixed={"flow": 2}).params == {"gas": "argon", "flow": 2}
    with pytest.raises(Exhausted):
        opt.ask(fixed={"flow": 2})
    assert len(opt.ask_many(9)) == 2


def test_an_empty_front_says_why(make):
    opt = make(objectives={"y": "max"}, constraints={"heat": (None, 1), "purity": (90, None)})
    opt.fail(opt.ask())
    assert opt.why_no_front() == "no trial is done yet (1 failed)"
    opt.add_many([({"temp": 30, "time": 1}, [1, 5, 95]), ({"temp": 40, "time": 1}, [1, 1.5, 95])])
    assert opt.why_no_front().endswith(": heat must be at most 1, and trial 2 has 1.5, the nearest")
    opt.add({"temp": 50, "time": 1}, [1, 0, 10])
    assert "together" in opt.snapshot().why_no_front
    assert opt.why_no_front().endswith("heat must be at most 1, and trial 2 has 1.5")
    opt.add({"temp": 60, "time": 1}, [1, 0, 90])
    assert opt.why_no_front() == ""


def test_the_users_names_come_first_in_an_export(make):
    opt = make({"step": Real(0, 1)}, {"seconds": "min"})
    opt.add({"step": 0.5}, 3, {"seconds": "slow", "id": 7, "model": "a.pt"}, curve={2: 4}, seconds=9)
    own = {"id": 0, "status": "done", "trial_step": 2, "trial_seconds": 9}
    info = {"info_seconds": "slow", "info_id": 7, "model": "a.pt"}
    assert opt.to_dataframe().to_dict("records") == [own | {"seconds": 3, "step": 0.5} | info]
