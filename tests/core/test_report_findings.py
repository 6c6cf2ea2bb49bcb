"""What the report says of noise, steps, constraints and experiments, against answers that are known by design."""

import html
import re

import numpy as np
import pytest

from cenas_core import Choice, Integer, Linear, Optimizer, Real, Target, report


def searched(space, objectives, f, trials, **options):
    opt = Optimizer(space, objectives, strategy="random", seed=0, **options)
    for trial in opt.ask_many(trials):
        opt.tell(trial, f(trial.params))
    return opt


def listed(rows, objectives, **options):
    opt = Optimizer({"x": Real(0, 100)}, objectives, strategy="random", **options)
    opt.add_many(({"x": x}, row) for x, row in enumerate(rows))
    return opt


def words(search, tmp_path):
    """The page as a reader sees it, but for its figures."""
    body = report.write_report(search, tmp_path / "r.html").read_text("utf-8").rpartition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", body, flags=re.S)).split())


def named(plot, name):
    return [trace for trace in plot.data if trace.name == name]


def along(plot, title):
    """The axis, the curve and the band, if any, of the first response panel with this title."""
    for curve in named(plot, "expected"):
        if (axis := plot.layout["xaxis" + curve.xaxis[1:]]).title.text.startswith(title):
            return axis, curve, next((band for band in named(plot, "90% interval") if band.xaxis == curve.xaxis), None)
    raise AssertionError(f"no panel for {title}")


def test_noisy_results_lead_with_the_recommendation_and_exact_ones_with_the_best(tmp_path):
    rng, space, journal = np.random.default_rng(0), {"x": Real(0, 1)}, tmp_path / "j.jsonl"
    opt = searched(space, {"y": "min"}, lambda p: (p["x"] - 0.5) ** 2 + rng.normal(0, 0.03), 40, journal=journal)
    advised, lucky = opt.recommend(), opt.best()
    page = words(journal, tmp_path)
    assert advised.id != lucky.id and f"Trial {lucky.id} measured best" in page
    assert page.index(f"Recommendation: trial {advised.id} ") < page.index(str(opt.predict(advised.params)["y"])) < 400
    assert list(named(report.plot_front(journal), "recommended")[0].x) == [advised.id]

    exact = searched(space, {"y": "min"}, lambda p: (p["x"] - 0.5) ** 2, 20)
    assert f"Best result: trial {exact.best().id} " in words(exact, tmp_path)


def test_response_curves_follow_the_true_function_on_every_kind_of_variable():
    space = {
        "rate": Real(1e-4, 1, log=True),
        "layers": Integer(2, 8, step=2),
        "solver": Choice(["adam", "sgd"]),
        "momentum": Real(0, 1, when={"solver": ["sgd"]}),
        "constant": Real(3, 3),
    }

    def f(p):
        return (np.log10(p["rate"]) + 2) ** 2 + p["layers"] / 2 + (3 + 2 * p["momentum"] if "momentum" in p else 0)

    opt = searched(space, {"y": "min"}, f, 50)
    plot, best = report.plot_responses(opt), opt.recommend().params
    assert len(named(plot, "expected")) == 4

    axis, curve, band = along(plot, "rate")
    truth = np.array([f(best | {"rate": rate}) for rate in curve.x])
    assert axis.type == "log" and (curve.x[0], curve.x[-1]) == (1e-4, 1) and best["rate"] in curve.x
    assert curve.y == pytest.approx(truth, abs=0.6)
    high, low = band.y[: len(truth)], band.y[len(truth) :][::-1]
    assert np.mean((low <= truth) & (truth <= high)) > 0.7 and (low < curve.y).all()

    assert along(plot, "layers")[1].x == (2, 4, 6, 8)
    axis, curve, _ = along(plot, "solver")
    assert axis.ticktext == ("adam", "sgd") and 3 < curve.y[1] - curve.y[0] < 5

    axis, curve, _ = along(plot, "momentum")
    best_with_sgd = min((trial for trial in opt.trials if "momentum" in trial.params), key=lambda t: t.values["y"])
    assert axis.title.text == f"momentum (at trial {best_with_sgd.id})"
    assert curve.y[-1] - curve.y[0] == pytest.approx(2, abs=0.6)


def test_a_response_curve_stays_within_a_mixture():
    space = {"a": Real(0, 1), "b": Real(0, 0.3), "c": Real(0, 0.3)}
    mixture = {"known": {"total": Linear(dict.fromkeys(space, 1))}, "constraints": {"total": (1, 1)}}
    opt = searched(space, {"y": "max"}, lambda p: 10 * (p["b"] + p["c"]), 25, **mixture)
    _, curve, _ = along(report.plot_responses(opt, ["a"]), "a")
    assert (min(curve.x), max(curve.x)) == pytest.approx((0.4, 1), abs=0.03)
    assert curve.y == pytest.approx(10 * (1 - np.array(curve.x)), abs=0.3)
    assert not report.plot_constraints(opt).data  # the total holds by construction
    with pytest.raises(ValueError, match="did you mean 'total'"):
        report.plot_responses(opt, outcomes=["totl"])


def test_a_constrained_outcome_is_drawn_along_its_own_variable_before_any_result_is_feasible(tmp_path):
    space = {f"x{j}": Real(0, 1) for j in range(9)}
    opt = searched(space, {"y": "min"}, lambda p: [p["x0"], p["x8"]], 25, constraints={"purity": (1.5, None)})
    plot = report.plot_responses(opt)
    assert [plot.layout[axis].title.text for axis in ("xaxis", "xaxis9")] == ["x0", "x8"]
    assert "The front is empty: no result meets the constraints yet: purity must be at least 1.5" in words(
        opt, tmp_path
    )


def test_constraints_show_their_limits_and_skip_what_was_not_measured():
    opt = listed([(1, 0.1 + 0.2), (2, 0.5), (3, None), (4, 0.05)], {"y": "min"}, constraints={"g": (0.1, 0.3)})
    plot = report.plot_constraints(opt)
    assert {trace.name: list(trace.x) for trace in plot.data} == {"meets it": [0], "breaks it": [1, 3]}
    assert [shape.y0 for shape in plot.layout.shapes] == [0.1, 0.3]
    assert plot.layout.annotations[0].text.endswith("from 0.1 to 0.3: met by 1 of 3")
    assert list(named(report.plot_front(opt), "lacks a measurement")[0].y) == [3]


def test_repeats_have_their_means_and_a_pooled_deviation(tmp_path):
    opt = Optimizer({"x": Real(0, 1)}, {"y": "max"}, strategy="random")
    opt.add_many(({"x": x}, y) for x, y in [(0, 1), (0, 3), (1, 4), (1, 7), (1, 10), (0.5, 2), (1.01, 3)])
    plot = report.plot_repeats(opt)
    assert plot.layout.xaxis.ticktext == ("2", "0") and named(plot, "mean")[0].y == (7, 2)
    assert plot.layout.annotations[0].text.endswith("standard deviation 2.58")  # the root of (2 + 18) / 3
    page = words(opt, tmp_path)
    assert "2 done 7 1 mean of 3" in page and "6 done 3 1.01 outside the space" in page
    assert list(named(report.plot_front(opt), "outside the space")[0].x) == [6]


def test_a_target_shows_what_was_measured():
    opt = listed([30, 58, 70, 47], {"viscosity": Target(50)})
    front, progress = report.plot_front(opt), report.plot_progress(opt)
    assert list(named(front, "best")[0].y) == [47] and front.layout.yaxis.title.text == "viscosity (target 50)"
    assert list(progress.data[0].y) == [30, 58, 47, 47]
    assert front.layout.shapes[0].y0 == progress.layout.shapes[0].y0 == 50
    marks = {mark.text: mark.y for mark in report.plot_parallel(opt).layout.annotations if mark.x == 0}
    assert marks == {"30": 0, "target 50": 0.5, "70": 1}


def test_a_penalty_flattens_no_figure(tmp_path):
    rows = [(1 / seconds, seconds) for seconds in range(2, 8)]
    clean = listed(rows, {"loss": "min", "seconds": "min"})
    opt = listed([*rows, (1e9, 0.1), (1e9, 0.2)], {"loss": "min", "seconds": "min"})
    assert 6 in [trial.id for trial in opt.front()]
    for plot in (report.plot_front, report.plot_parallel):
        assert plot(opt) == plot(clean)
    assert report.plot_progress(opt).data[0].y == pytest.approx(report.plot_progress(clean).data[0].y)
    assert "Trial 6 and 1 more: a penalty value" in words(opt, tmp_path)


def test_curves_and_the_training_that_stopping_saved(tmp_path):
    opt = Optimizer({"x": Real(0, 1)}, {"loss": "min"}, strategy="random", steps=10, journal=tmp_path / "j.jsonl")
    opt.add({"x": 0.1}, 3, curve={1: 9, 5: 4, 10: 3}, seconds=600)
    opt.add({"x": 0.2}, None, curve={1: 9, 2: 8})
    opt.add({"x": 0.3}, None, curve={1: 9, 3: 1e9})
    opt.cancel(opt.ask())
    opt.add({"x": 0.4}, 2, curve={1: 8, 10: 2}, seconds=600)
    opt.report(opt.ask(), 1, 7)

    lines = [trace for trace in report.plot_curves(opt.path).data if trace.mode == "lines"]
    points = {line.name: [(x, y) for x, y in zip(line.x, line.y, strict=True) if x == x] for line in lines}
    assert points == {
        "stopped": [(1, 9), (2, 8), (1, 9)],
        "finished": [(1, 9), (5, 4), (10, 3), (1, 8), (10, 2)],
        "running": [(1, 7)],
        "best": [(1, 8), (10, 2)],
    }
    assert report.plot_progress(opt).data[0].x == pytest.approx([1, 2.5, 2.6])
    page = words(opt.path, tmp_path)
    assert "2 done 2 stopped 0 failed 1 cancelled 1 pending 2.6 budget spent 37% training saved" in page  # 1.5 of 4.1
    assert "2.6 full evaluations in place of 4.1" in page and "saved about 15 min" in page


def test_many_long_curves_are_thinned_and_keep_their_ends(monkeypatch):
    monkeypatch.setattr("cenas_core.report.learning.MAX_CURVES", 3)
    opt = Optimizer({"x": Real(0, 9)}, {"loss": "min"}, strategy="random", steps=1000)
    for x in range(5):
        opt.add({"x": x}, None, curve={step: 1 + x / step for step in range(1, 778)})
    line, ends = report.plot_curves(opt).data
    assert line.name == "stopped (3 of 5)" and len(line.x) == 3 * (100 + 1)
    assert list(ends.customdata) == [0, 2, 4] and list(ends.x) == [777] * 3


@pytest.mark.parametrize("diverging", [(3, 9, 27), (8, 80, 800)])
def test_a_diverging_curve_stays_out_of_view(diverging):
    opt = Optimizer({"x": Real(0, 9)}, {"loss": "min"}, strategy="random", steps=3)
    for x, values in enumerate([(3, 2, 1), (3, 2.5, 2), (3, 2.2, 1.5), diverging]):
        opt.add({"x": x}, values[-1], curve=dict(enumerate(values, 1)))
    assert report.plot_curves(opt).layout.yaxis.range == pytest.approx((0.9, 3.1))
