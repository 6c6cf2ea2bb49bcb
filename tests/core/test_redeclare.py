"""Users change their minds. Results are kept, or the change is refused by name."""

import pytest

from cenas_core import Choice, Integer, Optimizer, Real, read_journal, run

SPACE = {"n": Integer(1, 9), "kind": Choice(["a", "b"])}
COSTS = {"a": 1, "b": 10}


def size(params):
    return params["n"] * COSTS[params["kind"]]


@pytest.fixture
def reopen(tmp_path):
    """Opens, with changes, a journal of (n, kind) = (1, a), (5, a) and (9, b) with the gains 1, 5 and 9."""

    def reopen(space=SPACE, objectives=None, **changes):
        options = {"known": {"size": size}, "constraints": {"heat": (None, 6)}, "strategy": "random", **changes}
        return Optimizer(space, objectives or {"gain": "max", "size": "min"}, journal=tmp_path / "run.jsonl", **options)

    reopen().add_many(({"n": n, "kind": kind}, [n, n]) for n, kind in [(1, "a"), (5, "a"), (9, "b")])
    return reopen


def rest(opt):
    return sorted((trial.params["n"], trial.params["kind"]) for trial in opt.ask_many(99))


def gains(trials):
    return [trial.values["gain"] for trial in trials]


def test_a_range_changes(reopen):
    opt = reopen(SPACE | {"n": Integer(8, 10)}, strategy="nsga2")
    assert gains(opt.trials) == [1, 5, 9]
    assert rest(opt) == [(8, "a"), (8, "b"), (9, "a"), (10, "a"), (10, "b")]


def test_a_kind_of_variable_changes(reopen):
    assert rest(reopen(SPACE | {"n": Choice([9, 5, 1])})) == [(1, "b"), (5, "b"), (9, "a")]
    assert gains(reopen(SPACE | {"n": Real(0, 10)}).front()) == [5, 1]


def test_a_new_choice_value_brings_its_own_variable(reopen):
    space = {"n": Integer(5, 5), "kind": Choice(["c", "a"]), "depth": Integer(1, 2, when={"kind": ["c"]})}
    opt = reopen(space, known={"size": lambda p: p["n"] * {"a": 1, "c": 3}[p["kind"]]})  # no longer covers "b"
    assert rest(opt) == [(5, "c"), (5, "c")]
    assert opt.trials[2].values["size"] == 90


def test_constraints_and_formulas_change(reopen):
    assert gains(reopen().front()) == [5, 1]
    assert gains(reopen(constraints={"heat": (2, None)}).front()) == [9, 5]
    opt = reopen(known={"size": size, "odd": lambda p: p["n"] % 4}, constraints={"size": (None, 3)})
    assert [(t.values["gain"], t.values["odd"]) for t in opt.front()] == [(1, 1)]
    assert rest(opt) == [(2, "a"), (3, "a")]


def test_a_new_canonical_spelling_repeats_no_design(reopen):
    opt = reopen(canonical=lambda p: p | {"kind": "a"})
    assert rest(opt) == [(n, "a") for n in (2, 3, 4, 6, 7, 8)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objectives": {"profit": "max", "size": "min"}}, r"hold \['gain', 'size', 'heat'\], and lack \['profit'\]"),
        ({"known": {"size": lambda p: size(p) + (p["n"] == 5)}}, "'size' now gives 6.0 for trial 1, where .* 5.0"),
        ({"known": {}}, r"\['size'\] come from known formulas"),
        ({"constraints": {"noise": (0, 1)}}, r"lack \['noise'\]"),
        ({"space": {"m": Integer(1, 9), "kind": SPACE["kind"]}}, r"\['m'\] are new, and \['n'\] are gone"),
    ],
)
def test_a_change_of_meaning_is_refused(reopen, tmp_path, changes, message):
    before = (tmp_path / "run.jsonl").read_bytes()
    with pytest.raises(ValueError, match=f"{message}.*To carry the results over"):
        reopen(**changes)
    assert (tmp_path / "run.jsonl").read_bytes() == before


def test_a_formula_is_checked_at_every_trial(tmp_path):
    def make(formula):
        return Optimizer({"n": Integer(0, 4999)}, {"f": "min"}, known={"g": formula}, journal=tmp_path / "j")

    make(lambda p: 0).add_many(({"n": n}, n) for n in range(5000))
    with pytest.raises(ValueError, match="trial 4321"):
        make(lambda p: p["n"] == 4321)


def test_the_way_to_carry_results_over_works(reopen, tmp_path):
    new = Optimizer(SPACE, {"profit": "max"}, journal=tmp_path / "new.jsonl")
    for trial in read_journal(tmp_path / "run.jsonl").trials:
        new.add(trial.params, {"profit": trial.values["gain"]})
    assert new.best().params == {"n": 9, "kind": "b"}


def test_work_in_progress_outlives_a_change(reopen):
    before = reopen()
    for n in (2, 3, 8, 4, 7):
        before.enqueue({"n": n, "kind": "a"})
    away, fits, outgrown = before.ask_many(3)
    before.release(fits)
    before.release(outgrown)
    after = reopen(SPACE | {"n": Integer(3, 5)})
    assert [trial.params["n"] for trial in after.ask_many(2)] == [3, 4]
    assert after.trials[outgrown.id].error.startswith("withdrawn")
    before.tell(away, [2, 2])
    assert after.trials[away.id].values == {"gain": 2, "heat": 2, "size": 2}
    with pytest.raises(ValueError, match="changed this journal's declaration"):
        before.ask()


def test_a_forgotten_variable_can_be_added_after_the_first_trials_raised(tmp_path):
    def search(space):
        opt = Optimizer(space, {"f": "min"}, strategy="random", journal=tmp_path / "j")
        run(opt, lambda p: p["x"] + p["y"], 12, progress=False)
        return opt

    with pytest.raises(RuntimeError, match="KeyError: 'y'"):
        search({"x": Real(0, 1)})
    assert sum(trial.status == "done" for trial in search({"x": Real(0, 1), "y": Real(0, 1)}).trials) == 4


def test_another_strategy_is_declared_only_by_an_ask(reopen):
    running = reopen(strategy="nsga2")
    first = running.ask()
    teller = reopen(strategy="bayes")
    teller.tell(first.id, [1, 1])
    assert running.ask().batch == first.batch
    teller.ask()
    with pytest.raises(ValueError, match="changed this journal's declaration"):
        running.ask()
