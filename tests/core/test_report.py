"""The figures against answers worked out by hand, and the page in a real browser."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
import urllib.parse

import numpy as np
import plotly.graph_objects as go
import pytest

from cenas_core import Choice, Optimizer, Proposal, Real, report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '</script><img src=x onerror="window.hit=1"><b>$a$ %{x} &lt;'
PROBE = """<script>
addEventListener("load", () => setTimeout(() => {
  const all = query => [...document.querySelectorAll(query)], texts = query => all(query).map(e => e.textContent);
  const front = all(".js-plotly-plot")[0];
  Plotly.Fx.hover(front, [{curveNumber: front.data.findIndex(trace => trace.name == "knee"), pointNumber: 0}]);
  found({
    errors,
    hit: window.hit ?? null,
    foreign: all("img, i, svg a, :is(h1, h2, td, th, pre, summary, nav a, li b) :not(small, span)").length,
    requests: performance.getEntriesByType("resource").length,
    drawn: all(".js-plotly-plot").map(e => !!e.querySelector(".trace")),
    headings: texts("section:has(.figure) h2"),
    labels: texts("svg text"),
    answer: texts(".answer")[0],
    hover: texts(".hovertext")[0],
  });
}, 100));
</script>"""
WATCH = """<script>
const errors = [], found = facts => console.log("FOUND" + encodeURIComponent(JSON.stringify(facts)));
for (const kind of ["error", "securitypolicyviolation", "unhandledrejection"])
  addEventListener(kind, e => errors.push(kind + e.message));
</script>"""


def in_browser(path, probe):
    """What the probe gives to `found`. It comes through the log, since Chromium cannot dump a page that reloads."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed; .ci/run installs it")
    page = path.read_text("utf-8").replace("<script>", WATCH + "<script>", 1)
    path.write_text(page + probe, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync enable-logging=stderr" + " no-sandbox" * (hasattr(os, "geteuid") and not os.geteuid())
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={path.parent / 'profile'}", path.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", errors="replace") as browser:
        (watchdog := threading.Timer(180, browser.terminate)).start()
        message = next(filter(None, (re.search(r'"FOUND([^"]*)"', line) for line in browser.stderr)), None)
        watchdog.cancel()
        browser.terminate()
    assert message, "the page never answered"
    return json.loads(urllib.parse.unquote(message[1]))


def inspected(path):
    found = in_browser(path, PROBE)
    assert (found["errors"], found["hit"], found["foreign"], found["requests"]) == ([], None, 0, 0)
    assert all(found["drawn"]) and len(found["drawn"]) == len(found["headings"])
    return found


def search(rows, goals=("max", "min"), **options):
    opt = Optimizer({"x": Real(0, 1)}, {f"f{i}": goal for i, goal in enumerate(goals)}, strategy="random", **options)
    opt.add_many(({"x": i / len(rows)}, row) for i, row in enumerate(rows))
    return opt


class Measuring:
    """A strategy with every kind of statistic."""

    def start(self, problem):
        return None

    def propose(self, state, history, pending, n, rng):
        k = len(history) // 10
        stats = {"auc": [math.nan, 0.7, 0.9][k % 3], "imbalance": [math.inf, 2, 3][k % 3], MARKUP: k}
        return Proposal(history.sample(10, rng), stats=stats)

    def update(self, state, results):
        return state


def test_the_front_its_knee_and_broken_constraints_are_drawn_apart():
    opt = search([(9, 9), (8, 2), (1, 1), (5, 5), (10, 20)], constraints={"f1": (None, 10)})
    traces = {trace.name: list(zip(trace.x, trace.y, strict=True)) for trace in report.plot_front(opt).data}
    front = [(9, 9), (8, 2), (1, 1)]
    assert traces == {"breaks a constraint": [(10, 20)], "other results": [(5, 5)], "front": front, "knee": [(8, 2)]}
    knee = report.plot_parallel(opt).data[-1]
    assert list(knee.y) == pytest.approx([7 / 8, 7 / 8, 0.2])


def test_a_line_passes_below_the_axis_of_an_absent_variable():
    opt = Optimizer({"m": Real(0, 1, when={"c": ["a"]}), "c": Choice(["a", "b"])}, {"y": "min"}, strategy="random")
    opt.add_many([({"c": "b"}, 1), ({"c": "a", "m": 0.5}, 2)])
    assert [list(line.y) for line in report.plot_parallel(opt).data[:2]] == [[0, 0.5, 0.25], [1, -0.1, 0.75]]


def test_progress_is_the_hypervolume_so_far():
    line = report.plot_progress(search([(0, 10), (10, 0), (10, 10), (5, 5)], ("min", "min"))).data[0]
    assert dict(zip(line.x, line.y, strict=True)) == pytest.approx({1: 11 / 46, 2: 21 / 46, 4: 1})  # up to (11, 11)
    assert list(report.plot_progress(search([3, 1, 4], ["max"])).data[0].y) == [3, 4, 4]


def test_the_estimate_for_many_objectives_follows_the_exact_volume(monkeypatch):
    opt = search(np.random.default_rng(0).random((60, 5)), ["min"] * 5)
    estimate = report.plot_progress(opt).data[0]
    monkeypatch.setattr("cenas_core.report.progress.EXACT", 5)
    exact = report.plot_progress(opt).data[0]
    assert exact.y[np.searchsorted(exact.x, estimate.x, "right") - 1] == pytest.approx(estimate.y, abs=0.04)


def test_importance_finds_the_cause_of_each_objective_and_none_in_noise():
    space = {"a": Real(0, 1), "b": Choice(["p", "q", "r"]), "idle": Real(0, 1)}
    opt, rng = (
        Optimizer(space, dict.fromkeys(["u", "v", "noise"], "min"), strategy="random", seed=0),
        np.random.default_rng(0),
    )
    for trial in opt.ask_many(60):
        opt.tell(trial, [(trial.params["a"] - 0.5) ** 2, trial.params["b"] == "q", rng.random()])
    shares = report.importances(opt)
    assert shares["u"]["a"] > 0.85 and shares["v"]["b"] > 0.85 and sum(shares["noise"].values()) < 0.2


def test_failures_that_differ_in_numbers_are_one_reason():
    opt = search([])
    for reason in ["Traceback\n a\nNaN at step 3", "NaN at step 41.5", "exited with code 1", "exited with code 2"]:
        opt.fail(opt.ask(), reason)
    plot = report.plot_failures(opt)
    counts = dict(zip(plot.layout.yaxis.ticktext, plot.data[0].x, strict=True))
    assert counts == {"NaN at step #": 2, "exited with code 1": 1, "exited with code 2": 1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows", [[], [None], [(1, 1)], [(1, 1)] * 12, [(1e308, -1e308), (-1e308, 1e308), (0, 0)], [(1, 99)], [(1, None)]]
)
def test_odd_searches_have_a_report(tmp_path, rows):
    opt = search(rows, journal=tmp_path / "j.jsonl", constraints={"f1": (None, 10)})
    opt.ask()
    before = (tmp_path / "j.jsonl").read_bytes()
    page = report.write_report(tmp_path / "j.jsonl", tmp_path / "r.html").read_text("utf-8")
    assert f"<b>{sum(row is not None for row in rows)}</b>done" in page and "<b>1</b>pending" in page
    assert (tmp_path / "j.jsonl").read_bytes() == before


def test_markup_stays_text_in_the_browser(tmp_path):
    space = {"<i>x</i>": Real(0, 1), "c": Choice(['<a href="x">p</a>', '<a href="y">q</a>']), MARKUP: Real(0, 1)}
    goals = {"<b>$a$ %{x} &lt;": "min", "</script>": "max"}
    opt = Optimizer(space, goals, constraints={"<i>g</i>": (None, 5)}, strategy=Measuring(), steps=3, seed=0)
    for i in range(32):
        trial = opt.ask()
        values = [trial.params["<i>x</i>"], trial.params[MARKUP], i % 7]
        opt.tell(trial, values, curve={1: values}) if i % 8 else opt.fail(trial, MARKUP)
    opt.add(opt.knee().params, opt.knee().values)
    found = inspected(report.write_report(opt, tmp_path / "r.html", {MARKUP: go.Figure(go.Bar(y=[1]))}, MARKUP))
    assert len(found["headings"]) == 11 and found["headings"][1] == MARKUP
    assert "<i>x</i>" in found["answer"] and "</script>" in found["answer"]
    assert {"<b>$a$ %{x} &lt; (lower is better)", "<i>x</i>", "AUC of the classifier"} <= set(found["labels"])
    knee = opt.knee()
    assert f"Trial {knee.id}" in found["hover"] and f"c = {knee.params['c']}" in found["hover"]


READER = """<script>
addEventListener("load", () => {
  const details = document.querySelector("details");
  if (performance.getEntriesByType("navigation")[0].type == "reload") {
    found({top: scrollY, open: details.open});
  } else {
    details.open = true;
    scrollTo(0, 333);
  }
});
</script>"""


def test_a_reloading_page_keeps_the_readers_place(tmp_path):
    opt = search([(1, 1), None])
    page = report.write_report(opt, tmp_path / "r.html", reload=1)
    assert in_browser(page, READER) == {"top": 333, "open": True}
    assert 'id="live"' not in report.write_report(opt, page).read_text("utf-8")


@pytest.mark.parametrize("reload", [0, -1, math.nan, math.inf, True, "1; alert(1)"])
def test_reload_is_a_positive_number_of_seconds(tmp_path, reload):
    with pytest.raises((TypeError, ValueError), match="reload"):
        report.write_report(search([]), tmp_path / "r.html", reload=reload)


def test_trials_print_as_tables():
    opt = Optimizer({"<c>": Choice(["a\x1b[2J", "b"])}, {"y": "min"}, strategy="random")
    opt.add({"<c>": "a\x1b[2J"}, 1 / 3)
    opt.add({"<c>": "b"}, None)
    assert repr(opt.front()).splitlines() == ["id  status  y         <c>", "0   done    0.333333  a [2J"]
    assert repr(opt.trials[1]) == "<Trial 1 failed: failed elsewhere | <c>='b'>"
    assert repr(opt) == "<Optimizer: min y over 1 variables by RandomSearch; 1 done, 1 failed, 0 pending>"
    assert "<th>&lt;c&gt;</th>" in opt.trials._repr_html_()
    assert len(repr(search([(1, 1)] * 500).trials[100:]).splitlines()) == 22


@pytest.mark.parametrize(
    ("module", "library", "extra"), [("report", "plotly", "report"), ("integrations.optuna", "optuna", "optuna")]
)
def test_a_missing_extra_gives_its_install_command(module, library, extra):
    code = f"import sys; sys.modules[{library!r}] = None; import cenas_core.{module}"
    assert (
        f'pip install ".[{extra}]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
