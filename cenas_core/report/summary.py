"""The top of the page, as HTML: what was searched for, how far it has come, and the answer so far."""

import html
from collections import Counter

from cenas_core.problem.definition import Goal
from cenas_core.report import axes
from cenas_core.report.findings import Findings
from cenas_core.report.learning import Saving
from cenas_core.report.style import counted
from cenas_core.results.table import note
from cenas_core.trial import Trial, brief

MAX_OUTCOMES = 16
MAX_PARAMS = 60


def text(value: object, width: int = 60) -> str:
    """A user's name or value as text for the page."""
    return html.escape(brief(value, width))


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"


def purpose(findings: Findings) -> str:
    problem = findings.problem
    *others, last = (_wish(name, goal) for name, goal in problem.objectives.items())
    goals = f"{', '.join(others)} and {last}" if others else last
    constraints = f", under {counted(len(problem.constraints), 'constraint')}" if problem.constraints else ""
    strategy = f" The strategy is {text(findings.snapshot.strategy)}." if findings.snapshot.strategy else ""
    return f"A search of {counted(len(problem.space), 'variable')} to {goals}{constraints}.{strategy}"


def _wish(name: str, goal: Goal) -> str:
    return f"{goal}imise {text(name)}" if isinstance(goal, str) else f"bring {text(name)} to {goal.value:.12g}"


def tiles(findings: Findings) -> str:
    snapshot = findings.snapshot
    statuses = Counter(trial.status for trial in snapshot.trials)
    counts = {
        "done": statuses["done"],
        "stopped": statuses["stopped"],
        "failed": statuses["failed"],
        "cancelled": statuses["cancelled"],
        "pending": statuses["pending"],
        "incomplete": len(snapshot.incomplete),
        "infeasible": len(findings.infeasible),
        "with a penalty": len(findings.penalised),
        "outside the space": sum(trial.outside for trial in findings.results),
        "on the front": len(findings.front) if len(findings.objectives) > 1 else 0,
    }
    shown = {label: f"{count:,}" for label, count in counts.items() if count or label in ("done", "failed", "pending")}
    if snapshot.steps:
        shown["budget spent"] = f"{snapshot.spent:,.1f}"
    if saving := Saving.of(snapshot):
        shown["training saved"] = f"{saving.share:.0%}"
    if seconds := sum(trial.seconds or 0 for trial in snapshot.trials):
        shown["in evaluations"] = duration(seconds)
    return "".join(f"<li><b>{number}</b>{label}</li>" for label, number in shown.items())


def answer(findings: Findings) -> str:
    """The trial to take, with its outcomes and its params, or why there is none."""
    trial = findings.leader
    if trial is None:
        return f"<h2>No answer yet</h2><p>{html.escape(findings.why_no_front)}</p>"
    heading = {"recommended": "Recommendation", "knee": "Best compromise", "best": "Best result"}[findings.leader_name]
    remark = f" <small>{text(note(trial))}</small>" if note(trial) else ""
    outcomes = "".join(_outcome(findings, trial, name) for name in findings.problem.outcomes[:MAX_OUTCOMES])
    params = [f"<li>{text(name)} <b>{text(value)}</b></li>" for name, value in trial.params.items()]
    if len(params) > MAX_PARAMS:
        params[MAX_PARAMS:] = [f"<li>and {len(params) - MAX_PARAMS} more</li>"]
    return (
        f"<h2>{heading}: trial {trial.id}{remark}</h2><p>{_caution(findings, trial)}</p>"
        f'<ul class="outcomes">{outcomes}</ul><ul class="params">{"".join(params)}</ul>'
    )


def _outcome(findings: Findings, trial: Trial, name: str) -> str:
    wanted = ", ".join(filter(None, [axes.goal(findings.problem, name), axes.limits(findings.problem, name)]))
    label, measured = f"{text(name)} <small>{wanted}</small>", text(trial.values[name])
    estimate = findings.expected.get(name)
    if estimate is None or name not in findings.measured or not findings.snapshot.estimates.noise(name):
        return f"<li>{label}<b>{measured}</b></li>"
    mean, _, interval = str(estimate).partition(" ")
    return f"<li>{label}<b>{mean} <span>{interval}</span></b><small>measured {measured}</small></li>"


def _caution(findings: Findings, leader: Trial) -> str:
    if not findings.noisy:
        return ""
    caution = "The results are noisy, so these are estimates of the true values, with their 90% intervals."
    if len(findings.objectives) == 1 and (best := findings.knee) and best.id != leader.id:
        measured = text(best.values[findings.objectives[0]])
        caution += f" Trial {best.id} measured best, at {measured}, but the model puts that partly down to luck."
    return caution
